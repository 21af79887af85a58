"""Selection of the pore clusters that percolate."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores


def parse_image(*rows):
    """Build an image one voxel deep. Each string is a slice across the flow, and "." is pore."""
    return (np.array([list(row) for row in rows]) == ".")[..., None]


def test_find_flowing_pores_ignores_edge_contacts():
    assert not find_flowing_pores(parse_image(".#", "#."), "wall", "open").any()


def test_find_flowing_pores_crosses_periodic_sides():
    pore = parse_image(".##", ".#.", "##.")
    assert not find_flowing_pores(pore, "wall", "open").any()
    assert np.array_equal(find_flowing_pores(pore, "periodic", "open"), pore)


def test_find_flowing_pores_requires_wrapping_path_with_periodic_ends():
    pore = parse_image(".##", "...", "##.")
    assert find_flowing_pores(pore, "wall", "open").any()
    assert not find_flowing_pores(pore, "wall", "periodic").any()


def test_find_flowing_pores_accepts_path_that_wraps_in_two_periods():
    pore = parse_image("..##..##", "#..##..#", "##..##..", ".##..##.")
    assert np.array_equal(find_flowing_pores(pore, "periodic", "periodic"), pore)


@given(st.integers(0, 9999))
def test_find_flowing_pores_with_periodic_sides_matches_tiled_image(seed):
    pore = np.random.default_rng(seed).random((6, 4, 4)) < 0.35
    labels, _ = ndimage.label(np.tile(pore, (1, 11, 11)))
    is_flowing = np.isin(labels, np.intersect1d(labels[0], labels[-1])) & (labels > 0)

    central_tile = is_flowing[:, 20:24, 20:24]
    assert np.array_equal(find_flowing_pores(pore, "periodic", "open"), central_tile)


def test_find_flowing_pores_gives_published_effective_porosity_of_berea(berea):
    assert round(find_flowing_pores(berea[:128, :128, :128], "wall", "open").mean(), 4) == 0.2058
