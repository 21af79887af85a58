"""The training pipeline of facies models, which ``learn()`` and the recipes both run."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.io.paths import make_absolute
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import Candidate, Executor, MetricSpec, TaskResources, TrialConfig
from lithoflow.ml.nn.devices import select_device
from lithoflow.ml.nn.trainer import WorkerContext, as_tensors, iterate_epochs
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.seismic.data.label_reader import is_horizon_file
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey, check_common_time_axis
from lithoflow.seismic.inference.blockwise import predict_blocks
from lithoflow.seismic.inference.export import ExportResult, PredictionWriter
from lithoflow.seismic.inference.predictor import SeismicPredictor
from lithoflow.seismic.models.model import FaciesModel
from lithoflow.seismic.processing.lines import (
    Line,
    compute_line_fingerprints,
    find_covering_lines,
    subsample_evenly,
)
from lithoflow.seismic.processing.region import RegionOptions
from lithoflow.seismic.processing.splits import BUFFER_TRACES, TraceSplit, split_traces
from lithoflow.seismic.training.config import NetworkTrainingConfig, SeismicTrainingConfig
from lithoflow.seismic.training.dataset import FaciesDataset, read_line_row
from lithoflow.seismic.training.evaluation import FaciesEvaluator, describe_line_overlap
from lithoflow.seismic.training.sources import SeismicSource
from lithoflow.seismic.training.task import build_training_task

_VALIDATION_MIOU = MetricSpec("validation_miou", "validation mIoU", lambda error: 1 - error)
_MAX_CPUS_PER_WORKER = 8  # a batch of four windows is no faster with more
_FIRST_RUNG_EPOCH_DIVISOR = 3


def train_model(
    source: SeismicSource,
    config: SeismicTrainingConfig,
    executor: Executor,
    recorder: RunRecorder,
    parent: ReferencedModel[SeismicPredictor] | None = None,
    *,
    writer: PredictionWriter | None = None,
) -> TrainingResult:
    """Split the labelled traces, train and calibrate a network, and score it on held-out traces.

    Args:
        source: The labelled surveys.
        config: The training settings.
        executor: Runs the data, search, training and prediction stages.
        recorder: Records the data set, the selected Dice weight and the training lines.
        parent: A model to fine-tune. Its architecture replaces that of ``config``.
        writer: Receives the prediction of the whole region, in the pass that also scores it.
            Without a writer, only the held-out traces are predicted.

    Returns:
        The model and its metrics. With a writer, the evaluation's extra values have the written
        paths and the uncertainty summary.

    Raises:
        InputError: As for ``split_and_check_inputs``, or if the labels have fewer than 2 classes.
        NotConvergedError: If training diverges.
    """
    split = split_and_check_inputs(source, config, parent)
    parent_model = parent.predictor.model if parent else None
    labelled_lines = find_covering_lines(
        source.surveys, split.train_and_validation, diagonals=config.diagonals
    )
    lines = subsample_evenly(labelled_lines, config.lines)

    parent_classes = parent_model.classes if parent_model else ()
    dataset, data_digest = _build_dataset(source, lines, split, parent_classes, executor, recorder)
    model = _fit_model(dataset, config, parent_model, executor, recorder)

    evaluator = FaciesEvaluator(model, source.request.review)
    export = _score_holdout_traces(model, source, split, evaluator, executor, writer)
    for split_name, surveys in source.test_sets.items():
        evaluator.score_labels(split_name, surveys, RegionOptions(), executor)

    recorder.attach_file("lines.json", json.dumps(compute_line_fingerprints(source.surveys, lines)))
    notes = _describe_split(source, config, len(lines), len(labelled_lines))
    if export:
        notes += _describe_export(export)
    if parent:
        overlap_note = describe_line_overlap(recorder, parent.uri, source.surveys, split.test)
        if overlap_note:
            notes.append(overlap_note)

    return TrainingResult(
        predictor=SeismicPredictor(model),
        kind=model.architecture.kind,
        data_digest=data_digest,
        evaluation=evaluator.build_result(notes, export.to_dict() if export else None),
    )


def split_and_check_inputs(
    source: SeismicSource,
    config: SeismicTrainingConfig,
    parent: ReferencedModel[SeismicPredictor] | None,
) -> TraceSplit:
    """Split the labelled traces, and reject inputs that would otherwise fail after training.

    Raises:
        InputError: If the time axes differ, the labels are too few to split, ``test`` is invalid
            or outside the region, or the horizons do not match the classes of ``parent``.
    """
    check_common_time_axis(list(chain(source.surveys, *source.test_sets.values())))
    split = split_traces(source.surveys, config.test, config.seed)

    for (survey, _), test_mask in zip(source.surveys, split.test, strict=True):
        region = source.request.build_region(survey)
        if test_mask.any() and not (region.trace_mask & test_mask).any():
            raise InputError(
                f"{survey.path}: the test lines are outside the limits. Widen inlines=, "
                "crosslines=, top= or base=."
            )
    if parent:
        _check_horizon_count(source, parent)
    if config.test and source.test_sets:
        raise InputError(f"{source.title} defines its test traces. Omit test=.")
    return split


def _check_horizon_count(source: SeismicSource, parent: ReferencedModel[SeismicPredictor]) -> None:
    """Reject an added or missing horizon, which would renumber the classes below it."""
    horizon_names = {path.stem.casefold() for path in source.label_paths if is_horizon_file(path)}
    horizon_count = len(horizon_names)
    parent_classes = parent.predictor.model.classes
    if horizon_count > 0 and max(parent_classes) != horizon_count:
        raise InputError(
            f"{horizon_count} horizons define the classes 0 to {horizon_count}, but "
            f"init={parent.uri} has the classes {parent_classes}. Give corrected picks the file "
            "name of their horizon, or omit init=."
        )


def _describe_inputs(source: SeismicSource) -> list[dict[str, str]]:
    """List the source files, and the horizon files that bound the region."""
    horizon_paths = [path for path in (source.request.top, source.request.base) if path]
    return source.describe_files() + [{"path": str(make_absolute(path))} for path in horizon_paths]


def _build_dataset(
    source: SeismicSource,
    lines: Sequence[Line],
    split: TraceSplit,
    parent_classes: Sequence[int],
    executor: Executor,
    recorder: RunRecorder,
) -> tuple[FaciesDataset, str]:
    """Return the data set and its digest. The table of rows is released before training."""
    recorder.pin_inputs(source.compute_inputs_digest())
    stored_lines = executor.build_dataset(
        "Extracting lines", "data", read_line_row, lines, source.surveys, TaskResources()
    )
    recorder.record_dataset(stored_lines.digest, stored_lines.location, _describe_inputs(source))
    rows = stored_lines.read_table().to_pylist()
    dataset = FaciesDataset.from_rows(source.surveys, lines, rows, split, parent_classes)
    return dataset, stored_lines.digest


def _fit_model(
    dataset: FaciesDataset,
    config: SeismicTrainingConfig,
    parent: FaciesModel | None,
    executor: Executor,
    recorder: RunRecorder,
) -> FaciesModel:
    """Select the Dice weight, train the network, and calibrate it."""
    network_config = config.network
    initial_weights = None
    if parent:
        network_config = network_config.model_copy(update=parent.architecture.model_dump())
        initial_weights = parent.extend_weights(len(dataset.classes))

    dice_weight = _select_dice_weight(dataset, config, network_config, initial_weights, executor)
    recorder.log_params({"chosen_dice": dice_weight})
    task = build_training_task(
        dataset,
        network_config,
        dice_weight=dice_weight,
        seed=config.seed,
        initial_weights=initial_weights,
    )
    weights = executor.train(
        network_config.kind,
        network_config.model_dump(),
        task,
        _VALIDATION_MIOU,
        max_cpus=_MAX_CPUS_PER_WORKER,
    )

    executor.progress("Calibrating", None)
    survey = dataset.calibration_blocks[0].survey
    model = FaciesModel.from_training_data(
        network_config, weights, dataset.classes, dataset.train, survey
    )
    if parent:
        model = model.merge_transitions(parent)
    return model.calibrate(dataset.calibration_blocks)


def _select_dice_weight(
    dataset: FaciesDataset,
    config: SeismicTrainingConfig,
    network_config: NetworkTrainingConfig,
    initial_weights: Arrays | None,
    executor: Executor,
) -> float:
    """Return the only weight in ``config.dice``, or the one with the best validation mIoU."""
    if len(config.dice) == 1:
        return config.dice[0]

    trial_epochs = config.search_epochs or network_config.epochs
    trial_config = network_config.model_copy(update={"epochs": trial_epochs})
    candidates = [
        Candidate(name=f"dice {weight:g}", params={"dice": weight}, halving_group="dice")
        for weight in config.dice
    ]
    results = executor.search(
        "Searching the Dice weight",
        partial(_score_trial, config=trial_config, seed=config.seed),
        candidates,
        (dataset, initial_weights),
        _VALIDATION_MIOU,
        use_gpu=True,
    )
    return config.dice[min(results, key=lambda result: result.error).candidate_index]


def _score_trial(
    trial: TrialConfig,
    data: tuple[FaciesDataset, Arrays | None],
    config: NetworkTrainingConfig,
    seed: int,
) -> tuple[float, Arrays]:
    """Train one candidate, and return its best validation error.

    The first rung of successive halving runs a third of the epochs, and also returns the
    checkpoint from which the second rung continues.
    """
    dataset, initial_weights = data
    task = build_training_task(
        dataset,
        config,
        dice_weight=trial.candidate.params["dice"],
        seed=seed,
        initial_weights=initial_weights,
    )
    max_epochs = ceil_div(task.epochs, _FIRST_RUNG_EPOCH_DIVISOR) if trial.is_first_rung else None
    state = as_tensors(trial.state)
    epochs = iterate_epochs(task, WorkerContext(device=select_device()), state)
    for epoch in islice(epochs, max_epochs):
        state = epoch.state

    error = float(state["best_error"])
    if not trial.is_first_rung:
        return error, {}
    return error, {name: tensor.numpy() for name, tensor in state.items()}


def _score_holdout_traces(
    model: FaciesModel,
    source: SeismicSource,
    split: TraceSplit,
    evaluator: FaciesEvaluator,
    executor: Executor,
    writer: PredictionWriter | None,
) -> ExportResult | None:
    """Score the validation and test traces, while writing the whole region if there is a writer."""
    masks_by_split = {"validation": split.validation, "test": split.test}
    if writer is None:
        for split_name, masks in masks_by_split.items():
            surveys = _restrict_labels(source.surveys, masks)
            evaluator.score_labels(split_name, surveys, source.request, executor)
        return None

    predictions = predict_blocks(model, source.surveys, source.request, executor.map_batches)
    predictions = evaluator.observe_predictions(source.surveys, masks_by_split, predictions)
    return writer.write(predictions, model.classes)


def _restrict_labels(
    surveys: Sequence[LabelledSurvey], masks: Sequence[BoolArray]
) -> list[LabelledSurvey]:
    return [
        LabelledSurvey(survey, labels.restrict_to(mask))
        for (survey, labels), mask in zip(surveys, masks, strict=True)
    ]


def _describe_split(
    source: SeismicSource, config: SeismicTrainingConfig, used_count: int, labelled_count: int
) -> list[str]:
    line_count = str(used_count)
    if used_count < labelled_count:
        line_count = f"{used_count} of {labelled_count}"
    notes = [
        f"{source.title}: trained on {line_count} labelled lines.",
        f"The validation traces selected the epoch, and are as close as {BUFFER_TRACES + 1} traces "
        "to training traces. Expect lower scores far from the labels.",
    ]
    if config.test:
        notes.append(f"Test lines: {', '.join(config.test)}.")
    elif not source.test_sets:
        notes.append("Pass test= to hold out whole lines.")
    return notes


def _describe_export(export: ExportResult) -> list[str]:
    uncertainty = export.uncertainty
    notes = [f"{uncertainty.review_share:.1%} of the samples exceed the review threshold."]
    if uncertainty.label_next:
        notes.append(f"Label next: {', '.join(uncertainty.label_next)}.")
    if export.output:
        notes.append(f"Classes, entropy and horizons: {export.output}")
    return notes
