"""Segmentation of simulated grey scans."""

import numpy as np
import pytest
from scipy import ndimage

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.porous import segment

SHAPE = (64, 80, 84)


def simulate_scan(pore):
    """Return blurred grey levels, with dense grains and noise of a fifth of the contrast."""
    rng = np.random.default_rng(0)
    grey = ndimage.gaussian_filter(np.where(pore, 10_000.0, 20_000.0), 0.7)
    grey[~pore & (rng.random(pore.shape) < 0.0005)] = 60_000
    return (grey + rng.normal(0, 2000, pore.shape)).clip(0).astype(np.uint16)


@pytest.mark.parametrize("smoothing", ["gaussian", "median"])
def test_segment_recovers_pore_space(smoothing):
    pore = generate_blobs((70, 40, 40), 0.3, 3)
    result = segment(simulate_scan(pore), smoothing=smoothing)

    assert np.mean(result.pore == pore) > 0.96
    assert result.porosity == pytest.approx(0.3, abs=0.025)


@pytest.mark.parametrize("dark_pores", [True, False])
def test_segment_threshold_ignores_dense_mineral(dark_pores):
    pore = generate_blobs(SHAPE, 0.2, 3)
    dense_mineral = generate_blobs(SHAPE, 0.04, 4, seed=1) & ~pore
    grey = np.where(dense_mineral, 64_000, simulate_scan(pore))

    result = segment(grey if dark_pores else ~grey, dark_pores=dark_pores)
    assert result.porosity == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("porosity", [0.05, 0.55, 0.7, 0.9])
def test_segment_recovers_low_and_high_porosity(porosity):
    grey = simulate_scan(generate_blobs(SHAPE, porosity, 3))
    assert segment(grey).porosity == pytest.approx(porosity, abs=0.03)


def test_segment_rejects_unimodal_noise():
    with pytest.raises(InputError, match="no two phases"):
        segment(np.random.default_rng(0).normal(size=SHAPE))


def test_segment_by_slabs_equals_filtering_whole_volume():
    grey = simulate_scan(generate_blobs(SHAPE, 0.3))
    filtered = ndimage.gaussian_filter(grey.astype(np.float32), 1.5, mode="nearest")
    assert np.array_equal(segment(grey, sigma=1.5, threshold=15_000).pore, filtered <= 15_000)


def test_segment_masks_air_around_plug():
    pore = generate_blobs(SHAPE, 0.3, 2.5)
    _, y, z = np.indices(SHAPE)
    distance = np.hypot(y - 40, z - 42)
    is_outside = distance > 36
    grey = simulate_scan(pore | is_outside)
    grey[distance > 41] = 0  # outside the reconstruction circle

    result = segment(grey, plug="auto")
    assert not result.pore[is_outside].any()
    assert result.porosity == pytest.approx(pore[~is_outside].mean(), abs=0.03)
