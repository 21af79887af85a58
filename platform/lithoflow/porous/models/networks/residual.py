"""A small network that corrects the pore-network estimate of log10 k.

It outputs the correction and the logarithm of its standard deviation. The hidden layer saturates,
so the correction is bounded even for inputs far outside the training range. Inference uses NumPy,
so a prediction does not import torch.
"""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.porous.models.base import (
    ModelSettings,
    NetworkConfig,
    NetworkKind,
    PredictFunction,
    flatten_samples,
)

if TYPE_CHECKING:
    from torch import nn


class ResidualConfig(NetworkConfig):
    """The ``residual`` section of a recipe."""

    hidden: PositiveInt = 32
    """Width of the hidden layer."""
    rate: PositiveFloat = 0.01
    """Initial learning rate."""
    epochs: PositiveInt = 100
    """Number of epochs."""


def build_network(settings: ModelSettings) -> nn.Module:
    """Build the network, with zero weights in the output layer."""
    from torch import nn

    hidden_layer = nn.Linear(len(settings["channels"]), settings["hidden"])
    output_layer = nn.Linear(settings["hidden"], 2)
    nn.init.zeros_(output_layer.weight)
    return nn.Sequential(nn.Flatten(), hidden_layer, nn.Tanh(), output_layer)


def restore(settings: ModelSettings, weights: Arrays) -> PredictFunction:
    """Return the predict function. ``weights`` is keyed by position in the ``nn.Sequential``."""

    def predict(inputs: Float64Array) -> Float64Array:
        hidden = np.tanh(flatten_samples(inputs) @ weights["1.weight"].T + weights["1.bias"])
        return hidden @ weights["3.weight"].T + weights["3.bias"]

    return predict


KIND = NetworkKind(
    input_type="traits",
    restore=restore,
    build_network=build_network,
    default_config=ResidualConfig(),
)
