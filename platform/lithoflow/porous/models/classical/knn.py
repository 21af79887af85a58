"""K-nearest-neighbours regression."""

from functools import partial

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

_DISTANCE_EPSILON = 1e-12

SEARCH_SPACE = SearchSpace(
    {
        "neighbours": LogUniform(2, 0.5, 5.5, is_integer=True),
        "weights": ["uniform", "distance"],
    }
)


def fit(settings: ModelSettings, inputs: Float64Array, targets: Float64Array, seed: int) -> Arrays:
    """Store the training samples."""
    return {"x": flatten_samples(inputs), "y": targets}


def restore(settings: ModelSettings, arrays: Arrays) -> PredictFunction:
    """Return the predict function of a fitted model."""
    return partial(_predict, settings, arrays)


def _predict(settings: ModelSettings, arrays: Arrays, inputs: Float64Array) -> Float64Array:
    from scipy.spatial.distance import cdist

    distances = cdist(flatten_samples(inputs), arrays["x"])
    neighbours = np.argsort(distances, kind="stable")[:, : settings["neighbours"]]
    weights = None
    if settings["weights"] == "distance":
        weights = 1 / (np.take_along_axis(distances, neighbours, axis=1) + _DISTANCE_EPSILON)
    return np.average(arrays["y"][neighbours], axis=1, weights=weights)


KIND = SearchedKind(fit=fit, restore=restore, search_space=SEARCH_SPACE, seed_index=0)
