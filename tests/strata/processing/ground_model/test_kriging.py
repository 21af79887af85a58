"""Ordinary kriging."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from lithoflow.strata.processing.ground_model.kriging import VARIOGRAM_EXPONENTS, Kriging


@given(st.integers(0, 999), st.sampled_from(VARIOGRAM_EXPONENTS))
def test_kriging_matches_lagrange_system(seed, exponent):
    rng = np.random.default_rng(seed)
    coordinates = rng.uniform(0, 1e4, (9, 2))
    values = rng.normal(size=9)
    point = rng.uniform(0, 1e4, (1, 2))

    matrix = np.pad(cdist(coordinates, coordinates) ** exponent, (0, 1), constant_values=1)
    matrix[-1, -1] = 0
    right_hand_side = np.r_[cdist(point, coordinates)[0] ** exponent, 1]
    weights = np.linalg.solve(matrix, right_hand_side)
    expected = (weights[:-1] @ values).clip(min(values), max(values))

    estimates, errors = Kriging(coordinates, values, exponent).predict(point)
    assert estimates[0] == pytest.approx(expected, abs=1e-3)
    assert errors[0] ** 2 == pytest.approx(weights @ right_hand_side, rel=1e-3)
