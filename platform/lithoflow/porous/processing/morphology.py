"""Porosity, specific surface and Euler number, for each slice and for the whole volume."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from lithoflow.array_types import BoolArray, Float64Array, Int64Array, UInt8Array
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.threads import KernelThreadPool

SEQUENCE_NAMES = ("porosity", "specific_surface", "euler")
"""The per-slice features. Stored models depend on these names and their order."""

# The voxel value outside the sample. It is not solid (0), and lacks the pore bit (1).
_OUTSIDE = 2
_COUNTS_PER_SLICE = 5


@dataclass(frozen=True)
class Features:
    """Morphological features of a pore space.

    Connectivity is 4 within a slice and 6 in the volume. The image border is not solid.

    Attributes:
        sequences: The value of each feature in each slice, keyed by ``SEQUENCE_NAMES``.
        porosity: The fraction of the voxels that are pore.
        specific_surface: The fraction of the pore voxels that have a solid neighbour.
        euler: The Euler number of the pore space.
    """

    sequences: dict[str, Float64Array]
    porosity: float
    specific_surface: float
    euler: int


def features(
    pore: BoolArray,
    axis: int = 0,
    *,
    within: BoolArray | None = None,
    threads: int | None = None,
) -> Features:
    """Compute the porosity, specific surface and Euler number of an image and of its slices.

    >>> tube = np.ones((4, 3, 3), dtype=bool)
    >>> tube[:, 1, 1] = False
    >>> features(tube).sequences["euler"]
    array([0., 0., 0., 0.])

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The axis perpendicular to the slices.
        within: A 2-D mask of the pixels of a slice that belong to the sample. Other pixels are
            treated as image border.
        threads: The number of threads. By default, one for each core.

    Returns:
        The features of the volume, and a sequence of length ``pore.shape[axis]`` for each.

    Raises:
        InputError: If the image is not a 3-D boolean array, or ``axis`` is not 0, 1 or 2.
    """
    pore = move_flow_axis_first(pore, axis)
    padded = np.pad(pore.view(np.uint8), 1, constant_values=_OUTSIDE)
    slice_area = pore[0].size
    if within is not None:
        slice_area = int(np.count_nonzero(within))
        padded[:, 1:-1, 1:-1][:, ~within] = _OUTSIDE

    counts = np.zeros((len(pore), _COUNTS_PER_SLICE), np.int64)
    with KernelThreadPool(threads) as pool:
        pool.map_ranges(_count_slice_features, len(pore), padded, counts)
    pore_counts, surface_counts_2d, slice_eulers, surface_counts_3d, overlap_eulers = counts.T

    sequences = (
        pore_counts / slice_area,
        surface_counts_2d / np.maximum(pore_counts, 1),
        slice_eulers.astype(float),
    )
    return Features(
        sequences=dict(zip(SEQUENCE_NAMES, sequences, strict=True)),
        porosity=float(pore_counts.sum() / (slice_area * len(pore))),
        specific_surface=float(surface_counts_3d.sum() / max(pore_counts.sum(), 1)),
        euler=int(slice_eulers.sum() - overlap_eulers.sum()),
    )


@njit(cache=True, nogil=True)
def _count_slice_features(start: int, stop: int, padded: UInt8Array, counts: Int64Array) -> None:
    """Fill rows ``start`` to ``stop`` of ``counts``.

    The columns are: pore voxels, surface voxels in 2-D, the Euler number of the slice, surface
    voxels in 3-D, and the Euler number of the intersection with the next slice. The Euler number
    of the volume is the sum over the slices minus the sum over those intersections.
    """
    for x in range(start, stop):
        previous_plane = padded[x]
        plane = padded[x + 1]
        next_plane = padded[x + 2]
        for y in range(1, len(plane) - 1):
            row_above = plane[y - 1]
            row = plane[y]
            row_below = plane[y + 1]
            previous_row = previous_plane[y]
            next_row = next_plane[y]
            next_row_below = next_plane[y + 1]

            pore_count = np.int32(0)
            surface_2d = np.int32(0)
            euler = np.int32(0)
            surface_3d = np.int32(0)
            overlap_euler = np.int32(0)
            for z in range(len(row) - 2):
                # The 2x2 window whose top left corner is this voxel, here and in the next plane.
                is_pore = row[z + 1] & 1
                right = row[z + 2]
                below = row_below[z + 1]
                diagonal = row_below[z + 2]
                next_voxel = next_row[z + 1]
                next_right = next_row[z + 2]
                next_below = next_row_below[z + 1]
                next_diagonal = next_row_below[z + 2]

                touches_solid = (
                    (row[z] == 0) | (right == 0) | (row_above[z + 1] == 0) | (below == 0)
                )
                pore_count = np.int32(pore_count + is_pore)
                surface_2d = np.int32(surface_2d + (is_pore & touches_solid))
                touches_solid |= (previous_row[z + 1] == 0) | (next_voxel == 0)
                surface_3d = np.int32(surface_3d + (is_pore & touches_solid))

                euler = np.int32(euler + _compute_euler_term(is_pore, right, below, diagonal))
                overlap_term = _compute_euler_term(
                    is_pore & next_voxel,
                    right & next_right,
                    below & next_below,
                    diagonal & next_diagonal,
                )
                overlap_euler = np.int32(overlap_euler + overlap_term)

            row_counts = (pore_count, surface_2d, euler, surface_3d, overlap_euler)
            for column, count in enumerate(row_counts):
                counts[x, column] += count


@njit(inline="always")
def _compute_euler_term(corner: int, right: int, below: int, diagonal: int) -> int:
    """Return vertices minus edges plus faces, for the top left corner of a 2x2 window."""
    return corner - (corner & right) - (corner & below) + (corner & right & below & diagonal)
