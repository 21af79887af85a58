"""The U-Net with pyramid pooling of Yan, Gu, Luo and Yan, and its control without pooling.

The attribute names of the modules, their order, and the positions in each ``nn.Sequential`` are
part of the stored model and checkpoint formats.
"""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lithoflow.seismic.models.config import ArchitectureConfig
from lithoflow.seismic.models.sliding_window import SlidingWindowNetwork

_LEVEL_COUNT = 5
_POOL_SIZES = (1, 2, 3, 6)
_EPSILON = 1e-30


class PyramidUNet(SlidingWindowNetwork):
    """A U-Net for square windows, followed by a pyramid pooling module.

    Attributes:
        down: The encoder levels.
        up: The decoder levels.
        reduce: The 1x1 convolution of each pyramid branch.
        head: The classifier.
    """

    trace_stride = 1

    def __init__(
        self,
        class_count: int,
        filters: int = 64,
        window_width: int = 256,
        *,
        pyramid_pooling: bool = True,
    ) -> None:
        """Build the network. Without ``pyramid_pooling``, the branches are plain convolutions."""
        super().__init__()
        self.class_count = class_count
        self.window_width = window_width
        self.pool_sizes = _POOL_SIZES if pyramid_pooling else (None,) * len(_POOL_SIZES)

        channels = [filters * 2**level for level in range(_LEVEL_COUNT)]
        branch_channels = filters // len(_POOL_SIZES)
        self.down = nn.ModuleList(
            _build_double_conv(in_channels, out_channels)
            for in_channels, out_channels in pairwise([1, *channels])
        )
        self.up = nn.ModuleList(
            _build_double_conv(deep_channels + skip_channels, skip_channels)
            for deep_channels, skip_channels in pairwise(channels[::-1])
        )
        self.reduce = nn.ModuleList(nn.Conv2d(filters, branch_channels, 1) for _ in _POOL_SIZES)
        self.head = nn.Conv2d(filters + branch_channels * len(_POOL_SIZES), class_count, 1)
        # On a GPU, the gradient of upsampling is several times slower in the contiguous layout.
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_config(
        cls, config: ArchitectureConfig, class_count: int, *, pyramid_pooling: bool
    ) -> Self:
        return cls(class_count, config.filters, config.window, pyramid_pooling=pyramid_pooling)

    def forward(self, amplitudes: Tensor) -> Tensor:
        """Compute logits. Traces longer than the window get the mean of overlapping squares."""
        size = self.window_width
        sample_count = amplitudes.shape[2]
        logit_sums = amplitudes.new_zeros(*amplitudes.shape, self.class_count)
        overlap_counts = 0 * amplitudes
        for top in list_window_starts(sample_count, size, step=size // 2):
            square = np.s_[:, :, top : top + size]
            x = amplitudes[square] - amplitudes[square].mean(2, keepdim=True)
            x = x / x.abs().amax((1, 2), keepdim=True).clamp(min=_EPSILON)
            x = functional.pad(x, (0, size - x.shape[2]))[:, None]
            logits = self.compute_image_logits(x).permute(0, 2, 3, 1)
            logit_sums[square] += logits[:, :, :sample_count]
            overlap_counts[square] += 1
        return logit_sums / overlap_counts[..., None]

    def compute_image_logits(self, x: Tensor) -> Tensor:
        """Map (image, 1, height, width) to (image, class, height, width), without preprocessing."""
        skips: list[Tensor] = []
        for encoder in self.down:
            skips.append(encoder(functional.max_pool2d(skips[-1], 2) if skips else x))

        x = skips.pop()
        for decoder, skip in zip(self.up, reversed(skips), strict=True):
            x = decoder(torch.cat([skip, _upsample(x, skip)], dim=1))

        branches = []
        for pool_size, projection in zip(self.pool_sizes, self.reduce, strict=True):
            pooled = functional.adaptive_avg_pool2d(x, pool_size) if pool_size else x
            branches.append(_upsample(projection(pooled).relu(), x))
        logits: Tensor = self.head(torch.cat([x, *branches], dim=1))
        return logits


def list_window_starts(length: int, size: int, step: int) -> list[int]:
    """List the starts of windows that cover an axis. The last window ends at the axis's end.

    >>> list_window_starts(10, size=4, step=4), list_window_starts(3, size=4, step=4)
    ([0, 4, 6], [0])
    """
    return [*range(0, length - size, step), max(length - size, 0)]


def _build_double_conv(in_channels: int, out_channels: int) -> nn.Module:
    first = nn.Conv2d(in_channels, out_channels, 3, padding=1)
    second = nn.Conv2d(out_channels, out_channels, 3, padding=1)
    nn.init.kaiming_normal_(first.weight)
    nn.init.kaiming_normal_(second.weight)
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


def _upsample(x: Tensor, reference: Tensor) -> Tensor:
    return functional.interpolate(x, reference.shape[2:], mode="bilinear")
