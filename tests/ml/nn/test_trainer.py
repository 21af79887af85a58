from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import LSTM, build_lstm_task
from lithoflow.errors import NotConvergedError
from lithoflow.ml.nn.trainer import (
    WorkerContext,
    get_best_weights,
    iterate_array_batches,
    iterate_epochs,
)
from lithoflow.porous.models.networks import lstm


def test_training_converges_and_keeps_best_epoch():
    epochs = list(iterate_epochs(build_lstm_task(epochs=40), WorkerContext()))
    best_error = min(epoch.validation_error for epoch in epochs)
    assert best_error < 0.3 * epochs[0].validation_error
    assert float(epochs[-1].state["best_error"]) == pytest.approx(best_error)


def test_prediction_is_independent_of_batch():
    weights = get_best_weights(next(iterate_epochs(build_lstm_task(), WorkerContext())).state)
    predict = lstm.restore(LSTM, weights)
    x = np.random.default_rng(1).normal(size=(300, 6, 1))
    assert_allclose(predict(x[-1:]), predict(x)[-1:], rtol=1e-12)


def test_resumed_training_equals_uninterrupted_training():
    task = build_lstm_task(epochs=5)
    *_, second_epoch = islice(iterate_epochs(task, WorkerContext()), 2)
    *_, resumed = iterate_epochs(task, WorkerContext(), second_epoch.state)
    *_, uninterrupted = iterate_epochs(task, WorkerContext())
    assert all(resumed.state[name].equal(tensor) for name, tensor in uninterrupted.state.items())


def test_uneven_shards_contain_each_sample_once():
    indices = np.arange(9)
    shards = [
        list(iterate_array_batches(indices, indices, 4, 0, 0, WorkerContext(rank, 3)))
        for rank in range(3)
    ]
    assert [len(shard) for shard in shards] == [3, 3, 3]
    weighted_indices = [
        int(index)
        for shard in shards
        for batch in shard
        for index in batch.inputs[batch.weights > 0]
    ]
    assert sorted(weighted_indices) == list(indices)


def test_fine_tuning_starts_from_initial_weights():
    *_, last_epoch = iterate_epochs(build_lstm_task(epochs=20), WorkerContext())
    frozen_task = replace(
        build_lstm_task(rate=0), initial_weights=get_best_weights(last_epoch.state)
    )
    error = next(iterate_epochs(frozen_task, WorkerContext())).validation_error
    assert error == pytest.approx(float(last_epoch.state["best_error"]))


def test_step_schedule_changes_rate_at_published_epochs():
    rates = map(
        build_lstm_task(rate=1, schedule="steps").get_learning_rate,
        [49, 50, 149, 150, 250, 350, 499],
    )
    assert list(rates) == [1, 0.1, 0.1, 0.05, 0.025, 0.01, 0.01]


def test_divergence_raises_not_converged():
    with pytest.raises(NotConvergedError, match="diverged"):
        list(iterate_epochs(build_lstm_task(rate=1e30), WorkerContext()))
