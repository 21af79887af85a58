"""The tagger's network and trees."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import ExtraTreesClassifier

from lithoflow.ml.nn.sequence_labelling import pad_sequences
from lithoflow.ml.tree_ensembles import (
    Forest,
    GradientBoosting,
    fit_extra_trees,
    fit_gradient_boosting,
)
from lithoflow.strata.models.tagger_network import TaggingNetwork


def test_network_output_is_independent_of_padding():
    network = TaggingNetwork(feature_count=3, class_count=2, width=8, kernel_size=5, pool_size=8)
    long_sequence = np.random.default_rng(0).random((40, 3))
    short_sequence = long_sequence[:13]

    single_output = network(torch.tensor(pad_sequences([short_sequence])))
    batch_output = network(torch.tensor(pad_sequences([short_sequence, long_sequence])))
    assert torch.allclose(single_output[0, :13], batch_output[0, :13], atol=1e-6)


def test_stored_trees_match_scikit_learn():
    x = np.random.default_rng(0).normal(size=(300, 4)).astype("f4")
    y = np.where(x[:, 0] * x[:, 1] > 0, 2, 0)
    reference = ExtraTreesClassifier(
        150, min_samples_leaf=2, max_features=0.3, max_leaf_nodes=500, random_state=1
    ).fit(x, y)

    probabilities = Forest(fit_extra_trees(x, y, 1, 150)).predict_probabilities(x, 3)
    assert probabilities[:, [0, 2]] == pytest.approx(reference.predict_proba(x), abs=1e-3)

    probabilities = GradientBoosting(fit_gradient_boosting(x, y, 1)).predict_probabilities(x, 3)
    assert (probabilities.argmax(1) == y).mean() > 0.9
