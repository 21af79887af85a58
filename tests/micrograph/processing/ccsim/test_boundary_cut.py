"""The minimum-error boundary cut."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.micrograph.processing.ccsim.boundary_cut import compute_cut_mask


@given(st.integers(0, 999))
def test_compute_cut_mask_matches_exhaustive_search(seed):
    errors = np.random.default_rng(seed).random((5, 3), "f4")
    paths = [path for path in product(range(3), repeat=5) if np.abs(np.diff(path)).max() <= 1]
    expected_path = min(paths, key=lambda path: errors[range(5), path].sum())

    assert tuple(compute_cut_mask(errors, 1).argmax(axis=1)) == expected_path
    assert tuple(compute_cut_mask(errors.T, 0).argmax(axis=0)) == expected_path
