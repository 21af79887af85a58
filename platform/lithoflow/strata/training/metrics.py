"""Metrics that compare predicted layers with logged ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from lithoflow.array_types import BoolArray, Float64Array, Int64Array
from lithoflow.ml.evaluation.classification import compute_confusion_matrix
from lithoflow.strata.data.site import lookup_layer_indices

_BOOTSTRAP_RESAMPLE_COUNT = 2000
_INTERVAL_QUANTILES = (0.025, 0.975)
_CALIBRATION_BIN_COUNT = 10
_BOUNDARY_TOLERANCE_M = 0.5


@dataclass(frozen=True)
class LayerScores:
    """The scores of the holes of one kind.

    Attributes:
        metrics: The metrics, under their stored keys without the hole kind's prefix.
        confusion_matrix: Counts of readings or samples, by logged (row) and predicted stratum.
        strata: The names of the rows and columns of ``confusion_matrix``.
    """

    metrics: dict[str, float]
    confusion_matrix: Int64Array
    strata: list[str]

    @classmethod
    def from_layers(
        cls,
        rows: pd.DataFrame,
        logged: pd.DataFrame,
        predicted: pd.DataFrame,
        model_strata: Sequence[str],
    ) -> Self:
        """Score the labelled rows of the holes that have predicted layers.

        Args:
            rows: Readings or samples, with their labels.
            logged: The logged layers.
            predicted: The predicted layers, with their confidences.
            model_strata: The model's classes. Other labels are appended to them.
        """
        rows = rows[rows["label"].notna() & rows["hole_id"].isin(predicted["hole_id"].unique())]
        hole_indices, hole_ids = pd.factorize(rows["hole_id"])
        logged = logged[logged["hole_id"].isin(hole_ids)]
        predicted = predicted[predicted["hole_id"].isin(hole_ids)]

        strata = pd.Index(dict.fromkeys([*model_strata, *rows["label"].unique()]))
        layer_indices = lookup_layer_indices(rows, predicted).astype(int)
        true_classes = strata.get_indexer(rows["label"])
        predicted_classes = strata.get_indexer(predicted["label"])[layer_indices]
        is_correct = true_classes == predicted_classes

        accuracy_low, accuracy_high = _bootstrap_accuracy(hole_indices, is_correct)
        confidences = predicted["confidence"].to_numpy()[layer_indices]
        boundary_errors = _compute_boundary_errors(logged, predicted)
        metrics = {
            "holes": len(hole_ids),
            "accuracy": is_correct.sum() / len(rows),
            "accuracy_low": accuracy_low,
            "accuracy_high": accuracy_high,
            "majority_accuracy": np.bincount(true_classes).max() / len(rows),
            "layers_per_hole": len(predicted) / len(hole_ids),
            "logged_layers_per_hole": len(logged) / len(hole_ids),
            "boundary_error_m": boundary_errors.median(),
            "boundaries_within_half_m": (boundary_errors <= _BOUNDARY_TOLERANCE_M).mean(),
            "calibration_error": _compute_calibration_error(confidences, is_correct),
        }
        return cls(
            metrics={key: float(value) for key, value in metrics.items()},
            confusion_matrix=compute_confusion_matrix(true_classes, predicted_classes, len(strata)),
            strata=list(strata),
        )

    def summarise_strata(self) -> list[dict[str, Any]]:
        """Return the row count, precision and recall of each stratum. Undefined values are None."""
        summaries = []
        for index, stratum in enumerate(self.strata):
            correct_count = self.confusion_matrix[index, index]
            true_count = self.confusion_matrix[index].sum()
            predicted_count = self.confusion_matrix[:, index].sum()
            summaries.append(
                {
                    "stratum": stratum,
                    "rows": int(true_count),
                    "precision": float(correct_count / predicted_count)
                    if predicted_count
                    else None,
                    "recall": float(correct_count / true_count) if true_count else None,
                }
            )
        return summaries


def _bootstrap_accuracy(hole_indices: Int64Array, is_correct: BoolArray) -> Float64Array:
    """Return the 95% interval of the accuracy, from resampling whole holes."""
    correct_counts = np.bincount(hole_indices, is_correct)
    row_counts = np.bincount(hole_indices)
    hole_count = len(row_counts)
    rng = np.random.default_rng(0)
    resamples = rng.integers(hole_count, size=(_BOOTSTRAP_RESAMPLE_COUNT, hole_count))
    accuracies = correct_counts[resamples].sum(1) / row_counts[resamples].sum(1)
    return np.quantile(accuracies, _INTERVAL_QUANTILES)


def _compute_calibration_error(confidences: Float64Array, is_correct: BoolArray) -> float:
    """Return the expected calibration error over equal-width confidence bins."""
    bins = (_CALIBRATION_BIN_COUNT * confidences).astype(int).clip(0, _CALIBRATION_BIN_COUNT - 1)
    return np.abs(np.bincount(bins, confidences - is_correct)).sum() / len(confidences)


def _compute_boundary_errors(logged: pd.DataFrame, predicted: pd.DataFrame) -> pd.Series:
    """Return the distance from each logged boundary to the nearest predicted one in its hole."""

    def list_boundaries(layers: pd.DataFrame) -> pd.DataFrame:
        lower_layers = layers.loc[layers.duplicated("hole_id"), ["hole_id", "top_m"]]
        return lower_layers.astype({"hole_id": "str"}).sort_values("top_m")

    predicted_boundaries = list_boundaries(predicted)
    predicted_boundaries["predicted_m"] = predicted_boundaries["top_m"]
    pairs = pd.merge_asof(
        list_boundaries(logged), predicted_boundaries, on="top_m", by="hole_id", direction="nearest"
    )
    return (pairs["top_m"] - pairs["predicted_m"]).abs().fillna(np.inf)
