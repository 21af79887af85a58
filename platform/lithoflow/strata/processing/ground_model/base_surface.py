"""Fits the base of one stratum to the observations and bounds from the holes."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.ml.evaluation.regression import compute_interval_half_width
from lithoflow.strata.processing.ground_model.kriging import VARIOGRAM_EXPONENTS, Kriging

MIN_HOLES = 3
BOUND_TOLERANCE_M = 0.01

_INTERVAL_COVERAGE = 0.9
_MAX_REFIT_COUNT = 3


class BaseSurface(NamedTuple):
    """The base of one stratum.

    Attributes:
        kriging: Interpolates ``depth - ground_weight * ground_level``.
        ground_weight: 0 for a base that follows the ground, and 1 for a horizontal base.
        margin_factor: Converts a relative kriging error to the half-width of the 90% interval.
            NaN if too few holes observe the base.
    """

    kriging: Kriging
    ground_weight: int
    margin_factor: float

    @classmethod
    def fit(
        cls,
        coordinates: Float64Array,
        ground_levels_m: Float64Array,
        min_depths_m: Float64Array,
        max_depths_m: Float64Array,
    ) -> Self:
        """Fit a surface. A hole that only bounds the base is used if the surface violates it.

        Args:
            coordinates: Shape (hole_count, 2).
            ground_levels_m: The ground level of each hole.
            min_depths_m: The lower bound on the depth of the base in each hole.
            max_depths_m: The upper bound, or infinity.
        """
        is_observed = min_depths_m == max_depths_m
        has_upper_bound = np.isfinite(max_depths_m)
        depths = np.where(has_upper_bound, max_depths_m, min_depths_m)
        ground_weight, exponent, margin_factor = _select_hyperparameters(
            coordinates[is_observed], ground_levels_m[is_observed], depths[is_observed]
        )

        if is_observed.any():
            is_used = is_observed
        elif has_upper_bound.any():
            is_used = has_upper_bound
        else:
            is_used = np.ones(len(depths), bool)

        trend = ground_weight * ground_levels_m
        for _ in range(_MAX_REFIT_COUNT):
            kriging = Kriging(coordinates[is_used], (depths - trend)[is_used], exponent)
            estimates = kriging.predict(coordinates)[0] + trend
            is_too_shallow = estimates < min_depths_m - BOUND_TOLERANCE_M
            is_too_deep = estimates > max_depths_m + BOUND_TOLERANCE_M
            is_violated = ~is_used & (is_too_shallow | is_too_deep)
            if not is_violated.any():
                break
            depths = np.where(is_violated, estimates.clip(min_depths_m, max_depths_m), depths)
            is_used = is_used | is_violated
        return cls(kriging, ground_weight, margin_factor)

    def predict(
        self, points: Float64Array, ground_levels_m: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return the depth of the base at each point, and the half-width of its 90% interval."""
        estimates, relative_errors = self.kriging.predict(points)
        depths = estimates + self.ground_weight * ground_levels_m
        return depths, self.margin_factor * relative_errors


def _select_hyperparameters(
    coordinates: Float64Array, ground_levels_m: Float64Array, depths_m: Float64Array
) -> tuple[int, float, float]:
    """Select the ground weight, exponent and margin factor by leave-one-out cross-validation."""
    if len(depths_m) < MIN_HOLES:
        return 0, VARIOGRAM_EXPONENTS[0], np.nan

    absolute_errors = {}
    relative_errors = {}
    for ground_weight, exponent in product((1, 0), VARIOGRAM_EXPONENTS):
        values = depths_m - ground_weight * ground_levels_m
        estimates, kriging_errors = Kriging(coordinates, values, exponent).predict_leave_one_out()
        absolute_errors[ground_weight, exponent] = np.abs(estimates - values)
        relative_errors[ground_weight, exponent] = kriging_errors

    best = min(absolute_errors, key=lambda candidate: absolute_errors[candidate].mean())
    standardised_errors = absolute_errors[best] / relative_errors[best]
    return *best, compute_interval_half_width(standardised_errors, _INTERVAL_COVERAGE)
