"""Metrics, calibration and uncertainty of classifiers. Classes are on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from lithoflow.array_types import Int64Array

_MIN_PROBABILITY = 1e-30
_TEMPERATURE_BOUNDS = (0.3, 5)
_TEMPERATURE_TOLERANCE = 0.005


def compute_confusion_matrix(
    true: NDArray[Any], predicted: NDArray[Any], class_count: int
) -> Int64Array:
    """Count the samples by true class (rows) and predicted class (columns)."""
    pair_indices = true.astype(int) * class_count + predicted
    counts = np.bincount(pair_indices.ravel(), minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def compute_mean_iou(confusion_matrix: Int64Array) -> float:
    """Return the mean intersection over union of the classes that are present or predicted.

    >>> compute_mean_iou(np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0]]))
    0.5
    """
    intersections = confusion_matrix.diagonal()
    unions = confusion_matrix.sum(axis=0) + confusion_matrix.sum(axis=1) - intersections
    return float(np.mean(intersections[unions > 0] / unions[unions > 0]))


def compute_auroc(negatives: Int64Array, positives: Int64Array) -> float:
    """Return the area under the ROC curve, from two histograms of the score in ascending order.

    >>> compute_auroc(np.array([3, 1, 0]), np.array([0, 1, 1]))
    0.9375
    """
    pair_count = float(negatives.sum()) * float(positives.sum())
    if pair_count == 0:
        return np.nan
    return float(positives @ (negatives.cumsum() - negatives / 2) / pair_count)


def compute_entropy(probabilities: NDArray[Any]) -> NDArray[Any]:
    """Return the entropy in bits.

    >>> compute_entropy(np.array([[0.5, 0.5, 0], [1, 0, 0]]))
    array([1., 0.])
    """
    log_probabilities = np.log2(np.maximum(probabilities, _MIN_PROBABILITY))
    return 0 - (probabilities * log_probabilities).sum(axis=-1)  # Negation would give -0.0.


def apply_temperature(probabilities: NDArray[Any], temperature: float) -> NDArray[Any]:
    """Apply temperature scaling. A temperature above 1 flattens the distribution."""
    powers = np.maximum(probabilities, _MIN_PROBABILITY) ** (1 / temperature)
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_temperature(probabilities: NDArray[Any], true: NDArray[Any]) -> float:
    """Return the temperature that maximises the likelihood of held-out labels."""
    rows = np.arange(len(true))
    probabilities = probabilities.astype(float)

    def compute_loss(temperature: float) -> float:
        return float(-np.log(apply_temperature(probabilities, temperature)[rows, true]).mean())

    options = {"xatol": _TEMPERATURE_TOLERANCE}
    return float(minimize_scalar(compute_loss, bounds=_TEMPERATURE_BOUNDS, options=options).x)
