import os
from dataclasses import replace

import safetensors.numpy
from numpy.testing import assert_allclose

from helpers import build_lstm_task, wait_until
from lithoflow.ml.nn.trainer import WorkerContext, get_best_weights, iterate_epochs
from lithoflow.runtime.compute import train


def test_two_workers_match_one_worker_after_a_crash(
    cluster, stage_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(train, "_CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(train, "_MAX_CHECKPOINT_TIME_FRACTION", 1e9)
    task = build_lstm_task(epochs=4)
    crash_marker = tmp_path / "crashed"
    checkpoint_file = stage_directory / "state.safetensors"

    def count_saved_epochs():
        return int(safetensors.numpy.load(checkpoint_file.read())["epochs"])

    def iterate_batches_and_crash_once(epoch, worker):
        if epoch == 2 and worker.rank == 1 and not crash_marker.exists():
            crash_marker.touch()
            wait_until(lambda: count_saved_epochs() == 2)
            os._exit(1)
        return task.iterate_batches(epoch, worker)

    reported_epochs = []
    weights = train.train_network(
        replace(task, iterate_batches=iterate_batches_and_crash_once),
        stage_directory,
        lambda epoch, error: reported_epochs.append(epoch),
        workers=2,
    )

    assert crash_marker.exists()
    assert reported_epochs == [1, 2, 3, 4], "only rank 0 reports, and no epoch is repeated"
    *_, last_epoch = iterate_epochs(task, WorkerContext())
    for name, expected in get_best_weights(last_epoch.state).items():
        assert_allclose(weights[name], expected, atol=1e-4)
