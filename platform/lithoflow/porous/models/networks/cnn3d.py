"""A 3-D CNN on the voxels: four 4x4x4 convolutions, each of which halves every dimension."""

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat, PositiveInt

from lithoflow.ml.artifact import Arrays
from lithoflow.porous.models.base import ModelSettings, NetworkConfig, NetworkKind, PredictFunction

if TYPE_CHECKING:
    from torch import nn

CONVOLUTION_COUNT = 4


class Cnn3dConfig(NetworkConfig):
    """The ``cnn3d`` section of a recipe."""

    filters: PositiveInt = 8
    """Number of filters in the first convolution. Each later convolution doubles it."""
    dense: PositiveInt = 64
    """Width of the dense layer."""
    shrink: int = Field(1, ge=1, le=16)
    """Downsampling factor of the image. The result needs 16 voxels along each axis."""
    batch: PositiveInt = 8
    """Batch size, summed over all workers."""
    rate: PositiveFloat = 0.002
    """Initial learning rate."""
    epochs: PositiveInt = 30
    """Number of epochs."""


def build_network(settings: ModelSettings) -> nn.Module:
    """Build the network with random weights. Layer positions are stored with the weights."""
    from torch import nn

    channel_counts = [1, *(settings["filters"] * 2**level for level in range(CONVOLUTION_COUNT))]
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(channel_counts):
        convolution = nn.Conv3d(in_channels, out_channels, 4, stride=2, padding=1)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.ReLU()]

    return nn.Sequential(
        *layers,
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(channel_counts[-1], settings["dense"]),
        nn.ReLU(),
        nn.Linear(settings["dense"], 1),
        nn.Flatten(0),
    )


def restore(settings: ModelSettings, weights: Arrays) -> PredictFunction:
    """Return the predict function of a trained network."""
    import torch

    from lithoflow.porous.models.networks.inference import restore_network

    return restore_network(partial(build_network, settings), weights, torch.float32, batch_size=1)


KIND = NetworkKind(
    input_type="voxels",
    restore=restore,
    build_network=build_network,
    default_config=Cnn3dConfig(),
)
