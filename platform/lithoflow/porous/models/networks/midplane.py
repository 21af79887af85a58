"""A 2-D CNN on three mid-plane distance maps, with DeePore's kernels (Rabbani et al., 2020)."""

from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat, PositiveInt

from lithoflow.ml.artifact import Arrays
from lithoflow.porous.data.deepore import MAP_SIZE
from lithoflow.porous.models.base import ModelSettings, NetworkConfig, NetworkKind, PredictFunction

if TYPE_CHECKING:
    from torch import nn

_PLANE_COUNT = 3
_KERNEL_SIZES = (8, 4, 2)


class MidplaneConfig(NetworkConfig):
    """The ``midplane`` section of a recipe."""

    filters: PositiveInt = 6
    """Number of filters in the first convolution. The next two have 2 and 3 times as many."""
    dense: PositiveInt = 64
    """Width of the dense layer."""
    size: int = Field(64, ge=8, le=MAP_SIZE)
    """Width and height, in pixels, to which the maps are pooled: 8 to 128."""
    rate: PositiveFloat = 0.0005
    """Initial learning rate."""
    epochs: PositiveInt = 30
    """Number of epochs."""


def build_network(settings: ModelSettings) -> nn.Module:
    """Build the network with random weights. Layer positions are stored with the weights."""
    from torch import nn

    layers: list[nn.Module] = []
    in_channels = _PLANE_COUNT
    for level, kernel_size in enumerate(_KERNEL_SIZES, 1):
        out_channels = settings["filters"] * level
        padding = (kernel_size // 2 - 1, kernel_size // 2) * 2
        convolution = nn.Conv2d(in_channels, out_channels, kernel_size)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [nn.ZeroPad2d(padding), convolution, nn.MaxPool2d(2)]
        in_channels = out_channels

    pooled_size = settings["size"] // 2 ** len(_KERNEL_SIZES)
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Linear(in_channels * pooled_size**2, settings["dense"]),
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
    input_type="midplanes",
    restore=restore,
    build_network=build_network,
    default_config=MidplaneConfig(),
)
