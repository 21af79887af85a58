"""Two real worker processes against one, for networks whose batches have structure."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed, nn

from lithoflow.ml.nn.batch_norm import DistributedBatchNorm2d
from lithoflow.ml.nn.trainer import (
    TrainingTask,
    WorkerContext,
    get_best_weights,
    iterate_epochs,
    iterate_sampled_batches,
)
from lithoflow.strata.models.tagger_network import Ensemble

CASES = {
    "batch norm": {"batch_size": 8, "member_count": 2, "use_batch_norm": True},
    "uneven shards": {"batch_size": 6, "member_count": 2},
    "fewer samples than workers": {"batch_size": 1, "member_count": 1},
}


def sample_pair(index):
    x = np.random.default_rng(index).normal(index % 3, 1, (2, 4, 4)).astype("f4")
    return x, x[:1] ** 2


def build_task(batch_size, member_count, use_batch_norm=False):
    def build_member():
        normalisation = DistributedBatchNorm2d(3) if use_batch_norm else nn.Identity()
        return nn.Sequential(nn.Conv2d(2, 3, 1), normalisation, nn.Conv2d(3, 1, 1))

    return TrainingTask(
        build_network=lambda: Ensemble(build_member() for _ in range(member_count)),
        iterate_batches=partial(
            iterate_sampled_batches, sample_pair, batch_size, 3, member_count=member_count
        ),
        loss=lambda predicted, true: (predicted - true).square().flatten(1).mean(1),
        get_learning_rate=lambda epoch: 0.01,
        validate=lambda network: 0.0,
        epochs=2,
        seed=0,
        build_optimiser=partial(torch.optim.Adam, eps=1e-3),
        keep_last=True,
    )


def train_weights(case, worker):
    *_, last_epoch = iterate_epochs(build_task(**case), worker)
    return get_best_weights(last_epoch.state)


def run_worker(rank, directory):
    rendezvous_uri = (directory / "rendezvous").as_uri()
    distributed.init_process_group("gloo", rendezvous_uri, rank=rank, world_size=2)
    for name, case in CASES.items():
        np.savez(directory / f"{name} {rank}", **train_weights(case, WorkerContext(rank, 2)))


def test_two_workers_give_same_weights_as_one(tmp_path):
    command = [sys.executable, __file__, tmp_path]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    workers = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    assert [worker.wait(120) for worker in workers] == [0, 0]
    for name, case in CASES.items():
        expected_weights = train_weights(case, WorkerContext())
        for rank in range(2):
            weights = np.load(tmp_path / f"{name} {rank}.npz")
            for key, expected in expected_weights.items():
                np.testing.assert_allclose(
                    weights[key], expected, atol=1e-5, err_msg=f"{name} {key}"
                )


@pytest.mark.parametrize("world_size", [1, 2, 3, 7])
def test_uneven_shards_weight_each_sample_once(world_size):
    def sample_index(index):
        return np.array(index), np.array(index)

    total_weights = np.zeros(10)
    for rank in range(world_size):
        worker = WorkerContext(rank, world_size)
        indices, _, weights = next(iterate_sampled_batches(sample_index, 10, 1, 0, worker, 2))
        assert (indices[: len(indices) // 2] < 5).all(), "the first half is the first member's"
        np.add.at(total_weights, indices.numpy(), weights.numpy() / world_size)
    np.testing.assert_allclose(total_weights, 0.1, rtol=1e-6)


if __name__ == "__main__":
    run_worker(int(sys.argv[2]), Path(sys.argv[1]))
