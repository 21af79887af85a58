"""Evaluation of a facies model against labels, for training runs and ``lithoflow evaluate``."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.ml.evaluation.leakage import describe_training_overlap
from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.inference.blockwise import BlockPrediction, predict_blocks
from lithoflow.seismic.inference.predictor import SeismicPredictor
from lithoflow.seismic.models.model import FaciesModel
from lithoflow.seismic.processing.lines import (
    compute_line_fingerprints,
    find_covering_lines,
    select_representative_lines,
)
from lithoflow.seismic.processing.region import RegionOptions
from lithoflow.seismic.reporting.slices import SliceCollector
from lithoflow.seismic.training.metrics import ConfusionAccumulator
from lithoflow.seismic.training.sources import SeismicSource

if TYPE_CHECKING:
    from lithoflow.io.report import Section

_PLOTTED_LINES_PER_SPLIT = 2
_TABLE_METRICS = ("accuracy", "miou", "depth_alone_miou", "entropy_auroc", "errors_reviewed")
_UNNAMED_SPLIT = ""  # the only split of an evaluation, whose metrics have no prefix


def evaluate_model(
    model: ReferencedModel[SeismicPredictor],
    source: SeismicSource,
    executor: Executor,
    recorder: RunRecorder,
) -> EvaluationResult:
    """Score a model on the test sets of a source or, if it has none, on all its labels.

    Args:
        model: The model.
        source: The labelled data, and the region to score.
        executor: Runs the prediction.
        recorder: Records the data, and provides the training lines of the model.

    Returns:
        The metrics, which are prefixed with the name of their test set if there are several.

    Raises:
        InputError: If the time axis differs from the model's, or no label is in the region.
    """
    recorder.record_dataset(
        source.compute_inputs_digest(), source.location, source.describe_files()
    )
    evaluation_sets = _select_evaluation_sets(source)
    evaluator = FaciesEvaluator(model.predictor.model, source.request.review)
    for split_name, surveys in evaluation_sets.items():
        evaluator.score_labels(split_name, surveys, source.request, executor)
    if not evaluator.has_samples:
        raise InputError(
            "No label is on a live trace within the limits. Widen inlines=, crosslines=, times=, "
            "top= or base=."
        )

    notes = [f"{source.title}."]
    for surveys in evaluation_sets.values():
        masks = [labels.labelled_mask for _, labels in surveys]
        overlap_note = describe_line_overlap(recorder, model.uri, surveys, masks)
        if overlap_note:
            notes.append(overlap_note)
    return evaluator.build_result(notes)


def check_evaluation_inputs(model: FaciesModel, source: SeismicSource) -> None:
    """Raise the InputError for a wrong time axis or an empty region, without predicting."""
    for surveys in _select_evaluation_sets(source).values():
        for survey, _ in surveys:
            model.check_time_axis(survey)
            source.request.build_region(survey)


def describe_line_overlap(
    recorder: RunRecorder,
    model_uri: str,
    surveys: Sequence[LabelledSurvey],
    masks: Sequence[BoolArray],
) -> str | None:
    """Return a warning if a model or its ancestors trained on lines through the masked traces."""
    names_by_fingerprint = compute_line_fingerprints(surveys, find_covering_lines(surveys, masks))
    return describe_training_overlap(recorder, model_uri, "lines", names_by_fingerprint.items())


def _select_evaluation_sets(source: SeismicSource) -> dict[str, list[LabelledSurvey]]:
    if len(source.test_sets) > 1:
        return source.test_sets
    return {_UNNAMED_SPLIT: next(iter(source.test_sets.values()), source.surveys)}


class FaciesEvaluator:
    """Accumulates the metrics and the report's slices for named splits of labelled traces."""

    def __init__(self, model: FaciesModel, review_threshold_bits: float) -> None:
        self._model = model
        self._review_threshold_bits = review_threshold_bits
        self._accumulators: dict[str, ConfusionAccumulator] = {}
        self._slices: dict[str, SliceCollector] = {}

    @property
    def has_samples(self) -> bool:
        return any(accumulator.has_samples for accumulator in self._accumulators.values())

    def observe_predictions(
        self,
        surveys: Sequence[LabelledSurvey],
        masks_by_split: Mapping[str, Sequence[BoolArray]],
        predictions: Iterable[BlockPrediction],
    ) -> Iterator[BlockPrediction]:
        """Score each prediction and yield it, so that one pass can also write the output.

        Args:
            surveys: The predicted surveys and their labels.
            masks_by_split: The traces of each split. A split replaces an earlier one of its name.
            predictions: The predicted blocks.
        """
        accumulators = {
            split_name: ConfusionAccumulator(self._model, surveys, masks)
            for split_name, masks in masks_by_split.items()
        }
        slices = self._select_slices(surveys, masks_by_split)
        self._accumulators |= accumulators
        self._slices |= slices

        for prediction in predictions:
            for accumulator in accumulators.values():
                accumulator.add_block(prediction)
            for collector in slices.values():
                collector.add_block(prediction)
            yield prediction

    def score_labels(
        self,
        split_name: str,
        surveys: Sequence[LabelledSurvey],
        region_options: RegionOptions,
        executor: Executor,
    ) -> None:
        """Predict the labelled traces within a region, and score them as one split."""
        predictions = predict_blocks(
            self._model, surveys, region_options, executor.map_batches, labelled_only=True
        )
        masks = [labels.labelled_mask for _, labels in surveys]
        for _ in self.observe_predictions(surveys, {split_name: masks}, predictions):
            pass

    def build_result(
        self, notes: Sequence[str], extra_values: Mapping[str, Any] | None = None
    ) -> EvaluationResult:
        """Compute the metrics of each split that has scored samples."""
        metrics: dict[str, float] = {}
        score_rows = []
        for split_name, accumulator in self._get_scored_splits().items():
            split_metrics = accumulator.compute_metrics(self._review_threshold_bits)
            prefix = f"{split_name}_" if split_name else ""
            metrics |= {f"{prefix}{key}": value for key, value in split_metrics.items()}
            table_metrics = {key: split_metrics[key] for key in _TABLE_METRICS}
            score_rows.append({"traces": split_name or "all", **table_metrics})

        build_sections = partial(self._build_sections, score_rows, notes)
        return EvaluationResult(metrics, score_rows, notes, build_sections, extra_values or {})

    def _get_scored_splits(self) -> dict[str, ConfusionAccumulator]:
        return {
            split_name: accumulator
            for split_name, accumulator in self._accumulators.items()
            if accumulator.has_samples
        }

    def _select_slices(
        self, surveys: Sequence[LabelledSurvey], masks_by_split: Mapping[str, Sequence[BoolArray]]
    ) -> dict[str, SliceCollector]:
        """Select lines of each split and, for a volume, a time slice, keyed by report heading."""
        slices = {}
        for split_name, masks in masks_by_split.items():
            for line in select_representative_lines(surveys, masks, _PLOTTED_LINES_PER_SPLIT):
                heading = f"{line.name}, with {split_name or 'scored'} traces"
                slices[heading] = SliceCollector.from_line(surveys, line)

        if len(surveys) == 1 and not surveys[0].survey.is_section:
            time_slice = SliceCollector.from_middle_sample(surveys[0])
            heading = time_slice.title
            if self._slices:  # an earlier call may have used this heading
                heading += f" ({next(iter(masks_by_split))})"
            slices[heading] = time_slice
        return slices

    def _build_sections(
        self, score_rows: Sequence[Mapping[str, Any]], notes: Sequence[str]
    ) -> list[Section]:
        # Imported here so that ``learn()`` does not load matplotlib.
        from lithoflow.io.report import Section
        from lithoflow.ml.evaluation.plots import plot_confusion_matrix
        from lithoflow.seismic.reporting.plots import plot_slice

        legend = (
            "depth_alone is a baseline that predicts the most frequent training class at each "
            "depth. errors_reviewed is the fraction of misclassified samples whose entropy "
            f"exceeds {self._review_threshold_bits:g} bits."
        )
        sections = [Section("Data", " ".join(notes)), Section("Scores", legend, score_rows)]
        for split_name, accumulator in self._get_scored_splits().items():
            heading = f"Classes in {split_name or 'all'} traces"
            figure = plot_confusion_matrix(accumulator.confusion, accumulator.classes)
            sections.append(Section(heading, "", accumulator.compute_class_metrics(), figure))

        classes: set[int] = set()
        for accumulator in self._accumulators.values():
            classes.update(accumulator.classes)
        for heading, collector in self._slices.items():
            images = collector.read_images()
            figure = plot_slice(images, sorted(classes), self._review_threshold_bits)
            sections.append(Section(heading, figure=figure))
        return sections
