"""Soil behaviour types."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from lithoflow.errors import InputError
from lithoflow.strata import classify, read_site
from lithoflow.strata.processing.robertson import compute_behaviour_index

DEPTHS_M = np.arange(0.01, 12, 0.02)


@pytest.mark.parametrize(
    ("qt", "fs", "total_stress", "effective_stress"),
    [(900, 30, 150, 70), (15e3, 90, 60, 30), (4e3, 80, 500, 250)],
)
def test_behaviour_index_solves_robertson_equations(qt, fs, total_stress, effective_stress):
    def compute_residual(index):
        exponent = min(0.381 * index + 0.05 * effective_stress / 100 - 0.15, 1)
        resistance = (qt - total_stress) / 100 * (100 / effective_stress) ** exponent
        friction_ratio = 100 * fs / (qt - total_stress)
        return np.hypot(3.47 - np.log10(resistance), np.log10(friction_ratio) + 1.22) - index

    inputs = np.array([[qt], [fs], [total_stress], [effective_stress]], float)
    expected = brentq(compute_residual, 0, 5)
    assert compute_behaviour_index(*inputs)[0] == pytest.approx(expected, abs=1e-3)


def test_classify_ignores_seam_below_minimum_thickness():
    is_sand = (DEPTHS_M < 6) & (np.abs(DEPTHS_M - 3.05) > 0.05)
    sounding = pd.DataFrame(
        {
            "depth_m": DEPTHS_M,
            "qc_mpa": np.where(is_sand, 6, 0.7),
            "fs_kpa": np.where(is_sand, 60, 25),
        }
    )

    layers = classify(read_site(sounding), water_table_m=1)
    assert list(layers["label"]) == ["sand", "clay"]
    assert list(layers["base_m"]) == pytest.approx([6, 11.99])


def test_classify_rejects_single_bridge_cone():
    with pytest.raises(InputError, match="sleeve friction"):
        classify(read_site(pd.DataFrame({"depth_m": DEPTHS_M, "ps_mpa": 2})))
