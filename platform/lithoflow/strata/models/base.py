"""The interface of layer classifiers, and the training and inference code of their networks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

from lithoflow.array_types import Float32Array
from lithoflow.ml.artifact import Arrays, select_prefix
from lithoflow.ml.nn.devices import select_device
from lithoflow.ml.nn.inference import map_in_threads
from lithoflow.ml.nn.sequence_labelling import (
    LabelledSequence,
    build_sequence_task,
    compute_cross_entropy,
    pad_sequences,
)
from lithoflow.ml.nn.trainer import TrainingTask, as_tensors
from lithoflow.settings import Settings
from lithoflow.strata.data.cleaning import Rejection
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.processing.logs import HoleKind, HoleLog

type PredictProbabilities = Callable[[Sequence[HoleLog]], list[Float32Array]]
"""Returns an array of shape (step_count, class_count) for each log. It must be picklable."""

_STEPS_PER_BATCH = 20_000


class TrainingData(NamedTuple):
    """The inputs of one fit.

    Attributes:
        hole_kind: The kind of all ``logs``.
        logs: The training holes.
        neighbours: The logged holes that training may use, which exclude the test fold.
        seed: The random seed.
        parent_arrays: The arrays of the classifier to fine-tune, if any.
    """

    hole_kind: HoleKind
    logs: Sequence[HoleLog]
    neighbours: NeighbourIndex
    seed: int
    parent_arrays: Arrays | None = None

    def resolve_scaling(self, scaling: Arrays) -> Arrays:
        """When fine-tuning, replace ``scaling`` by the parent's, which its weights expect."""
        if not self.parent_arrays:
            return scaling
        return {name: self.parent_arrays[name] for name in scaling}


class LayerClassifier(Settings):
    """A model type with its hyperparameters, which gives each step a probability for each class.

    The fields of a subclass are recipe keys, and are stored in ``model.json``.
    """

    kind: str
    """The model type."""

    architecture_keys: ClassVar[tuple[str, ...]] = ()
    """The fields that fine-tuning copies from the parent. Empty if it is not supported."""

    def prepare_training(self, data: TrainingData) -> tuple[Arrays, TrainingTask | None]:
        """Fit everything except the network.

        Returns:
            The fitted arrays, and the task that trains the network, if there is one.
        """
        raise NotImplementedError

    def load(
        self, arrays: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind
    ) -> PredictProbabilities:
        """Do the work that all predictions have in common, and return the prediction function.

        Args:
            arrays: The result of ``prepare_training``, plus the weights under ``network.``.
            neighbours: The logged holes.
            hole_kind: The kind of hole that the classifier was fitted to.
        """
        raise NotImplementedError

    def list_rejections(self, rows: pd.DataFrame) -> list[Rejection]:
        """Return the rows that this classifier excludes from training, by reason."""
        return []


def build_tagging_task(
    data: TrainingData,
    build_network: Callable[[], nn.Module],
    sample: Callable[[int], LabelledSequence],
    batch_size: int,
    steps_per_epoch: int,
    member_count: int = 1,
    **task_fields: Any,
) -> TrainingTask:
    """Define the training of a network, starting from the parent's weights if there are any.

    The arguments after ``data`` are those of ``build_sequence_task``.
    """
    mean_length = float(np.mean([log.is_labelled.sum() for log in data.logs]))
    initial_weights = None
    if data.parent_arrays:
        parent_weights = select_prefix("network", data.parent_arrays)
        initial_weights = _transfer_weights(parent_weights, build_network, data.seed)

    return build_sequence_task(
        build_network,
        sample,
        partial(compute_cross_entropy, mean_length=mean_length),
        batch_size,
        steps_per_epoch,
        member_count,
        seed=data.seed,
        initial_weights=initial_weights,
        **task_fields,
    )


def run_network(
    build_network: Callable[[], nn.Module],
    arrays: Arrays,
    build_inputs: Callable[[HoleLog], Float32Array],
    logs: Sequence[HoleLog],
) -> list[Float32Array]:
    """Return the softmax output for each log, with the weights under ``network.`` in ``arrays``.

    The network is built here, and not on loading, so that each worker uses its own device.
    """
    device = select_device()
    network = build_network()
    network.load_state_dict(as_tensors(select_prefix("network", arrays)))
    network.to(device).eval()

    @torch.inference_mode()
    def predict_batch(indices: list[int]) -> dict[int, Float32Array]:
        inputs = pad_sequences([build_inputs(logs[index]) for index in indices])
        outputs = network(torch.from_numpy(inputs).to(device)).softmax(2).cpu().numpy()
        return {
            index: output[: logs[index].step_count]
            for index, output in zip(indices, outputs, strict=True)
        }

    probabilities: dict[int, Float32Array] = {}
    for batch_probabilities in map_in_threads(predict_batch, _group_by_length(logs)):
        probabilities |= batch_probabilities
    return [probabilities[index] for index in range(len(logs))]


def _group_by_length(logs: Sequence[HoleLog]) -> list[list[int]]:
    """Return batches of log indices with similar lengths, which minimises padding."""
    remaining = sorted(range(len(logs)), key=lambda index: -logs[index].step_count)
    batches = []
    while remaining:
        batch_size = _STEPS_PER_BATCH // logs[remaining[0]].step_count + 1
        batches.append(remaining[:batch_size])
        del remaining[:batch_size]
    return batches


def _transfer_weights(
    parent_weights: Arrays, build_network: Callable[[], nn.Module], seed: int
) -> Arrays:
    """Copy the parent's weights into a new network, whose additional classes come last."""
    torch.manual_seed(seed)
    weights = {name: tensor.numpy() for name, tensor in build_network().state_dict().items()}
    for name, parent_weight in parent_weights.items():
        weights[name][tuple(map(slice, parent_weight.shape))] = parent_weight
    return weights
