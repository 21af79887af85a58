"""Viterbi decoding of class sequences, in an order that the training labels allow."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.ml.evaluation.classification import compute_confusion_matrix

ClassIndices = NDArray[np.int8]

UNLABELLED = -1
_MIN_PROBABILITY = 1e-4  # Keeps one confident mistake from outweighing a whole sequence.
_LENGTH_TOLERANCE = 1e-6


def build_class_index(classes: Sequence[int]) -> ClassIndices:
    """Return a lookup table from class value to index in ``classes``. It maps -1 to itself.

    >>> build_class_index([5, 2])[[2, 5, -1]].tolist()
    [1, 0, -1]
    """
    table = np.full(max(classes) + 2, UNLABELLED, np.int8)
    table[list(classes)] = range(len(classes))
    return table


def estimate_log_transitions(labels: Iterable[NDArray[Any]], class_count: int) -> Float32Array:
    """Estimate the log-probability of each transition along the last axis of the labels.

    A transition that the labels contain is allowed, also across an unlabelled gap. A class may
    therefore recur, as the rock around a channel or below salt does. Other transitions are
    forbidden, except between classes whose order the labels do not determine.

    >>> np.isfinite(estimate_log_transitions([np.array([0, 1, -1, 2])], 3)).astype(int)
    array([[1, 1, 0],
           [0, 1, 1],
           [0, 0, 1]])
    """
    counts = np.eye(class_count)
    for sequences in map(np.atleast_2d, labels):
        sequence_indices, steps = np.nonzero(sequences != UNLABELLED)
        classes = sequences[sequence_indices, steps]
        is_same_sequence = np.diff(sequence_indices) == 0
        counts += compute_confusion_matrix(
            classes[:-1][is_same_sequence], classes[1:][is_same_sequence], class_count
        )

    is_reachable = np.isfinite(shortest_path(counts))
    counts += ~is_reachable & ~is_reachable.T
    with np.errstate(divide="ignore"):
        return np.log(counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)


def decode_viterbi(probabilities: Float32Array, log_transitions: Float32Array) -> ClassIndices:
    """Return the most likely classes for probabilities of shape (sequences, steps, classes)."""
    scores = np.log(np.maximum(probabilities, _MIN_PROBABILITY), dtype=np.float32)
    # Every step is scored as a self-transition, and a change of class corrects for that.
    self_transitions = log_transitions.diagonal()
    scores[:, 1:] += self_transitions
    return _decode_sequences(scores, log_transitions - self_transitions)


@njit(cache=True, nogil=True)
def decode_min_length_segments(
    scores: Float32Array, edges: Float64Array, change_scores: Float32Array, min_length: float
) -> ClassIndices:
    """Return the classes with the highest total score in which no segment is too short.

    >>> scores = np.eye(2, dtype="f4")[[0, 0, 1, 0, 0, 1, 1]]
    >>> decode_min_length_segments(scores, np.arange(8.0), np.zeros((2, 2), "f4"), 2.0).tolist()
    [0, 0, 0, 0, 0, 1, 1]

    Args:
        scores: The score of each class at each step, with shape (steps, classes).
        edges: Step ``i`` extends from ``edges[i]`` to ``edges[i + 1]``.
        change_scores: The score of a change from class ``a`` to class ``b``, at ``[a, b]``.
        min_length: In the unit of ``edges``. A shorter sequence gets a single class.
    """
    return _decode_segments(scores, edges, _list_changes(change_scores), change_scores, min_length)


@njit(cache=True, nogil=True)
def _decode_sequences(scores: Float32Array, change_scores: Float32Array) -> ClassIndices:
    paths = np.empty(scores.shape[:2], np.int8)
    edges = np.arange(scores.shape[1] + 1.0)
    changes = _list_changes(change_scores)
    for index in range(len(scores)):
        paths[index] = _decode_segments(scores[index], edges, changes, change_scores, 0.0)
    return paths


@njit(cache=True, nogil=True)
def _list_changes(change_scores: Float32Array) -> tuple[NDArray[np.intp], ...]:
    """Return the source and the target class of each allowed change."""
    return np.nonzero(np.isfinite(change_scores) & (np.eye(len(change_scores)) == 0))


@njit(cache=True, nogil=True)
def _decode_segments(
    scores: Float32Array,
    edges: Float64Array,
    changes: tuple[NDArray[np.intp], ...],
    change_scores: Float32Array,
    min_length: float,
) -> ClassIndices:
    step_count, class_count = scores.shape
    sources, targets = changes
    shape = (step_count + 1, class_count)
    cumulative = np.zeros(shape)
    # By edge and class: the best path that enters the class there, and its previous class.
    entry_scores = np.zeros(shape)
    previous_classes = np.zeros(shape, np.int8)
    # By edge and class: where the best segment that ends there starts.
    segment_starts = np.zeros(shape, np.int32)
    best_offsets = np.full(class_count, -np.inf)
    exit_scores = np.empty(class_count)

    start = 0
    for end in range(1, step_count + 1):
        for k in range(class_count):
            cumulative[end, k] = cumulative[end - 1, k] + scores[end - 1, k]
            segment_starts[end, k] = segment_starts[end - 1, k]
        while start < end and (
            edges[end] - edges[start] > min_length - _LENGTH_TOLERANCE
            or (end == step_count and start == 0)
        ):
            for k in range(class_count):
                offset = entry_scores[start, k] - cumulative[start, k]
                if offset > best_offsets[k]:
                    best_offsets[k] = offset
                    segment_starts[end, k] = start
            start += 1
        for k in range(class_count):
            entry_scores[end, k] = -np.inf
            exit_scores[k] = best_offsets[k] + cumulative[end, k]
        for change in range(len(sources)):
            source = sources[change]
            target = targets[change]
            score = exit_scores[source] + change_scores[source, target]
            if score > entry_scores[end, target]:
                entry_scores[end, target] = score
                previous_classes[end, target] = source

    path = np.empty(step_count, np.int8)
    end = step_count
    segment_class = np.argmax(exit_scores)
    while end > 0:
        start = segment_starts[end, segment_class]
        path[start:end] = segment_class
        segment_class = previous_classes[start, segment_class]
        end = start
    return path
