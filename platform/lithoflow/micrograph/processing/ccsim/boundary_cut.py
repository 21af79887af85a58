"""The minimum-error boundary cut, which joins a block to its neighbours without a seam."""

import numpy as np
from numba import njit

from lithoflow.array_types import BoolArray, Float32Array, Int64Array


def compute_cut_mask(errors: Float32Array, axis: int) -> BoolArray:
    """Divide an overlap between the existing pixels and a new block.

    Each slice of a volume has its own cut. The errors of adjacent slices are summed first, so that
    their cuts are similar.

    Args:
        errors: The squared differences in the 2-D or 3-D overlap.
        axis: The axis along which the overlap is thin.

    Returns:
        A mask with the shape of ``errors`` that is True where the new block's pixels are used.
    """
    transposed = np.moveaxis(errors, axis, -1)
    costs = transposed.reshape(-1, *transposed.shape[-2:]).copy()
    costs[1:] += costs[:-1].copy()
    costs[:-1] += costs[1:].copy()

    mask = np.arange(transposed.shape[-1]) >= _find_min_cost_paths(costs)[..., None]
    return np.moveaxis(mask.reshape(transposed.shape), -1, axis)


@njit(cache=True, nogil=True)
def _find_min_cost_paths(costs: Float32Array) -> Int64Array:
    """Find the cheapest top-to-bottom path in each slice, by dynamic programming.

    Args:
        costs: Shape (slice_count, row_count, column_count). Overwritten with cumulative costs.

    Returns:
        The column of the path in each row, with shape (slice_count, row_count). It changes by at
        most 1 between rows.
    """
    slice_count, row_count, column_count = costs.shape
    paths = np.empty((slice_count, row_count), np.int64)
    for index in range(slice_count):
        cumulative = costs[index]
        for row in range(1, row_count):
            for column in range(column_count):
                left = max(column - 1, 0)
                right = min(column + 1, column_count - 1)
                cumulative[row, column] += min(
                    cumulative[row - 1, left],
                    cumulative[row - 1, column],
                    cumulative[row - 1, right],
                )

        paths[index, -1] = np.argmin(cumulative[-1])
        for row in range(row_count - 2, -1, -1):
            column_below = paths[index, row + 1]
            left = max(column_below - 1, 0)
            paths[index, row] = left + np.argmin(cumulative[row, left : column_below + 2])
    return paths
