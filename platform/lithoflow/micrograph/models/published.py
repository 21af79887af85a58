"""Zhong's published network: 20 convolutional layers at the high resolution."""

from itertools import pairwise
from typing import Self

from torch import Tensor, nn
from torch.nn import functional

from lithoflow.arithmetic import ceil_div
from lithoflow.micrograph.models.base import STEM_KERNEL_SIZE, SuperResolutionNetwork
from lithoflow.micrograph.models.config import ArchitectureConfig

_DEFAULT_LAYER_COUNT = 20
_OUTPUT_LAYER_GAIN = 0.01  # so that training starts close to bicubic interpolation


class PublishedNetwork(SuperResolutionNetwork):
    """A plain convolutional network that predicts the residual of bicubic interpolation."""

    upsamples_first = True

    def __init__(
        self,
        ndim: int,
        scale: int,
        filter_count: int = 64,
        layer_count: int = _DEFAULT_LAYER_COUNT,
        use_softplus: bool = False,
    ) -> None:
        super().__init__(ndim, scale)
        self.receptive_radius = STEM_KERNEL_SIZE // 2 + ceil_div(layer_count, scale)
        self.use_softplus = use_softplus

        convolution_type = nn.Conv2d if ndim == 2 else nn.Conv3d
        channel_counts = [1, *[filter_count] * (layer_count - 1), 1]
        convolutions = [
            convolution_type(in_channels, out_channels, 3, padding=1)
            for in_channels, out_channels in pairwise(channel_counts)
        ]
        for convolution in convolutions:
            nn.init.kaiming_normal_(convolution.weight)
        convolutions[-1].weight.data *= _OUTPUT_LAYER_GAIN
        self.layers = nn.ModuleList(convolutions)

    @classmethod
    def from_config(cls, config: ArchitectureConfig, ndim: int, scale: int) -> Self:
        layer_count = config.layers or _DEFAULT_LAYER_COUNT
        use_softplus = config.activation == "softplus"
        return cls(ndim, scale, config.filters, layer_count, use_softplus)

    def forward(self, images: Tensor) -> Tensor:
        """Add a learned residual to the bicubic interpolation of the images."""
        interpolated = self.shuffle_pixels(self.filter_input(images, self.bicubic))[:, None]

        features = interpolated
        for layer in self.layers[:-1]:
            features = layer(features)
            features = functional.softplus(features) if self.use_softplus else features.relu_()
        return (interpolated + self.layers[-1](features))[:, 0]
