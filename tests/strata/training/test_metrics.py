"""The metrics of predicted layers."""

import numpy as np
import pandas as pd
import pytest

from fixtures.strata import build_layer_table
from lithoflow.strata.data.site import lookup_layer_values
from lithoflow.strata.training.metrics import LayerScores


def test_scores_of_boundary_shifted_by_one_metre():
    logged = build_layer_table(("A", 0, 4.0, "x"), ("A", 4.0, 10, "y"))
    predicted = build_layer_table(("A", 0, 5.0, "x"), ("A", 5.0, 10, "y")).assign(confidence=0.7)
    rows = pd.DataFrame({"hole_id": "A", "depth_m": np.arange(10) + 0.5})
    rows["label"] = lookup_layer_values(rows, logged)

    scores = LayerScores.from_layers(rows, logged, predicted, [])
    expected = {
        "accuracy": 0.9,
        "majority_accuracy": 0.6,
        "boundary_error_m": 1,
        "calibration_error": 0.2,
    }
    assert {key: scores.metrics[key] for key in expected} == pytest.approx(expected)
    assert scores.summarise_strata()[0] == {
        "stratum": "x",
        "rows": 4,
        "precision": 0.8,
        "recall": 1,
    }
