"""The inputs of the published sounding classifiers."""

import numpy as np
import pandas as pd
import pytest

from lithoflow.strata import clean, read_site
from lithoflow.strata.models.sounding_classifiers import compute_smoothed_resistance
from lithoflow.strata.processing.logs import build_logs


def test_smoothed_resistance_impulse_response():
    sounding = pd.DataFrame({"depth_m": np.arange(9) / 10, "ps_mpa": 10.04 * (np.arange(9) == 4)})
    (log,) = build_logs(clean(read_site(sounding)), "soundings")

    expected = np.array([[0, 0, 1, 1.2], [0, 3, 2.5, 1.4], [10, 4, 4, 1.4]])
    assert compute_smoothed_resistance(log, rounding_mpa=0.1)[2:5] == pytest.approx(expected)
