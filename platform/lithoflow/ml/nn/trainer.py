"""The training loop of every network, on one worker or several.

It is written here, and not taken from a framework, because it must run without Ray and because
several workers must give the weights that one worker gives.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lithoflow.arithmetic import ceil_div
from lithoflow.errors import NotConvergedError
from lithoflow.ml.artifact import Arrays, select_prefix
from lithoflow.ml.lazy_array import LazyArray
from lithoflow.ml.nn.devices import (
    run_in_mixed_precision,
    select_device,
    should_use_mixed_precision,
)

TrainingState = dict[str, Tensor]
"""A checkpoint: ``network.*``, ``adam.<parameter>.*``, ``best.*``, ``best_error``, ``epochs``."""

LossFunction = Callable[[Tensor, Tensor], Tensor]
"""Maps outputs and targets to one loss for each sample."""

_MAX_GRADIENT_NORM = 1.0


class Batch(NamedTuple):
    """One worker's shard of a batch. ``weights`` make the workers' mean loss that of the batch."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor


class WorkerContext(NamedTuple):
    """A worker's rank in its process group, and its device."""

    rank: int = 0
    world_size: int = 1
    device: str = "cpu"


@dataclass(frozen=True)
class TrainingTask:
    """The definition of a training run.

    Attributes:
        iterate_batches: Yields a worker's batches, given ``(epoch, worker)``.
        get_learning_rate: Returns the learning rate of an epoch.
        validate: Returns the validation error of the network, which is on the worker's device.
        initial_weights: The weights to fine-tune. Without them, ``seed`` initialises the network.
        keep_last: Whether to return the last weights instead of the best, when there is no
            validation split.
    """

    build_network: Callable[[], nn.Module]
    iterate_batches: Callable[[int, WorkerContext], Iterable[Batch]]
    loss: LossFunction
    get_learning_rate: Callable[[int], float]
    validate: Callable[[nn.Module], float]
    epochs: int
    seed: int
    initial_weights: Arrays | None = None
    build_optimiser: Callable[[Any], torch.optim.Optimizer] = torch.optim.Adam
    keep_last: bool = False


TrainFunction = Callable[[TrainingTask], Arrays]


class EpochResult(NamedTuple):
    """The outcome of an epoch. ``number`` starts at 1."""

    number: int
    validation_error: float
    state: TrainingState


def iterate_epochs(
    task: TrainingTask, worker: WorkerContext, state: TrainingState | None = None
) -> Iterator[EpochResult]:
    """Train a network, and yield after each epoch.

    Args:
        task: What to train.
        worker: This worker. Several workers require an initialised torch process group.
        state: A checkpoint to resume from.

    Raises:
        NotConvergedError: If the validation error is not finite.
    """
    torch.manual_seed(task.seed)
    network = task.build_network().to(worker.device)
    optimiser = task.build_optimiser(network.parameters())
    if state:
        _restore_state(state, network, optimiser)
    else:
        if task.initial_weights:
            network.load_state_dict(as_tensors(task.initial_weights))
        state = {"epochs": torch.tensor(0), "best_error": torch.tensor(math.inf)}

    forward: Any = network
    if worker.world_size > 1:
        forward = nn.parallel.DistributedDataParallel(network)
    if should_use_mixed_precision(network):
        forward = partial(run_in_mixed_precision, forward)

    for epoch in range(int(state["epochs"]), task.epochs):
        optimiser.param_groups[0]["lr"] = task.get_learning_rate(epoch)
        network.train()
        for batch in task.iterate_batches(epoch, worker):
            inputs, targets, weights = (tensor.to(worker.device) for tensor in batch)
            optimiser.zero_grad()
            loss = task.loss(forward(inputs), targets) @ weights
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
            optimiser.step()

        with torch.no_grad():
            error = task.validate(network.eval())
        if not math.isfinite(error):
            raise NotConvergedError(
                f"Training diverged in epoch {epoch + 1}: the validation error is {error}. "
                "Lower the learning rate (rate)."
            )

        state = state | _copy_to_cpu("network", network.state_dict())
        state["epochs"] = torch.tensor(epoch + 1)
        for index, moments in optimiser.state_dict()["state"].items():
            state |= _copy_to_cpu(f"adam.{index}", moments)
        if task.keep_last or error < state["best_error"]:
            state |= _copy_to_cpu("best", network.state_dict())
            state["best_error"] = torch.tensor(error)
        yield EpochResult(epoch + 1, error, state)


def get_best_weights(state: TrainingState) -> Arrays:
    """Return the weights that had the lowest validation error."""
    return {name: tensor.numpy() for name, tensor in select_prefix("best", state).items()}


def train_locally(task: TrainingTask) -> Arrays:
    """Train a network in this process, and return its best weights."""
    for epoch in iterate_epochs(task, WorkerContext(device=select_device())):
        state = epoch.state
    return get_best_weights(state)


def as_tensors(weights: Arrays) -> TrainingState:
    """Copy stored weights into a state dict."""
    return {name: torch.tensor(array) for name, array in weights.items()}


def compute_cosine_rate(initial_rate: float, epochs: int, epoch: int) -> float:
    """Return a learning rate that decays from ``initial_rate`` towards 0 over ``epochs``."""
    return initial_rate * (1 + math.cos(math.pi * epoch / epochs)) / 2


def iterate_array_batches(
    inputs: NDArray[Any] | LazyArray,
    targets: NDArray[Any],
    batch_size: int,
    seed: int,
    epoch: int,
    worker: WorkerContext,
) -> Iterator[Batch]:
    """Shuffle the samples into batches, and yield this worker's shard of each.

    An empty shard gets one sample of weight 0, so that all workers take the same number of steps.
    """
    order = np.random.default_rng([seed, epoch]).permutation(len(inputs))
    for start in range(0, len(order), batch_size):
        batch_indices = order[start : start + batch_size]
        shard = batch_indices[worker.rank :: worker.world_size]
        weight = worker.world_size / len(batch_indices)
        if len(shard) == 0:
            shard = batch_indices[:1]
            weight = 0.0
        yield Batch(
            torch.from_numpy(np.asarray(inputs[shard], np.float32)),
            torch.from_numpy(np.asarray(targets[shard], np.float32)),
            torch.full((len(shard),), weight),
        )


def iterate_sampled_batches(
    sample: Callable[[int], tuple[NDArray[Any], NDArray[Any]]],
    batch_size: int,
    steps_per_epoch: int,
    epoch: int,
    worker: WorkerContext,
    member_count: int = 1,
    stack: Callable[[Any], NDArray[Any]] = np.stack,
) -> Iterator[Batch]:
    """Yield this worker's shard of each batch of an endless sequence of samples.

    Args:
        sample: Returns the input and the target with a given index in the sequence.
        batch_size: Samples in a batch, over all workers.
        steps_per_epoch: Batches in an epoch.
        epoch: The zero-based epoch.
        worker: This worker.
        member_count: Members of an ensemble. Each has an equal part of a batch, sharded separately.
        stack: Combines a list of inputs or targets into one array.
    """
    member_batch_size = ceil_div(batch_size, member_count)
    samples_per_step = member_count * member_batch_size
    offsets = range(worker.rank, member_batch_size, worker.world_size)
    weight = worker.world_size / samples_per_step
    if not offsets:
        offsets = range(1)
        weight = 0.0

    for step in range(epoch * steps_per_epoch, (epoch + 1) * steps_per_epoch):
        starts = range(step * samples_per_step, (step + 1) * samples_per_step, member_batch_size)
        samples = [sample(start + offset) for start in starts for offset in offsets]
        inputs, targets = zip(*samples, strict=True)
        yield Batch(
            torch.from_numpy(stack(inputs)),
            torch.from_numpy(stack(targets)),
            torch.full((len(samples),), weight),
        )


def _restore_state(
    state: TrainingState, network: nn.Module, optimiser: torch.optim.Optimizer
) -> None:
    network.load_state_dict(select_prefix("network", state))
    parameter_count = len(list(network.parameters()))
    moments = {index: select_prefix(f"adam.{index}", state) for index in range(parameter_count)}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def _copy_to_cpu(prefix: str, tensors: TrainingState) -> TrainingState:
    return {
        f"{prefix}.{name}": tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
