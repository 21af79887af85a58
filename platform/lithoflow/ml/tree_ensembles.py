"""Random forests and gradient-boosted trees, stored as arrays of their nodes.

scikit-learn only fits them. Storing arrays needs no pickle, and ties a model to no scikit-learn
release.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import softmax

from lithoflow.array_types import Float32Array
from lithoflow.errors import InputError
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import ClassIndices
from lithoflow.threads import KernelThreadPool

_ROWS_PER_BLOCK = 256  # Each tree is applied to a block of rows while it is in the CPU cache.
_CORRUPT_MESSAGE = "The model's trees are corrupt. Use another version, or train it again."


class _TreeEnsemble:
    """Node arrays, validated once so that the kernel needs no bounds checks."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        leaf_values = arrays["value"].reshape(len(arrays["value"]), -1)
        # numba has no float16.
        self._leaf_values = leaf_values.astype(np.promote_types(leaf_values.dtype, np.float32))
        self._nodes = [arrays[name] for name in ("roots", "children", "feature", "threshold")]

        roots, children, features, thresholds = self._nodes
        node_count = len(leaf_values)
        is_valid = (
            children.shape == (2, node_count)
            and features.shape == thresholds.shape == (node_count,)
            and 0 <= roots.min() <= roots.max() < node_count
            and children.max() < node_count
            and features.min() >= 0
        )
        if not is_valid:
            raise InputError(_CORRUPT_MESSAGE)
        self._max_feature_index = int(features.max())

    def _sum_trees(self, x: Float32Array, output_count: int) -> NDArray[Any]:
        if self._max_feature_index >= x.shape[1]:
            raise InputError(_CORRUPT_MESSAGE)

        def sum_rows(start: int, stop: int) -> NDArray[Any]:
            return _sum_leaf_values(x[start:stop], output_count, self._leaf_values, *self._nodes)

        with KernelThreadPool() as pool:
            return np.vstack(pool.map_ranges(sum_rows, len(x)))


class Forest(_TreeEnsemble):
    """A forest from ``export_forest`` or ``fit_extra_trees``."""

    def predict(self, x: Float32Array) -> NDArray[Any]:
        """Return the mean leaf value, with one column for each class or one for a regressor."""
        return self._sum_trees(x, 1) / len(self._arrays["roots"])

    def predict_probabilities(self, x: Float32Array, class_count: int) -> Float32Array:
        """Return probabilities with shape (row_count, class_count)."""
        return expand_class_columns(self.predict(x), self._arrays["classes"], class_count)


class GradientBoosting(_TreeEnsemble):
    """A classifier from ``fit_gradient_boosting``."""

    def predict_probabilities(self, x: Float32Array, class_count: int) -> Float32Array:
        """Return probabilities with shape (row_count, class_count)."""
        baseline = self._arrays["baseline"]
        trained_classes = self._arrays["classes"]
        logits = baseline + self._sum_trees(x, len(baseline))
        if logits.shape[1] < len(trained_classes):  # A binary classifier has one logit.
            logits = np.hstack([0 * logits, logits])
        probabilities = softmax(logits[:, : len(trained_classes)], axis=1)
        return expand_class_columns(probabilities, trained_classes, class_count)


def fit_gradient_boosting(x: Float32Array, y: ClassIndices, seed: int) -> Arrays:
    """Fit a histogram gradient-boosting classifier, and return its arrays."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        max_iter=120,
        learning_rate=0.06,
        max_leaf_nodes=8,
        min_samples_leaf=8,
        max_features=0.2,
        l2_regularization=1,
        early_stopping=False,
        random_state=seed,
    ).fit(x, y)
    trees = [tree.nodes for stage in model._predictors for tree in stage]
    nodes = np.concatenate(trees)
    children = np.where(nodes["is_leaf"], -1, np.array([nodes["left"], nodes["right"]], int))
    node_counts = [len(tree) for tree in trees]
    structure = _join_trees(node_counts, children, nodes["feature_idx"], nodes["num_threshold"])
    return structure | {
        "value": nodes["value"][:, None].astype(np.float32),
        "baseline": model._baseline_prediction[0],
        "classes": model.classes_,
    }


def fit_extra_trees(x: Float32Array, y: ClassIndices, seed: int, tree_count: int) -> Arrays:
    """Fit an extremely randomised trees classifier, and return its arrays."""
    from sklearn.ensemble import ExtraTreesClassifier

    model = ExtraTreesClassifier(
        tree_count, min_samples_leaf=2, max_features=0.3, max_leaf_nodes=500, random_state=seed
    ).fit(x, y)
    return export_forest(model, np.float16) | {"classes": model.classes_}


def export_forest(forest: Any, value_dtype: type[np.floating[Any]]) -> Arrays:
    """Return the node arrays of a fitted scikit-learn forest."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    structure = _join_trees(
        [tree.node_count for tree in trees],
        np.hstack([(tree.children_left, tree.children_right) for tree in trees]),
        np.hstack([tree.feature for tree in trees]),
        np.hstack([tree.threshold for tree in trees]),
    )
    leaf_values = np.vstack([tree.value[:, 0] for tree in trees]).astype(value_dtype)
    return structure | {"value": leaf_values}


def expand_class_columns(
    probabilities: NDArray[Any], trained_classes: NDArray[Any], class_count: int
) -> Float32Array:
    """Insert a column of zeros for each class that the training data lacked."""
    expanded = np.zeros((len(probabilities), class_count), np.float32)
    expanded[:, trained_classes] = probabilities
    return expanded


def _join_trees(
    node_counts: list[int], children: NDArray[Any], features: NDArray[Any], thresholds: NDArray[Any]
) -> Arrays:
    """Number the nodes of all trees consecutively. A leaf's children are -1."""
    roots = np.cumsum([0, *node_counts[:-1]])
    global_children = np.where(children < 0, -1, children + roots.repeat(node_counts))
    return {
        "roots": roots,
        "children": global_children.astype(np.int32),
        "feature": features.clip(0).astype(np.int32),
        "threshold": thresholds,
    }


@njit(cache=True, nogil=True)
def _sum_leaf_values(
    x: Float32Array,
    output_count: int,
    leaf_values: NDArray[Any],
    roots: NDArray[Any],
    children: NDArray[Any],
    features: NDArray[Any],
    thresholds: NDArray[Any],
) -> NDArray[Any]:
    """Sum the leaf values of each row. Tree ``t`` adds to the output ``t % output_count``."""
    width = leaf_values.shape[1]
    sums = np.zeros((len(x), output_count, width), leaf_values.dtype)
    for start in range(0, len(x), _ROWS_PER_BLOCK):
        for tree in range(len(roots)):
            output = tree % output_count
            for row in range(start, min(start + _ROWS_PER_BLOCK, len(x))):
                node = roots[tree]
                # Children follow their parent, so this also ends on a corrupt, cyclic tree.
                while min(children[0, node], children[1, node]) > node:
                    node = children[1 if x[row, features[node]] > thresholds[node] else 0, node]
                for column in range(width):
                    sums[row, output, column] += leaf_values[node, column]
    return sums.reshape(len(x), output_count * width)
