"""The pore network estimate of permeability."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers import generate_blobs
from lithoflow.porous import estimate, permeability
from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores


@given(
    shape=st.tuples(*[st.integers(1, 14)] * 3),
    seed=st.integers(0, 999),
    porosity=st.sampled_from([0.25, 0.32, 0.4, 0.9, 0.99]),
    sides=st.sampled_from(["wall", "mirror", "periodic"]),
)
def test_estimate_is_zero_only_for_sealed_sample(shape, seed, porosity, sides):
    pore = np.random.default_rng(seed).random(shape) < porosity
    k_voxel2 = estimate(pore, sides=sides).k_voxel2

    assert (k_voxel2 > 0) == find_flowing_pores(pore, sides, "open").any()
    assert np.isfinite(k_voxel2)


def test_estimate_accepts_true_stored_as_255():
    pore = generate_blobs((20, 20, 20), 0.4)
    pillow_pore = (pore * np.uint8(255)).view(bool)
    assert estimate(pillow_pore).k_voxel2 == estimate(pore).k_voxel2


def test_estimate_follows_path_across_periodic_side():
    pore = np.zeros((6, 5, 7), bool)
    pore[:3, 2, 0] = True
    pore[2:, 2, 6] = True

    assert estimate(pore, sides="periodic").k_voxel2 > 0
    assert estimate(pore, sides="mirror").k_voxel2 == 0


@pytest.mark.parametrize("length", [1, 7, 40])
def test_estimate_matches_poiseuille_flow_in_tube(length):
    section = np.hypot(*np.indices((45, 45)) - 22) < 20
    tube = np.broadcast_to(section, (length, 45, 45))
    assert estimate(tube).k_voxel2 == pytest.approx(tube.mean() * 20**2 / 8, rel=0.08)


@pytest.mark.parametrize("axis", range(3))
def test_estimate_approximates_solver_for_any_thread_count(axis):
    pore = generate_blobs((61, 70, 55), 0.3, 2)
    k_voxel2 = estimate(pore, axis, threads=1).k_voxel2

    assert estimate(pore, axis, threads=3).k_voxel2 == k_voxel2
    assert 1.1 < k_voxel2 / permeability(pore, axis).k_voxel2 < 1.5


def test_estimate_traits_are_size_invariant_except_concentration():
    pore = generate_blobs((32, 32, 32), 0.4)
    single = estimate(pore, sides="periodic")
    tiled = estimate(np.tile(pore, (1, 3, 3)), sides="periodic")

    expected_traits = single.traits.copy()
    expected_traits[-1] /= 3
    assert tiled.k_voxel2 == pytest.approx(single.k_voxel2, rel=0.003)
    assert_allclose(tiled.traits, expected_traits, rtol=0.02, atol=1e-3)
