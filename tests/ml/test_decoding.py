from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.ml.decoding import (
    decode_min_length_segments,
    decode_viterbi,
    estimate_log_transitions,
)


@given(st.integers(0, 999), st.integers(1, 5))
def test_viterbi_matches_exhaustive_search(seed, step_count):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([2, 2, 2], step_count)
    log_transitions = estimate_log_transitions([rng.integers(-1, 3, 7)], 3)

    def score_path(path):
        emissions = np.log(probabilities[range(step_count), path]).sum()
        return emissions + sum(log_transitions[pair] for pair in pairwise(path))

    best_score = max(map(score_path, product(range(3), repeat=step_count)))
    (path,) = decode_viterbi(probabilities[None], log_transitions)
    assert score_path(path) == pytest.approx(best_score, abs=1e-4)


def test_class_recurs_only_if_it_recurs_in_labels():
    labels = np.repeat([0, 1, 0, 2], [6, 3, 5, 6])
    probabilities = np.eye(3)[labels][None]
    (path,) = decode_viterbi(probabilities, estimate_log_transitions([labels], 3))
    assert path.tolist() == labels.tolist()
    (monotonic_path,) = decode_viterbi(
        probabilities, estimate_log_transitions([np.sort(labels)], 3)
    )
    assert np.diff(monotonic_path).min() == 0


def test_classes_labelled_in_separate_sequences_may_be_adjacent():
    labels = np.array([[0, 0, -1, -1], [-1, -1, 1, 1]])
    probabilities = np.eye(2)[[0, 0, 1, 1]][None]
    paths = decode_viterbi(probabilities, estimate_log_transitions([labels], 2))
    assert paths.tolist() == [[0, 0, 1, 1]]


@given(st.integers(0, 999), st.integers(1, 6), st.floats(0, 3))
def test_min_length_decoding_matches_exhaustive_search(seed, step_count, min_length):
    rng = np.random.default_rng(seed)
    scores = rng.random((step_count, 3), "f4")
    edges = np.r_[0, rng.uniform(0.2, 1.5, step_count).cumsum()]
    change_scores = np.where(rng.random((3, 3)) < 0.3, -np.inf, -0.1).astype("f4")

    def score_path(path):
        starts = np.flatnonzero(np.diff(path, prepend=-1))
        if len(starts) > 1 and np.diff(edges[[*starts, -1]]).min() < min_length:
            return -np.inf
        changes = sum(change_scores[a, b] for a, b in pairwise(path) if a != b)
        return scores[range(step_count), path].sum() + changes

    best_score = max(map(score_path, product(range(3), repeat=step_count)))
    path = decode_min_length_segments(scores, edges, change_scores, min_length)
    assert score_path(path) == pytest.approx(best_score, abs=1e-4)
