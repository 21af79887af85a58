"""Metrics and prediction intervals of regressors."""

import math

import numpy as np
from scipy.special import stdtrit

from lithoflow.array_types import Float64Array


def compute_rmse(true: Float64Array, predicted: Float64Array) -> float:
    """Return the root-mean-square error."""
    return float(np.sqrt(np.mean((true - predicted) ** 2)))


def compute_r2(true: Float64Array, predicted: Float64Array) -> float:
    """Return the coefficient of determination, or NaN if ``true`` is constant.

    >>> compute_r2(np.array([0.0, 2.0]), np.array([0.5, 1.5]))
    0.75
    """
    if np.ptp(true) == 0:
        return math.nan
    return 1 - compute_rmse(true, predicted) ** 2 / float(np.var(true))


def compute_interval_half_width(errors: Float64Array, coverage: float) -> float:
    """Return the half-width of the split-conformal interval, from held-out errors.

    With too few errors for that ``coverage``, it assumes normal errors and uses Student's t.
    """
    rank = math.ceil((len(errors) + 1) * coverage)
    if rank > len(errors):
        return float(stdtrit(len(errors), (1 + coverage) / 2) * np.sqrt(np.mean(errors**2)))
    return float(np.sort(np.abs(errors))[rank - 1])
