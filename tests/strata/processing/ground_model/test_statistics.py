"""Statistics by stratum."""

import pandas as pd

from fixtures.strata import build_layer_table
from lithoflow.strata import clean, read_site
from lithoflow.strata.processing.ground_model.statistics import compute_stratum_statistics


def test_statistics_group_rows_by_layer():
    layers = build_layer_table(("A", 0, 2, "a"), ("A", 2, 5, "b"))
    readings = pd.DataFrame({"hole_id": "A", "depth_m": [0.5, 1.5, 2, 9], "ps_mpa": [1, 3, 7, 50]})
    samples = pd.DataFrame({"hole_id": ["A"], "depth_m": 3, "water_content": 40})

    statistics = compute_stratum_statistics(clean(read_site(readings, samples)), layers, ["a", "b"])
    assert statistics[["label", "quantity", "mean"]].to_numpy().tolist() == [
        ["a", "thickness_m", 2],
        ["a", "ps_mpa", 2],
        ["b", "ps_mpa", 7],
        ["b", "water_content_pct", 40],
    ]
