"""The exact squared Euclidean distance from each pore voxel to the nearest solid voxel.

A general distance transform spends as much time on the solid as on the pores, which would use most
of the time budget of a prediction. This one searches laterally only as far as the largest distance
in each row.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray, Int64Array, UInt8Array
from lithoflow.porous.processing.lbm.connectivity import PAD_MODE, Sides
from lithoflow.threads import KernelThreadPool

SquaredDistances = NDArray[np.uint16]

MAX_DISTANCE = 180
"""Distances are clipped to this many voxels, so that the sum of two squares fits in 16 bits."""


def compute_squared_distances(
    pore: BoolArray, sides: Sides, pool: KernelThreadPool
) -> SquaredDistances:
    """Compute the transform of a C-contiguous image with open ends along axis 0, in voxel^2."""
    axial_distances = np.empty(pore.shape, np.uint8)
    pool.map_ranges(_compute_axial_distances, pore.shape[1], pore.view(np.uint8), axial_distances)

    row_map = _build_coordinate_map(pore.shape[1], sides)
    column_map = _build_coordinate_map(pore.shape[2], sides)
    squared_distances = np.empty(pore.shape, np.uint16)
    pool.map_ranges(
        _minimise_laterally, len(pore), axial_distances, row_map, column_map, squared_distances
    )
    return squared_distances


def _build_coordinate_map(size: int, sides: Sides) -> Int64Array:
    """Map each coordinate of an axis padded by ``MAX_DISTANCE`` into the image; -1 is a wall."""
    return np.pad(np.arange(size) + 1, MAX_DISTANCE, PAD_MODE[sides]) - 1


@njit(cache=True, nogil=True)
def _compute_axial_distances(
    start: int, stop: int, pore: UInt8Array, distances: UInt8Array
) -> None:
    """Write the distance to solid along axis 0, for rows ``start`` to ``stop`` of every plane."""
    plane_count = len(pore)
    row_length = pore.shape[2]
    pore_planes = pore.reshape(plane_count, -1)
    distance_planes = distances.reshape(plane_count, -1)
    pixels = slice(start * row_length, stop * row_length)
    max_distance = np.uint8(MAX_DISTANCE)
    one = np.uint8(1)

    previous = np.full((stop - start) * row_length, max_distance)
    for x in range(plane_count):
        is_pore = pore_planes[x][pixels]
        current = distance_planes[x][pixels]
        for i in range(len(current)):
            current[i] = (
                min(np.uint8(previous[i] + one), max_distance) if is_pore[i] else np.uint8(0)
            )
        previous = current

    for x in range(plane_count - 2, -1, -1):
        following = distance_planes[x + 1][pixels]
        current = distance_planes[x][pixels]
        for i in range(len(current)):
            current[i] = min(np.uint8(following[i] + one), current[i])


@njit(cache=True, nogil=True)
def _minimise_laterally(
    start: int,
    stop: int,
    axial_distances: UInt8Array,
    row_map: Int64Array,
    column_map: Int64Array,
    squared_distances: SquaredDistances,
) -> None:
    """Complete the transform along axes 1 and 2, for planes ``start`` to ``stop``."""
    height, width = axial_distances.shape[1:]
    # Both buffers end in an extra row or entry of zeros, which the wall index -1 selects.
    plane = np.zeros((height + 1, width), np.uint16)
    row = np.zeros(width + 1, np.uint16)
    padded_row = np.empty(len(column_map), np.uint16)

    for x in range(start, stop):
        for y in range(height):
            for z in range(width):
                plane[y, z] = np.uint16(axial_distances[x, y, z]) ** 2

        for y in range(height):
            minima = squared_distances[x, y]
            for z in range(width):
                minima[z] = plane[y, z]
            row_maximum = MAX_DISTANCE**2
            shift = 1
            while shift**2 < row_maximum:
                above = plane[row_map[MAX_DISTANCE + y - shift]]
                below = plane[row_map[MAX_DISTANCE + y + shift]]
                row_maximum = _update_minima(minima, above, below, shift)
                shift += 1

            for z in range(width):
                minimum = minima[z]
                row[z] = minimum
                padded_row[MAX_DISTANCE + z] = minimum
            shift = 1
            while shift**2 < row_maximum:
                left = MAX_DISTANCE - shift
                right = MAX_DISTANCE + width - 1 + shift
                padded_row[left] = row[column_map[left]]
                padded_row[right] = row[column_map[right]]
                row_maximum = _update_minima(
                    minima, padded_row[left:], padded_row[MAX_DISTANCE + shift :], shift
                )
                shift += 1


@njit(inline="always")
def _update_minima(
    minima: SquaredDistances, first: SquaredDistances, second: SquaredDistances, shift: int
) -> int:
    """Update ``minima`` from two rows at a distance of ``shift``, and return its new maximum."""
    maximum = np.uint16(0)
    squared_shift = np.uint16(shift**2)
    for z in range(len(minima)):
        value = min(minima[z], np.uint16(min(first[z], second[z]) + squared_shift))
        minima[z] = value
        maximum = max(maximum, value)
    return int(maximum)
