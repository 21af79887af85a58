"""The training task of a super-resolution network: its batches, loss and optimiser."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.models.registry import build_network
from lithoflow.micrograph.training.augmentation import (
    PatchSampler,
    augment_images,
    standardise_image,
)
from lithoflow.micrograph.training.config import NetworkTrainingConfig
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.nn.trainer import TrainingTask, compute_cosine_rate, iterate_sampled_batches

_DEFAULT_PATCH_SIZE_BY_NDIM = {2: 32, 3: 12}
_VALIDATION_PATCH_COUNT = 64
_MSE_FLOOR = 5e-4  # relative to the image's variance; errors below it barely reduce the loss

_MUON = partial(torch.optim.Muon, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
_MOMENTUM_SGD = partial(torch.optim.SGD, momentum=0.9)


def build_training_task(
    train_images: Sequence[TrainingImage],
    validation_images: Sequence[TrainingImage],
    scale: int,
    config: NetworkTrainingConfig,
    seed: int = 0,
    initial_weights: Arrays | None = None,
) -> TrainingTask:
    """Define the training of one network.

    Args:
        train_images: The images to train on, all 2-D or all 3-D.
        validation_images: The images whose patches select the best epoch.
        scale: The scale factor.
        config: The architecture and the training hyperparameters.
        seed: Seeds the initial weights, the augmentation and the sampling of patches.
        initial_weights: The weights to fine-tune, if any.

    Returns:
        A task whose validation error is the mean logarithm of the patches' mean squared errors.
    """
    ndim = train_images[0].high_resolution.ndim

    patch_size = _select_patch_size(train_images, scale, config)
    standardised_images = [standardise_image(image) for image in train_images]
    pool = augment_images(standardised_images, patch_size * scale, config, seed)
    sampler = PatchSampler(pool, scale, patch_size, config, seed)

    inputs, targets = _sample_validation_batch(validation_images, scale, config, seed)

    def compute_validation_error(network: Any) -> float:
        predictions = network(inputs.to(network.device))
        return float(_compute_log_mse(predictions, targets.to(network.device)).mean())

    # The published network is trained with the loss and the optimiser of its publication.
    is_published = config.kind == "published"
    return TrainingTask(
        build_network=partial(build_network, config, ndim, scale),
        iterate_batches=partial(
            iterate_sampled_batches, sampler.sample_patch, config.batch, config.steps
        ),
        loss=_compute_mse if is_published else _compute_log_mse,
        get_learning_rate=partial(compute_cosine_rate, config.rate, config.epochs),
        validate=compute_validation_error,
        epochs=config.epochs,
        seed=seed,
        initial_weights=initial_weights,
        build_optimiser=_MOMENTUM_SGD if is_published else _MUON,
    )


def _select_patch_size(
    images: Sequence[TrainingImage], scale: int, config: NetworkTrainingConfig
) -> int:
    """Return the configured patch size in low-resolution pixels, reduced to fit every image."""
    requested_size = config.side or _DEFAULT_PATCH_SIZE_BY_NDIM[images[0].high_resolution.ndim]
    max_size = min(min(image.high_resolution.shape) for image in images) // scale
    return min(requested_size, max_size)


def _sample_validation_batch(
    images: Sequence[TrainingImage], scale: int, config: NetworkTrainingConfig, seed: int
) -> tuple[Tensor, Tensor]:
    """Sample the fixed inputs and targets on which every epoch is validated."""
    standardised_images = [standardise_image(image) for image in images]
    patch_size = _select_patch_size(images, scale, config)
    sampler = PatchSampler(standardised_images, scale, patch_size, config, seed)

    patches = map(sampler.sample_patch, range(_VALIDATION_PATCH_COUNT))
    inputs, targets = zip(*patches, strict=True)
    return torch.from_numpy(np.stack(inputs)), torch.from_numpy(np.stack(targets))


def _compute_mse(predictions: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean squared error of each patch."""
    return (predictions - targets).square().flatten(1).mean(dim=1)


def _compute_log_mse(predictions: Tensor, targets: Tensor) -> Tensor:
    """Compute each patch's log error. Like PSNR, it weights clean and noisy patches equally."""
    return (_compute_mse(predictions, targets) + _MSE_FLOOR).log()
