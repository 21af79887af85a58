"""The split, the metrics and the prediction interval on which the scores depend."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score

from lithoflow.errors import InputError
from lithoflow.ml.evaluation.regression import compute_interval_half_width, compute_r2
from lithoflow.ml.selection.splits import SPLIT_NAMES, SplitFractions, split_by_group


@given(st.lists(st.integers(0, 30)), st.integers(0, 99))
def test_split_by_group_keeps_groups_together_and_fills_every_split(extra_groups, seed):
    groups = np.array([*range(6), *extra_groups])
    split_names = split_by_group(groups, SplitFractions(), seed)
    assert set(split_names) == set(SPLIT_NAMES)
    assert all(len(set(split_names[groups == group])) == 1 for group in groups)


def test_split_by_group_rejects_too_few_groups():
    with pytest.raises(InputError, match="2 independent groups"):
        split_by_group(np.arange(100) % 2, SplitFractions(), 0)


def test_r2_matches_scikit_learn():
    rng = np.random.default_rng(0)
    targets = rng.normal(size=80)
    predictions = targets + rng.normal(size=len(targets))
    assert compute_r2(targets, predictions) == pytest.approx(r2_score(targets, predictions))


def test_interval_half_width_matches_normal_quantile():
    errors = np.random.default_rng(0).normal(size=20_000)
    assert compute_interval_half_width(errors, 0.9) == pytest.approx(1.645, abs=0.03)


@pytest.mark.parametrize("error_count", [1, 4, 9, 39])
def test_interval_has_nominal_coverage_with_few_errors(error_count):
    trials = np.random.default_rng(error_count).normal(size=(5000, error_count + 1))
    is_covered = [
        abs(errors[0]) <= compute_interval_half_width(errors[1:], 0.9) for errors in trials
    ]
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.015)
