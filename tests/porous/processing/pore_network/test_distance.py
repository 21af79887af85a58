"""The distance transform, against the edt package."""

import edt
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from lithoflow.porous.processing.lbm.connectivity import PAD_MODE
from lithoflow.porous.processing.pore_network.distance import (
    MAX_DISTANCE,
    compute_squared_distances,
)
from lithoflow.threads import KernelThreadPool


@given(
    shape=st.tuples(*[st.integers(1, 14)] * 3),
    seed=st.integers(0, 999),
    porosity=st.sampled_from([0.25, 0.32, 0.4, 0.9, 0.99]),
    sides=st.sampled_from(["wall", "mirror", "periodic"]),
)
def test_squared_distances_are_exact(shape, seed, porosity, sides):
    pore = np.random.default_rng(seed).random(shape) < porosity
    padded = np.pad(pore, [(0, 0), (30, 30), (30, 30)], PAD_MODE[sides])
    expected = np.minimum(edt.edtsq(padded), MAX_DISTANCE**2)[:, 30:-30, 30:-30].round()

    with KernelThreadPool(2) as pool:
        assert_array_equal(compute_squared_distances(pore, sides, pool), expected)
