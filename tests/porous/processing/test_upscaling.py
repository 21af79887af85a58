"""Upscaling of block permeabilities."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.porous.processing.upscaling import BlockGrid, has_crossing_path, upscale_permeability


def test_has_crossing_path_is_false_for_overlapping_dead_ends():
    pore = np.zeros((32, 16, 16), bool)
    pore[:20, 2:5] = True
    pore[12:, 9:12] = True
    packed = np.packbits(pore, axis=2)

    results = [has_crossing_path(packed, pore.shape, axis) for axis in range(3)]
    assert results == [False, False, True]


@given(st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=3))
def test_upscale_permeability_gives_harmonic_and_arithmetic_means(k_by_layer):
    grid = BlockGrid.from_shape((50, 40, 33), 20)
    k_voxel2 = np.broadcast_to(np.reshape(k_by_layer, (3, 1, 1, 1)), (*grid.shape, 3))
    widths = np.diff(grid.edges[0])

    harmonic_mean = 1 / np.average(1 / np.array(k_by_layer), weights=widths)
    arithmetic_mean = np.average(k_by_layer, weights=widths)
    assert upscale_permeability(k_voxel2, grid, 0) == pytest.approx(harmonic_mean)
    assert upscale_permeability(k_voxel2, grid, 2) == pytest.approx(arithmetic_mean)


def test_upscale_permeability_is_zero_across_sealed_layer():
    grid = BlockGrid.from_shape((48, 48, 48), 16)
    k_voxel2 = np.ones((3, 3, 3, 3))
    k_voxel2[1] = 0

    assert upscale_permeability(k_voxel2, grid, 0) == 0
    assert upscale_permeability(k_voxel2, grid, 1) == pytest.approx(2 / 3)
