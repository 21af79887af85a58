"""The training task of a permeability network."""

from functools import partial

import torch
from torch import Tensor, nn

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.evaluation.regression import compute_rmse
from lithoflow.ml.nn.trainer import TrainingTask, compute_cosine_rate, iterate_array_batches
from lithoflow.porous.models.base import ModelInputs, ModelSettings, split_mean_and_std
from lithoflow.porous.models.networks.inference import run_network
from lithoflow.porous.models.registry import NETWORK_KINDS
from lithoflow.porous.models.regressor import RegressionData, Regressor, Scaling

# The published step schedule: the factor on the learning rate from each epoch on.
_RATE_FACTOR_BY_START_EPOCH = {0: 1.0, 50: 0.1, 150: 0.05, 250: 0.025, 350: 0.01}


def build_network_task(
    settings: ModelSettings,
    train: tuple[ModelInputs, Float64Array],
    validation: tuple[ModelInputs, Float64Array],
    seed: int,
    initial_weights: Arrays | None = None,
) -> TrainingTask:
    """Build the task that trains a network on scaled data.

    Args:
        settings: The network's ``kind``, architecture and optimisation settings.
        train: The scaled inputs and targets of the training split.
        validation: Those of the validation split, whose RMSE selects the epoch.
        seed: Seeds the initial weights and the batch order.
        initial_weights: The weights to fine-tune. None starts from random weights.
    """
    batch_size = settings["batch"]
    return TrainingTask(
        build_network=partial(NETWORK_KINDS[settings["kind"]].build_network, settings),
        iterate_batches=partial(iterate_array_batches, *train, batch_size, seed),
        loss=_compute_loss,
        get_learning_rate=partial(_compute_learning_rate, settings),
        validate=partial(_compute_validation_rmse, *validation, batch_size),
        epochs=settings["epochs"],
        seed=seed,
        initial_weights=initial_weights,
    )


def build_scaled_task(
    settings: ModelSettings,
    train: RegressionData,
    validation: RegressionData,
    seed: int,
    parent: Regressor | None = None,
) -> tuple[Scaling, TrainingTask]:
    """Scale the data, and build the task that trains a network or fine-tunes ``parent``."""
    if parent is None:
        scaling = Scaling.fit(train, settings["channels"])
        initial_weights = None
    else:
        scaling = parent.adapt_scaling(train)
        initial_weights = parent.weights

    task = build_network_task(
        settings, scaling.scale_data(train), scaling.scale_data(validation), seed, initial_weights
    )
    return scaling, task


def _compute_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each sample's squared error or, given a log std, its Gaussian log loss."""
    if outputs.ndim == 1:
        return (outputs - targets) ** 2
    means, log_stds = outputs.T
    return ((means - targets) * torch.exp(-log_stds)) ** 2 / 2 + log_stds


def _compute_learning_rate(settings: ModelSettings, epoch: int) -> float:
    if settings["schedule"] == "steps":
        start_epoch = max(start for start in _RATE_FACTOR_BY_START_EPOCH if start <= epoch)
        return settings["rate"] * _RATE_FACTOR_BY_START_EPOCH[start_epoch]
    return compute_cosine_rate(settings["rate"], settings["epochs"], epoch)


def _compute_validation_rmse(
    inputs: ModelInputs, targets: Float64Array, batch_size: int, network: nn.Module
) -> float:
    predictions, _ = split_mean_and_std(run_network(network, batch_size, inputs))
    return compute_rmse(targets, predictions)
