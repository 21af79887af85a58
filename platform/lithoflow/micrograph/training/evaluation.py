"""The evaluation of super-resolution models against bicubic interpolation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.micrograph.inference.predictor import MicrographPredictor
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.processing.image_metrics import compare, compute_psnr_db
from lithoflow.micrograph.processing.niqe import NiqeModel
from lithoflow.micrograph.training.dataset import SPLITS_KEY, MicrographDataset, prepare_dataset
from lithoflow.micrograph.training.preparation import ImageRegion
from lithoflow.micrograph.training.sources import MicrographSource
from lithoflow.ml.evaluation.leakage import describe_training_overlap
from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel

if TYPE_CHECKING:
    from lithoflow.io.report import Section

_BASELINE_NAME = "bicubic"
_AVERAGED_METRICS = ["psnr_db", "ssim", "niqe", "histogram_distance", "porosity_error"]
_MAX_PLOTTED_REGIONS = 4


class _PlottedRegion(NamedTuple):
    """A test region that the report shows, with each model's prediction by name."""

    region: ImageRegion
    predictions: dict[str, NDArray[Any]]


def evaluate_model(
    model: ReferencedModel[MicrographPredictor],
    source: MicrographSource,
    executor: Executor,
    recorder: RunRecorder,
) -> EvaluationResult:
    """Score a trained model on whole images.

    Args:
        model: The model to evaluate.
        source: High-resolution images, with or without measured pairs.
        executor: Prepares the images.
        recorder: Records the data, and provides the lineage of the model.

    Returns:
        The mean metrics of the model and of bicubic interpolation.

    Raises:
        InputError: If the images are invalid, or are not valid inputs of the model.
    """
    trained_model = model.predictor.model
    test_images = [replace(image, splits=("test",)) for image in source.images]
    dataset = prepare_dataset(
        replace(source, images=test_images), trained_model.scale, trained_model, executor, recorder
    )

    executor.progress("Scoring", None)
    image_type = "synthetic images" if source.is_synthetic else "images"
    notes = [f"The test set has {len(test_images)} {image_type}.", dataset.describe_inputs()]
    overlap_warning = describe_test_overlap(dataset, model.uri, recorder)
    if overlap_warning:
        notes.append(overlap_warning)

    kind = trained_model.architecture.kind
    return score_models({kind: trained_model}, kind, dataset, notes, recorder)


def score_models(
    models: Mapping[str, SuperResolutionModel],
    selected_name: str,
    dataset: MicrographDataset,
    notes: Sequence[str],
    recorder: RunRecorder,
    metric_prefix: str = "",
) -> EvaluationResult:
    """Score models and the bicubic baseline on the test split.

    Args:
        models: Models with the same scale factor, by name.
        selected_name: The model that the run registers or evaluates.
        dataset: The data. NIQE is fitted on its training split, or else on its test split.
        notes: The notes of the result.
        recorder: Receives ``selected_name`` as the parameter ``chosen``.
        metric_prefix: Precedes the name of every metric.

    Returns:
        A result with the metrics ``<model>_<prefix><metric>`` for every model, and
        ``<prefix><metric>`` for the selected one.
    """
    test_regions = dataset.select_split("test")
    train_regions = dataset.select_split("train")
    scale = models[selected_name].scale
    niqe = NiqeModel.from_images(region.high_resolution for region in train_regions or test_regions)
    plot_interval = ceil_div(len(test_regions), _MAX_PLOTTED_REGIONS)

    image_rows = []
    plotted_regions = []
    for index, region in enumerate(test_regions):
        predictions = {_BASELINE_NAME: region.compute_bicubic_baseline(scale)}
        for name, model in models.items():
            predictions[name] = model.upscale(region.low_resolution)
        for name, prediction in predictions.items():
            scores = _score_prediction(prediction, region.high_resolution, niqe)
            image_rows.append({"image": region.name, "model": name, **scores})
        if index % plot_interval == 0:
            plotted_regions.append(_PlottedRegion(region, predictions))

    means = pd.DataFrame(image_rows).groupby("model", sort=False)[_AVERAGED_METRICS].mean()
    means.insert(1, "gain_db", means["psnr_db"] - means["psnr_db"][_BASELINE_NAME])
    score_rows = means.reset_index().to_dict("records")

    means_by_model = means.to_dict("index")
    metrics = {metric_prefix + key: value for key, value in means_by_model[selected_name].items()}
    for name, model_means in means_by_model.items():
        metrics |= {f"{name}_{metric_prefix}{key}": value for key, value in model_means.items()}
    recorder.log_params({"chosen": selected_name})

    niqe_split = "training" if train_regions else "test"
    build_sections = partial(
        _build_report_sections, notes, score_rows, image_rows, plotted_regions, niqe_split
    )
    return EvaluationResult(metrics, score_rows, notes, build_sections)


def compute_mean_psnr_db(model: SuperResolutionModel, regions: Sequence[ImageRegion]) -> float:
    """Compute the mean PSNR of a model's predictions for the regions."""
    scores = [
        compute_psnr_db(model.upscale(region.low_resolution), region.high_resolution)
        for region in regions
    ]
    return float(np.mean(scores))


def describe_test_overlap(
    dataset: MicrographDataset, model_uri: str, recorder: RunRecorder
) -> str | None:
    """Return a warning if a model, or one of its ancestors, was trained on any test image."""
    test_images = [
        (dataset.images[region.name].digest, region.name) for region in dataset.select_split("test")
    ]
    return describe_training_overlap(
        recorder, model_uri, "images", test_images, {"data.json": _iterate_training_digests}
    )


def _iterate_training_digests(data_record: Mapping[str, Any]) -> Iterator[str]:
    """Yield the digest of each training image in a run's ``data.json``."""
    for entry in data_record.get("sources", []):
        if "train" in entry[SPLITS_KEY]:
            yield entry["digest"]


def _score_prediction(
    prediction: NDArray[Any], target: NDArray[Any], niqe: NiqeModel
) -> dict[str, float]:
    scores = compare(prediction, target)
    scores["porosity_error"] = abs(scores.pop("porosity") - scores.pop("reference_porosity"))
    scores["niqe"] = niqe.score_image(prediction)
    return scores


def _build_report_sections(
    notes: Sequence[str],
    score_rows: Sequence[Mapping[str, Any]],
    image_rows: Sequence[Mapping[str, Any]],
    plotted_regions: Sequence[_PlottedRegion],
    niqe_split: str,
) -> list[Section]:
    """Draw the figures and assemble the report. Only this step imports matplotlib."""
    from lithoflow.io.report import Section
    from lithoflow.micrograph.reporting.plots import plot_comparison

    explanation = (
        "Scores are means over the test images. Lower is better for niqe, histogram_distance and "
        f"porosity_error. NIQE is fitted on the high-resolution {niqe_split} images. Each image is "
        "segmented at its own Otsu threshold to measure its porosity."
    )
    sections = [Section("Data", " ".join(notes)), Section("Scores", explanation, score_rows)]
    for region, predictions in plotted_regions:
        figure = plot_comparison(region.low_resolution, predictions, region.high_resolution)
        sections.append(Section(region.name, figure=figure))
    sections.append(Section("Scores by image", rows=image_rows))
    return sections
