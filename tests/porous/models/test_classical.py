"""KNN, random forest and SVR, whose predictions do not use scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from lithoflow.errors import InputError
from lithoflow.porous.models.base import flatten_samples
from lithoflow.porous.models.registry import SEARCHED_KINDS
from lithoflow.porous.models.regressor import RegressionData, Regressor

RNG = np.random.default_rng(0)
TRAIN_INPUTS = RNG.normal(size=(80, 5, 2))
TEST_INPUTS = RNG.normal(size=(30, 5, 2))
TRAIN_TARGETS = TRAIN_INPUTS.mean(axis=(1, 2)) + np.sin(TRAIN_INPUTS[:, 0, 0])
FOREST_SETTINGS = {"trees": 20, "min_leaf": 2, "feature_share": 0.4}


@pytest.mark.parametrize(
    ("kind_name", "settings", "reference"),
    [
        ("knn", {"neighbours": 4, "weights": "uniform"}, KNeighborsRegressor(4)),
        (
            "knn",
            {"neighbours": 9, "weights": "distance"},
            KNeighborsRegressor(9, weights="distance"),
        ),
        ("svr", {"c": 3, "gamma": 0.5, "epsilon": 0.1}, SVR(C=3, gamma=0.05, epsilon=0.1)),
        (
            "forest",
            FOREST_SETTINGS,
            RandomForestRegressor(20, min_samples_leaf=2, max_features=0.4, random_state=7),
        ),
    ],
)
def test_restored_model_matches_scikit_learn(kind_name, settings, reference):
    kind = SEARCHED_KINDS[kind_name]
    predict = kind.restore(settings, kind.fit(settings, TRAIN_INPUTS, TRAIN_TARGETS, 7))

    reference.fit(flatten_samples(TRAIN_INPUTS), TRAIN_TARGETS)
    expected = reference.predict(flatten_samples(TEST_INPUTS))
    assert_allclose(predict(TEST_INPUTS), expected, atol=1e-9)
    assert_allclose(predict(TEST_INPUTS[:1]), predict(TEST_INPUTS)[:1], atol=1e-12)


def test_forest_accepts_leaves_that_are_their_own_children():
    stump = {
        "roots": [0],
        "children": [[1, 1, 2], [2, 1, 2]],
        "feature": [0, 0, 0],
        "depth": 1,
        "threshold": [0.5, -2, -2],
        "value": [0.0, 3, 7],
    }
    arrays = {key: np.array(values) for key, values in stump.items()}
    predict = SEARCHED_KINDS["forest"].restore({}, arrays)
    assert predict(np.array([[[0.0]], [[1.0]]])).tolist() == [3, 7]


def test_corrupt_forest_is_rejected_on_loading():
    settings = {"kind": "forest", "channels": [0, 1], **FOREST_SETTINGS}
    data = RegressionData(TRAIN_INPUTS, TRAIN_TARGETS, np.arange(len(TRAIN_TARGETS)))
    arrays = Regressor.fit(settings, data, seed=0).to_arrays()
    arrays["roots"] = arrays["roots"] + len(arrays["value"])
    with pytest.raises(InputError, match="tree"):
        Regressor.from_arrays(settings, arrays)
