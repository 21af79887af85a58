"""Grouped cross-validation."""

import numpy as np

from lithoflow.porous.models.regressor import RegressionData
from lithoflow.porous.training.search import cross_validate


def test_cross_validate_keeps_groups_in_one_fold():
    """One nearest neighbour would have no error if it could see each sample's duplicate."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(40, 5, 2))
    noise = rng.normal(size=40)
    duplicates = RegressionData(inputs.repeat(2, axis=0), noise.repeat(2), np.arange(40).repeat(2))
    settings = {"kind": "knn", "channels": [0, 1], "neighbours": 1, "weights": "uniform"}
    rmse, _ = cross_validate(settings, duplicates, seed=0)
    assert rmse > noise.std()
