import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from lithoflow.errors import InputError
from lithoflow.ml.tree_ensembles import Forest, export_forest

X = np.random.default_rng(0).random((60, 3), np.float32)
REGRESSOR = RandomForestRegressor(5, random_state=0).fit(X, X.sum(axis=1))


def test_forest_matches_scikit_learn():
    forest = Forest(export_forest(REGRESSOR, np.float64))
    np.testing.assert_allclose(forest.predict(X)[:, 0], REGRESSOR.predict(X))


@pytest.mark.parametrize("name", ["roots", "children"])
def test_node_index_out_of_range_is_rejected_on_loading(name):
    arrays = export_forest(REGRESSOR, np.float64)
    arrays[name].flat[0] = 10**6
    with pytest.raises(InputError, match="corrupt"):
        Forest(arrays)


def test_input_with_too_few_features_is_rejected():
    with pytest.raises(InputError, match="corrupt"):
        Forest(export_forest(REGRESSOR, np.float64)).predict(X[:, :2])
