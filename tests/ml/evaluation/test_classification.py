import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from lithoflow.ml.evaluation.classification import apply_temperature, compute_auroc, fit_temperature


def test_fitted_temperature_corrects_overconfidence():
    rng = np.random.default_rng(0)
    calibrated = rng.dirichlet([1, 1, 1], 20_000)
    true = rng.multinomial(1, calibrated).argmax(axis=1)
    assert fit_temperature(apply_temperature(calibrated, 0.5), true) == pytest.approx(2, rel=0.05)


@given(st.integers(0, 999))
def test_auroc_of_histograms_matches_scikit_learn(seed):
    scores = np.random.default_rng(seed).integers(0, 6, (2, 30))
    expected = roc_auc_score(np.repeat([0, 1], 30), scores.ravel())
    negatives, positives = (np.bincount(row, minlength=6) for row in scores)
    assert compute_auroc(negatives, positives) == pytest.approx(expected)
