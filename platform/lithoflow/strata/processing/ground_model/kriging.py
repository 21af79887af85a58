"""Interpolation between holes by ordinary kriging from the nearest neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from lithoflow.array_types import Float64Array, Int64Array

VARIOGRAM_EXPONENTS = (1.0, 0.5, 1.5)
"""The supported exponents of the power variogram. The first is the default."""

_KRIGING_NEIGHBOUR_COUNT = 16
_INVERSE_DISTANCE_NEIGHBOUR_COUNT = 8
_NUGGET = 1e-3  # keeps the system solvable when two holes have the same coordinates


@dataclass(frozen=True)
class Kriging:
    """An interpolator of one value per hole.

    Attributes:
        coordinates: Easting and northing, with shape (hole_count, 2).
        values: Shape (hole_count,).
        exponent: One of ``VARIOGRAM_EXPONENTS``.
    """

    coordinates: Float64Array
    values: Float64Array
    exponent: float = 1

    def predict(self, points: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Krige at ``points``, which have shape (point_count, 2).

        Returns:
            The estimates, clipped to the range of the neighbouring values, and their relative
            standard errors.
        """
        neighbours = self._find_neighbours(points, _KRIGING_NEIGHBOUR_COUNT)
        return _krige(points, neighbours, self.coordinates, self.values, self.exponent)

    def predict_leave_one_out(self) -> tuple[Float64Array, Float64Array]:
        """Krige at each hole from the other holes, with the result format of ``predict``."""
        neighbours = self._find_neighbours(self.coordinates, _KRIGING_NEIGHBOUR_COUNT + 1)
        is_self = neighbours == np.arange(len(neighbours))[:, None]
        other_columns = is_self.argsort(axis=1, kind="stable")[:, :-1]
        other_holes = np.take_along_axis(neighbours, other_columns, 1)
        return _krige(self.coordinates, other_holes, self.coordinates, self.values, self.exponent)

    def predict_inverse_distance(self, points: Float64Array) -> Float64Array:
        """Return the mean of the nearest values, weighted by inverse squared distance."""
        neighbour_count = min(_INVERSE_DISTANCE_NEIGHBOUR_COUNT, len(self.coordinates))
        distances, neighbours = self._tree.query(points, range(1, neighbour_count + 1))
        weights = (distances + _NUGGET) ** -2.0
        return (weights * self.values[neighbours]).sum(axis=1) / weights.sum(axis=1)

    def _find_neighbours(self, points: Float64Array, max_count: int) -> Int64Array:
        neighbour_count = min(max_count, len(self.coordinates))
        return self._tree.query(points, range(1, neighbour_count + 1), workers=-1)[1]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.coordinates)


@njit(cache=True, inline="always")
def _compute_variogram(a: Float64Array, i: int, b: Float64Array, j: int, exponent: float) -> float:
    """Return the variogram between ``a[i]`` and ``b[j]``, without the cost of a general power."""
    distance = np.sqrt((a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2)
    return _NUGGET + (
        distance if exponent == 1 else np.sqrt(distance) * (distance if exponent > 1 else 1)
    )


@njit(cache=True, nogil=True)
def _krige(
    points: Float64Array,
    neighbours: Int64Array,
    coordinates: Float64Array,
    values: Float64Array,
    exponent: float,
) -> tuple[Float64Array, Float64Array]:
    """Solve the ordinary kriging system of each point.

    The increments from the value of the nearest hole (the origin) have a covariance matrix. It is
    factorised row by row with Cholesky's method, and both right-hand sides are forward-substituted
    in the same pass.
    """
    estimates = np.empty(len(points))
    errors = np.empty(len(points))
    size = neighbours.shape[1] - 1
    lower = np.empty((size, size))
    origin_variograms = np.empty(size)
    point_covariances = np.empty(size)
    increments = np.empty(size)

    for point in range(len(points)):
        origin = neighbours[point, 0]
        holes = neighbours[point, 1:]
        point_variogram = _compute_variogram(points, point, coordinates, origin, exponent)
        estimate = values[origin]
        min_value = values[origin]
        max_value = values[origin]
        variance = 2 * point_variogram

        for i in range(size):
            hole = holes[i]
            origin_variograms[i] = _compute_variogram(
                coordinates, hole, coordinates, origin, exponent
            )
            point_covariances[i] = (
                origin_variograms[i]
                + point_variogram
                - _compute_variogram(points, point, coordinates, hole, exponent)
            )
            increments[i] = values[hole] - values[origin]
            diagonal = 2 * origin_variograms[i]

            for j in range(i):
                entry = (
                    origin_variograms[i]
                    + origin_variograms[j]
                    - _compute_variogram(coordinates, hole, coordinates, holes[j], exponent)
                )
                for k in range(j):
                    entry -= lower[i, k] * lower[j, k]
                entry /= lower[j, j]
                lower[i, j] = entry
                diagonal -= entry**2
                point_covariances[i] -= entry * point_covariances[j]
                increments[i] -= entry * increments[j]

            lower[i, i] = np.sqrt(max(diagonal, _NUGGET))
            point_covariances[i] /= lower[i, i]
            increments[i] /= lower[i, i]
            estimate += point_covariances[i] * increments[i]
            variance -= point_covariances[i] ** 2
            min_value = min(min_value, values[hole])
            max_value = max(max_value, values[hole])

        estimates[point] = min(max(estimate, min_value), max_value)
        errors[point] = np.sqrt(max(variance, _NUGGET))
    return estimates, errors
