"""Training of networks that assign a class to each step of a sequence."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.ml.nn.trainer import LossFunction, TrainingTask, iterate_sampled_batches

LabelledSequence = tuple[Float32Array, ClassIndices]
"""Inputs with shape (steps, channels), and the class of each step."""

_MONITORED_SEQUENCE_COUNT = 8
_LENGTH_MULTIPLE = 8  # Lets a network pool a padded sequence three times.


def pad_sequences(sequences: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack sequences of different lengths.

    Labels are padded with ``UNLABELLED``. Inputs are padded with zeros, and get a last channel
    that is 1 for a real step and 0 for padding.
    """
    length = ceil_div(max(map(len, sequences)), _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
    if sequences[0].ndim == 1:
        padded_labels = np.full((len(sequences), length), UNLABELLED)
        for row, labels in zip(padded_labels, sequences, strict=True):
            row[: len(labels)] = labels
        return padded_labels

    padded_inputs = np.zeros((len(sequences), length, sequences[0].shape[1] + 1), np.float32)
    for row, inputs in zip(padded_inputs, sequences, strict=True):
        row[: len(inputs), :-1] = inputs
        row[: len(inputs), -1] = 1
    return padded_inputs


def sample_sequence(
    sequences: Sequence[LabelledSequence], seed: int, sample_index: int
) -> LabelledSequence:
    """Return one element of an endless sequence that reshuffles ``sequences`` for every pass."""
    pass_index, position = divmod(sample_index, len(sequences))
    order = np.random.default_rng([seed, pass_index]).permutation(len(sequences))
    return sequences[order[position]]


def build_sequence_task(
    build_network: Callable[[], nn.Module],
    sample: Callable[[int], LabelledSequence],
    loss: LossFunction,
    batch_size: int,
    steps_per_epoch: int,
    member_count: int = 1,
    **task_fields: Any,
) -> TrainingTask:
    """Define training on sampled sequences, without a validation split.

    The reported error is the loss on the first training sequences, and the last weights are kept.
    ``task_fields`` are the remaining fields of ``TrainingTask``.
    """
    inputs, labels = zip(*map(sample, range(_MONITORED_SEQUENCE_COUNT)), strict=True)
    validate = partial(_compute_mean_loss, loss, pad_sequences(inputs), pad_sequences(labels))
    iterate_batches = partial(
        iterate_sampled_batches,
        sample,
        batch_size,
        steps_per_epoch,
        member_count=member_count,
        stack=pad_sequences,
    )
    return TrainingTask(
        build_network, iterate_batches, loss, validate=validate, keep_last=True, **task_fields
    )


def reverse_padded_sequences(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse a (sequences, steps, channels) tensor within each length. Padding stays last."""
    steps = torch.arange(x.shape[1], device=x.device)
    source_steps = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x.gather(1, source_steps[..., None].expand_as(x))


def compute_cross_entropy(scores: Tensor, labels: Tensor, mean_length: float) -> Tensor:
    """Return each sequence's loss over ``mean_length``, so that all labelled steps weigh alike."""
    step_losses = nn.functional.cross_entropy(
        scores.flatten(0, 1), labels.flatten(), ignore_index=UNLABELLED, reduction="none"
    )
    return step_losses.view_as(labels).sum(1) / mean_length


def _compute_mean_loss(
    loss: LossFunction, inputs: NDArray[Any], labels: NDArray[Any], network: nn.Module
) -> float:
    device = next(network.parameters()).device
    outputs = network(torch.tensor(inputs, device=device))
    return float(loss(outputs, torch.tensor(labels, device=device)).mean())
