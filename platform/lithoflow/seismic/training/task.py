"""The training task of a facies network: its batches, loss, learning rate and validation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.ml.evaluation.classification import compute_confusion_matrix, compute_mean_iou
from lithoflow.ml.nn.trainer import TrainingTask, compute_cosine_rate, iterate_sampled_batches
from lithoflow.seismic.models.compact_unet import UNET_COUNT
from lithoflow.seismic.models.registry import build_network
from lithoflow.seismic.models.sliding_window import LabelledSection
from lithoflow.seismic.training.augmentation import (
    make_deformed_window_sampler,
    make_sliding_window_sampler,
)
from lithoflow.seismic.training.config import NetworkTrainingConfig
from lithoflow.seismic.training.dataset import FaciesDataset

_DICE_SMOOTHING = 1


def build_training_task(
    dataset: FaciesDataset,
    config: NetworkTrainingConfig,
    *,
    dice_weight: float = 0,
    seed: int = 0,
    initial_weights: Arrays | None = None,
) -> TrainingTask:
    """Define a training run whose validation error is 1 minus the mean IoU.

    Args:
        dataset: The sections. Their dead traces must have no labels.
        config: The architecture and the hyperparameters.
        dice_weight: The weight of the Dice loss.
        seed: The seed of the initialisation and of the training windows.
        initial_weights: The weights to fine-tune, with one output for each class of ``dataset``.
    """
    if config.is_published:
        sampler = make_sliding_window_sampler(dataset.train, seed, config.window, config.windows)
        member_count = 1
        get_learning_rate = partial(_get_constant_rate, config.rate)
    else:
        sampler = make_deformed_window_sampler(dataset.train, seed)
        member_count = UNET_COUNT
        get_learning_rate = partial(compute_cosine_rate, config.rate, config.epochs)

    return TrainingTask(
        build_network=partial(build_network, config, len(dataset.classes)),
        iterate_batches=partial(
            iterate_sampled_batches, sampler, config.batch, config.steps, member_count=member_count
        ),
        loss=partial(compute_loss, dice_weight=dice_weight),
        get_learning_rate=get_learning_rate,
        validate=partial(_compute_validation_error, dataset.validation),
        epochs=config.epochs,
        seed=seed,
        initial_weights=initial_weights,
        build_optimiser=partial(torch.optim.AdamW, weight_decay=config.decay, foreach=True),
    )


def compute_loss(logits: Tensor, labels: Tensor, dice_weight: float) -> Tensor:
    """Compute the cross-entropy plus ``dice_weight`` times the Dice loss, ignoring unlabelled.

    Args:
        logits: Network output, with shape (window, trace // trace_stride, sample, class).
        labels: Class indices or -1, with shape (window, trace, sample).
        dice_weight: The weight of the Dice loss.

    Returns:
        The loss of each window.
    """
    trace_stride = labels.shape[1] // logits.shape[1]
    labels = labels[:, ::trace_stride].long()
    log_probabilities = logits.transpose(2, 3).contiguous().float().log_softmax(dim=2)
    sample_losses = functional.nll_loss(
        log_probabilities.flatten(0, 1),
        labels.flatten(0, 1),
        ignore_index=UNLABELLED,
        reduction="none",
    )
    cross_entropy = sample_losses.view(len(labels), -1).mean(dim=1)
    if not dice_weight:
        return cross_entropy

    labels = labels[:, :, None]
    class_indices = torch.arange(log_probabilities.shape[2], device=log_probabilities.device)
    one_hot = (labels == class_indices[:, None]).float()
    probabilities = log_probabilities.exp() * (labels != UNLABELLED)
    intersections = (probabilities * one_hot).sum((1, 3))
    totals = (probabilities + one_hot).sum((1, 3))
    dice_scores = (2 * intersections + _DICE_SMOOTHING) / (totals + _DICE_SMOOTHING)
    return cross_entropy + dice_weight * (1 - dice_scores.mean(dim=1))


def _get_constant_rate(rate: float, epoch: int) -> float:
    return rate


def _compute_validation_error(sections: Sequence[LabelledSection], network: Any) -> float:
    """Return 1 minus the mean IoU of a ``SlidingWindowNetwork``, or NaN if it has diverged."""
    class_count = network.class_count
    confusion = np.zeros((class_count, class_count), int)
    for section in sections:
        traces = range(section.labelled_traces[0], section.labelled_traces[-1] + 1)
        class_scores = network.predict_line(section.amplitudes, 0, traces)
        if not np.isfinite(class_scores).all():
            return np.nan

        labels = section.labels[traces]
        is_labelled = labels != UNLABELLED
        predicted = class_scores.argmax(axis=1)[is_labelled]
        confusion += compute_confusion_matrix(labels[is_labelled], predicted, class_count)
    return 1 - compute_mean_iou(confusion)
