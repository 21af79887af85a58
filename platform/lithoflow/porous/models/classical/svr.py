"""Support vector regression with a Gaussian kernel."""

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

SEARCH_SPACE = SearchSpace(
    {
        "c": LogUniform(10, -0.5, 2),
        "gamma": LogUniform(10, -2.5, 0),  # multiplies the mean squared difference, not the sum
        "epsilon": LogUniform(10, -2, -0.5),
    }
)


def fit(settings: ModelSettings, inputs: Float64Array, targets: Float64Array, seed: int) -> Arrays:
    """Fit the model, and return its support vectors, dual coefficients and intercept."""
    from sklearn.svm import SVR

    feature_count = inputs[0].size
    svr = SVR(C=settings["c"], gamma=settings["gamma"] / feature_count, epsilon=settings["epsilon"])
    svr.fit(flatten_samples(inputs), targets)
    return {"vectors": svr.support_vectors_, "weights": svr.dual_coef_[0], "bias": svr.intercept_}


def restore(settings: ModelSettings, arrays: Arrays) -> PredictFunction:
    """Return the predict function of a fitted model."""
    return partial(_predict, settings["gamma"], arrays)


def _predict(gamma: float, arrays: Arrays, inputs: Float64Array) -> Float64Array:
    from scipy.spatial.distance import cdist

    squared_distances = cdist(flatten_samples(inputs), arrays["vectors"], "sqeuclidean")
    kernel = np.exp(-gamma * (squared_distances / inputs[0].size))
    return kernel @ arrays["weights"] + arrays["bias"]


KIND = SearchedKind(fit=fit, restore=restore, search_space=SEARCH_SPACE, seed_index=2)
