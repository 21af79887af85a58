"""The pore-size distribution, and the detection of under-resolved throats."""

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.imaging.local_thickness import compute_local_thickness
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.processing.lbm.connectivity import PAD_MODE, Ends, Sides, find_flowing_pores


def pore_sizes(pore: BoolArray, threads: int | None = None) -> dict[int, float]:
    """Compute the pore-size distribution from the local thickness.

    The diameter at a voxel is that of the largest ball that contains the voxel and fits in the pore
    space. The image border is not solid.

    >>> slit = np.zeros((4, 9, 4), dtype=bool)
    >>> slit[:, 2:7] = True
    >>> pore_sizes(slit)
    {1: 0.0, 3: 0.0, 5: 1.0}

    Args:
        pore: A 3-D boolean image in which True is pore.
        threads: The number of threads. By default, one for each core.

    Returns:
        The fraction of the pore volume in each diameter bin, keyed by its lower edge in voxels.

    Raises:
        InputError: If the image is not a 3-D boolean array.
    """
    return compute_local_thickness(move_flow_axis_first(pore, 0), threads)


def has_only_narrow_paths(pore: BoolArray, axis: int, sides: Sides, ends: Ends) -> bool:
    """Return whether every path along ``axis`` passes a throat at most two voxels wide."""
    eroded = _erode(move_flow_axis_first(pore, axis), sides, ends)
    return not find_flowing_pores(eroded, sides, ends, diagonals=True).any()


def _erode(pore: BoolArray, sides: Sides, ends: Ends) -> BoolArray:
    """Keep the voxels whose six neighbours are pore, under the given boundary conditions."""
    padded = np.pad(pore, [(1, 1), (0, 0), (0, 0)], PAD_MODE[ends])
    padded = np.pad(padded, [(0, 0), (1, 1), (1, 1)], PAD_MODE[sides])

    eroded = padded[1:-1, 1:-1, 1:-1].copy()
    for axis in range(3):
        for shifted in slice(-2), slice(2, None):
            window = [slice(1, -1)] * 3
            window[axis] = shifted
            eroded &= padded[*window]
    return eroded
