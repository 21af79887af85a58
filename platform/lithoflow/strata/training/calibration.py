"""Selects the decoder's boundary cost and temperature without using the fold that is scored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.array_types import Float32Array, Int64Array
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.ml.evaluation.classification import fit_temperature
from lithoflow.strata.processing.decoding import MIN_PROBABILITY, LayerDecoder
from lithoflow.strata.processing.logs import HoleLog, concatenate_labels, split_by_log
from lithoflow.strata.training.dataset import StrataDataset

_BOUNDARY_COSTS = {"soundings": (0, 0.1, 0.25, 0.5, 1, 2, 4), "samples": (0, 0.1, 0.3)}
_LAYER_COUNT_TOLERANCE = 0.2  # costs within this relative error are compared by accuracy alone
_MAX_CALIBRATION_STEPS = 50_000


class CalibrationResult(NamedTuple):
    """The outcome of ``calibrate_decoder``.

    Attributes:
        out_of_fold_layers: The layers of each hole, predicted while it was in the test fold.
        decoder: The decoder that was calibrated on all folds.
    """

    out_of_fold_layers: pd.DataFrame
    decoder: LayerDecoder


class _Fold(NamedTuple):
    """The out-of-fold predictions of one fold.

    Attributes:
        logs: The test logs.
        probabilities: The probabilities of each log.
        decoder: An uncalibrated decoder, with the transitions that the other folds allow.
        cost_counts: The result of ``_count_outcomes`` for each candidate boundary cost.
        sampled_probabilities: The probabilities of a sample of the labelled steps.
        sampled_labels: The labels of those steps.
    """

    logs: list[HoleLog]
    probabilities: list[Float32Array]
    decoder: LayerDecoder
    cost_counts: Int64Array
    sampled_probabilities: Float32Array
    sampled_labels: ClassIndices


def count_correct_rows(logs: Sequence[HoleLog], classes: NDArray[Any]) -> int:
    """Count the readings or samples in the steps whose entry in ``classes`` equals the label."""
    row_counts = np.hstack([log.row_counts for log in logs])
    return int(row_counts[concatenate_labels(logs) == classes].sum())


def calibrate_decoder(
    dataset: StrataDataset, fold_probabilities: Sequence[Float32Array], min_thickness_m: float
) -> CalibrationResult:
    """Decode each fold with the boundary cost and temperature that the other folds select.

    Args:
        dataset: The labelled holes.
        fold_probabilities: For each fold, the result of ``StrataDataset.predict_fold``.
        min_thickness_m: The minimum layer thickness.
    """
    costs = _BOUNDARY_COSTS[dataset.hole_kind]
    stride = sum(log.step_count for log in dataset.logs) // _MAX_CALIBRATION_STEPS + 1
    folds = [
        _evaluate_fold(dataset, index, probabilities, min_thickness_m, stride)
        for index, probabilities in enumerate(fold_probabilities)
    ]

    tables = []
    for fold in folds:
        other_folds = [other for other in folds if other is not fold]
        decoder = _tune_decoder(fold.decoder, other_folds, costs)
        tables.append(
            decoder.decode_layers(fold.logs, fold.probabilities, dataset.stratigraphy.strata)
        )

    decoder = LayerDecoder(dataset.stratigraphy.compute_allowed_transitions(), min_thickness_m)
    final_decoder = _tune_decoder(decoder, folds, costs)
    return CalibrationResult(pd.concat(tables, ignore_index=True), final_decoder)


def _evaluate_fold(
    dataset: StrataDataset,
    fold_index: int,
    probabilities: Float32Array,
    min_thickness_m: float,
    stride: int,
) -> _Fold:
    """Decode one fold with every candidate cost, and sample every ``stride``-th labelled step."""
    logs = dataset.get_test_logs(fold_index)
    log_probabilities = split_by_log(probabilities, logs)
    transitions = dataset.get_training_stratigraphy(fold_index).compute_allowed_transitions()
    decoder = LayerDecoder(transitions, min_thickness_m)
    cost_counts = [
        _count_outcomes(replace(decoder, boundary_cost=cost), logs, log_probabilities)
        for cost in _BOUNDARY_COSTS[dataset.hole_kind]
    ]

    labels = concatenate_labels(logs)
    steps = np.flatnonzero(labels != UNLABELLED)[::stride]
    return _Fold(
        logs, log_probabilities, decoder, np.array(cost_counts), probabilities[steps], labels[steps]
    )


def _tune_decoder(
    decoder: LayerDecoder, folds: list[_Fold], costs: Sequence[float]
) -> LayerDecoder:
    """Select the most accurate cost that gives a plausible layer count, and fit the temperature."""
    total_counts = np.sum([fold.cost_counts for fold in folds], axis=0)
    correct_counts, predicted_layer_counts, logged_layer_counts = total_counts.T
    count_errors = np.abs(predicted_layer_counts / logged_layer_counts - 1)
    count_errors = np.maximum(count_errors, _LAYER_COUNT_TOLERANCE)
    best_index = np.lexsort((-correct_counts, count_errors))[0]

    probabilities = np.vstack([fold.sampled_probabilities for fold in folds])
    labels = np.hstack([fold.sampled_labels for fold in folds])
    temperature = fit_temperature(probabilities.clip(MIN_PROBABILITY), labels)
    return replace(decoder, boundary_cost=costs[best_index], temperature=temperature)


def _count_outcomes(
    decoder: LayerDecoder, logs: Sequence[HoleLog], probabilities: Sequence[Float32Array]
) -> tuple[int, int, int]:
    """Count the correct rows, and the predicted and the logged layers within labelled steps."""
    decoded_classes = list(map(decoder.decode_classes, logs, probabilities, strict=True))
    predicted_layer_count = 0
    logged_layer_count = 0
    for log, classes in zip(logs, decoded_classes, strict=True):
        predicted_layer_count += _count_runs(classes[log.is_labelled])
        logged_layer_count += _count_runs(log.labels[log.is_labelled])

    correct_count = count_correct_rows(logs, np.hstack(decoded_classes))
    return correct_count, predicted_layer_count, logged_layer_count


def _count_runs(classes: ClassIndices) -> int:
    return 1 + int(np.count_nonzero(np.diff(classes)))
