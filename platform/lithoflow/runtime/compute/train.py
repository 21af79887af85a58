"""Ray Train: the training loop on one or more workers, with checkpoints.

The checkpoint is a single file that is replaced atomically. Ray Train's own checkpoints are not
used, because a kill or a full disk can truncate their index.
"""

import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ray.train
import safetensors.torch
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.nn.trainer import (
    TrainingState,
    TrainingTask,
    WorkerContext,
    get_best_weights,
    iterate_epochs,
)
from lithoflow.runtime.compute import ray_patches
from lithoflow.runtime.compute.messaging import SendMessage, forward_errors, open_message_channel
from lithoflow.runtime.compute.resources import EMBEDDED_DIRECTORY_VARIABLE, is_embedded_ray
from lithoflow.runtime.compute.session import preserve_signal_handler
from lithoflow.runtime.storage.path import StoragePath
from lithoflow.runtime.storage.staging import StagedInput, download_inputs

FORMAT_VERSION = 2

_CHECKPOINT_FILE = "state.safetensors"
_CHECKPOINT_INTERVAL_S = 10
# For a network of gigabytes, the interval grows so that saving takes at most this fraction of it.
_MAX_CHECKPOINT_TIME_FRACTION = 0.05
_MAX_RESTARTS = 5


class _WorkerConfig(NamedTuple):
    """The arguments of a training worker. ``task_ref`` is the object reference of the task."""

    task_ref: Any
    staged_inputs: list[StagedInput]
    checkpoint_file: StoragePath
    checkpoint_interval_s: float
    max_checkpoint_time_fraction: float
    thread_count: int
    send_message: SendMessage


def train_network(
    task: TrainingTask,
    directory: StoragePath,
    on_epoch: Callable[[int, float], None],
    *,
    workers: int = 1,
    cpus_per_worker: int = 1,
    gpus_per_worker: int = 0,
    staged_inputs: Sequence[StagedInput] = (),
) -> Arrays:
    """Train a network, resuming from its checkpoint if one exists or if a worker dies.

    Args:
        task: What to train.
        directory: The directory of the checkpoint.
        on_epoch: Called in the driver with each epoch's number and validation error.
        workers: The number of data-parallel workers.
        cpus_per_worker: The CPUs that each worker reserves, and its number of torch threads.
        gpus_per_worker: The GPUs that each worker reserves.
        staged_inputs: Downloaded on the node of each worker.

    Returns:
        The weights with the lowest validation error.
    """
    checkpoint_file = directory / _CHECKPOINT_FILE
    state = _load_checkpoint(checkpoint_file)
    if state and state["epochs"] == task.epochs:
        return get_best_weights(state)

    if is_embedded_ray():
        trainer_class = ray_patches.create_embedded_trainer_class()
        temp_directory = os.environ[EMBEDDED_DIRECTORY_VARIABLE]
        torch_config = ray_patches.create_file_rendezvous_config(temp_directory)
    else:
        trainer_class = TorchTrainer
        torch_config = TorchConfig()

    with (
        open_message_channel(lambda message: on_epoch(*message)) as send_message,
        preserve_signal_handler(signal.SIGINT),
    ):
        worker_config = _WorkerConfig(
            task_ref=ray.put(task),
            staged_inputs=list(staged_inputs),
            checkpoint_file=checkpoint_file,
            checkpoint_interval_s=_CHECKPOINT_INTERVAL_S,
            max_checkpoint_time_fraction=_MAX_CHECKPOINT_TIME_FRACTION,
            thread_count=cpus_per_worker,
            send_message=send_message,
        )
        trainer = trainer_class(
            _run_worker,
            train_loop_config=worker_config._asdict(),
            torch_config=torch_config,
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers,
                use_gpu=gpus_per_worker > 0,
                resources_per_worker={"CPU": cpus_per_worker, "GPU": gpus_per_worker},
            ),
            run_config=ray.train.RunConfig(
                name="ray",
                storage_path=directory.path,
                storage_filesystem=directory.filesystem,
                failure_config=ray.train.FailureConfig(max_failures=_MAX_RESTARTS),
            ),
        )
        try:
            trainer.fit()
        except SystemExit:  # On Ctrl-C, Ray Train exits with the status of a success.
            raise KeyboardInterrupt from None
    return get_best_weights(_load_checkpoint(checkpoint_file) or {})


def _run_worker(train_loop_config: dict[str, Any]) -> None:
    """Train in one worker. Only rank 0 reports epochs and writes the checkpoint."""
    config = _WorkerConfig(**train_loop_config)
    torch.set_num_threads(config.thread_count)
    context = ray.train.get_context()
    worker = WorkerContext(context.get_world_rank(), context.get_world_size(), str(get_device()))

    with forward_errors(config.send_message):
        download_inputs(config.staged_inputs)
        task = ray.get(config.task_ref)
        next_checkpoint_time = 0.0
        for epoch in iterate_epochs(task, worker, _load_checkpoint(config.checkpoint_file)):
            if worker.rank != 0:
                continue
            config.send_message((epoch.number, epoch.validation_error))
            if epoch.number == task.epochs or time.monotonic() > next_checkpoint_time:
                start_time = time.monotonic()
                _save_checkpoint(config.checkpoint_file, epoch.state)
                duration_s = time.monotonic() - start_time
                next_checkpoint_time = start_time + max(
                    config.checkpoint_interval_s, duration_s / config.max_checkpoint_time_fraction
                )


def _save_checkpoint(file: StoragePath, state: TrainingState) -> None:
    file.write(safetensors.torch.save(state, {"format_version": str(FORMAT_VERSION)}))


def _load_checkpoint(file: StoragePath) -> TrainingState | None:
    return safetensors.torch.load(file.read()) if file.exists() else None
