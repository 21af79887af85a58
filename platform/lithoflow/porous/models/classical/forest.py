"""Random-forest regression."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.selection.search_space import LogUniform, SearchSpace
from lithoflow.porous.models.base import (
    ModelSettings,
    PredictFunction,
    SearchedKind,
    flatten_samples,
)

if TYPE_CHECKING:
    from lithoflow.ml.tree_ensembles import Forest

SEARCH_SPACE = SearchSpace(
    {
        "trees": [100],
        "min_leaf": LogUniform(2, 0, 3.5, is_integer=True),
        "feature_share": LogUniform(10, -1.3, -0.4),  # fraction of the features tried at a split
    }
)


def fit(settings: ModelSettings, inputs: Float64Array, targets: Float64Array, seed: int) -> Arrays:
    """Fit a forest, and return its node arrays."""
    from sklearn.ensemble import RandomForestRegressor

    from lithoflow.ml.tree_ensembles import export_forest

    forest = RandomForestRegressor(
        settings["trees"],
        min_samples_leaf=settings["min_leaf"],
        max_features=settings["feature_share"],
        random_state=seed,
    )
    forest.fit(flatten_samples(inputs), targets)
    return export_forest(forest, np.float64)


def restore(settings: ModelSettings, arrays: Arrays) -> PredictFunction:
    """Validate the node arrays, and return the predict function."""
    from lithoflow.ml.tree_ensembles import Forest

    return partial(_predict, Forest(arrays))


def _predict(forest: Forest, inputs: Float64Array) -> Float64Array:
    # scikit-learn chose the thresholds in single precision.
    return forest.predict(flatten_samples(inputs).astype(np.float32))[:, 0]


KIND = SearchedKind(fit=fit, restore=restore, search_space=SEARCH_SPACE, seed_index=1)
