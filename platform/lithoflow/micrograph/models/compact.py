"""The default network: residual blocks at the low resolution, followed by a pixel shuffle."""

from typing import Self

import torch
from torch import Tensor, nn

from lithoflow.micrograph.models.base import STEM_KERNEL_SIZE, SuperResolutionNetwork
from lithoflow.micrograph.models.config import ArchitectureConfig
from lithoflow.ml.nn.devices import has_fast_bfloat16

_DEFAULT_LAYER_COUNT_BY_NDIM = {2: 12, 3: 4}
_KERNEL_SIZE = 3
_INITIAL_GAINS = (1.4, 0.3)  # of the first and second convolution of a residual block


class CompactNetwork(SuperResolutionNetwork):
    """A residual network without biases, whose learned input kernels each sum to 0.

    It is therefore equivariant to changes of brightness and contrast, at any bit depth. Before
    training, it computes bicubic interpolation.

    Attributes:
        stem: The kernels that map the input to features.
        linear: A learned correction to the bicubic kernels.
        body: The kernels of the residual blocks, two for each block.
        head: The kernels that map the features to subpixel residuals.
    """

    upsamples_first = False

    def __init__(self, ndim: int, scale: int, filter_count: int, layer_count: int) -> None:
        super().__init__(ndim, scale)
        self.receptive_radius = STEM_KERNEL_SIZE // 2 + layer_count + 1
        fan_in = _KERNEL_SIZE**ndim * filter_count

        self.stem = nn.Parameter(
            torch.randn(filter_count, STEM_KERNEL_SIZE**ndim) / STEM_KERNEL_SIZE ** (ndim / 2)
        )
        self.linear = nn.Parameter(torch.zeros_like(self.bicubic))
        self.body = nn.ParameterList(
            torch.randn(filter_count, fan_in) * _INITIAL_GAINS[index % 2] / fan_in**0.5
            for index in range(layer_count)
        )
        self.head = nn.Parameter(torch.zeros(scale**ndim, fan_in))

    @classmethod
    def from_config(cls, config: ArchitectureConfig, ndim: int, scale: int) -> Self:
        layer_count = config.layers or _DEFAULT_LAYER_COUNT_BY_NDIM[ndim]
        return cls(ndim, scale, config.filters, layer_count)

    def forward(self, images: Tensor) -> Tensor:
        """Add a learned residual to a linear interpolation of the images."""
        stem = _subtract_row_means(self.stem)
        linear = _subtract_row_means(self.linear)
        features = self.filter_input(images, stem)
        interpolated = self.filter_input(images, self.bicubic + linear)

        use_bfloat16 = has_fast_bfloat16(features.device)
        with torch.autocast(features.device.type, torch.bfloat16, enabled=use_bfloat16):
            if use_bfloat16:
                features = features.to(torch.bfloat16)
            body = list(self.body)
            for first_weights, second_weights in zip(body[::2], body[1::2], strict=True):
                hidden = self._apply_layer(features, first_weights).relu_()
                features = self._apply_layer(hidden, second_weights).add_(features)
            residual = self._apply_layer(features, self.head)

        return self.shuffle_pixels(interpolated.add_(residual))

    def _apply_layer(self, features: Tensor, weights: Tensor) -> Tensor:
        return self.convolve(features, weights, _KERNEL_SIZE, padding=_KERNEL_SIZE // 2)


def _subtract_row_means(weights: Tensor) -> Tensor:
    return weights - weights.mean(dim=1, keepdim=True)
