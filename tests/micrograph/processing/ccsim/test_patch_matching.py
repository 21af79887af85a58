"""FFT-based template matching."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from lithoflow.micrograph.processing.ccsim.patch_matching import PatchMatcher


@given(st.integers(0, 999), st.sampled_from([(9, 13), (7, 6, 11)]))
def test_compute_misfit_equals_weighted_squared_difference(seed, shape):
    rng = np.random.default_rng(seed)
    block_shape = (4,) * len(shape)
    channels = rng.random((2, *shape), "f4")
    template = rng.random((2, *block_shape), "f4")
    weights = rng.random(block_shape, "f4")

    block_axes = tuple(range(-len(shape), 0))
    patches = sliding_window_view(channels, block_shape, block_axes)
    differences = patches - template.reshape(2, *[1] * len(shape), *block_shape)
    expected = (weights * differences**2).sum((0, *block_axes))

    matcher = PatchMatcher(channels, block_shape)
    misfit = matcher.compute_misfit(template, weights, cache_energy=False)
    assert_allclose(misfit + (weights * template**2).sum(), expected, atol=1e-3)
