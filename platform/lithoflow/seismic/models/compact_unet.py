"""The default network: two small U-Nets for windows that span the full height of a section.

The attribute names of the modules, their order, and the positions in each ``nn.Sequential`` are
part of the stored model and checkpoint formats.
"""

from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lithoflow.ml.nn.batch_norm import DistributedBatchNorm2d
from lithoflow.ml.nn.devices import has_fast_bfloat16
from lithoflow.seismic.models.config import ArchitectureConfig
from lithoflow.seismic.models.sliding_window import SlidingWindowNetwork

UNET_COUNT = 2

_CHANNEL_MULTIPLIERS = (1, 2, 3, 4, 4)
_HEIGHT_MULTIPLE = 32  # the total stride along the time axis, to which windows are padded
_MIN_LIVE_POWER = 1e-10
_EPSILON = 1e-30


class CompactUNetPair(SlidingWindowNetwork):
    """Two U-Nets that train on different windows, and predict alternate windows of a line.

    Windows overlap by half, so each trace gets an ensemble of both at the cost of one network.
    """

    window_width = 128
    trace_stride = 2

    def __init__(self, class_count: int, filters: int) -> None:
        super().__init__()
        self.class_count = class_count
        self.twins = nn.ModuleList(_CompactUNet(class_count, filters) for _ in range(UNET_COUNT))

    @classmethod
    def from_config(cls, config: ArchitectureConfig, class_count: int) -> Self:
        return cls(class_count, config.filters)

    def forward(self, amplitudes: Tensor) -> Tensor:
        """Apply each U-Net to its half of a training batch."""
        halves = enumerate(amplitudes.chunk(UNET_COUNT))
        return torch.cat([self.compute_window_logits(half, parity) for parity, half in halves])

    def compute_window_logits(self, amplitudes: Tensor, parity: int) -> Tensor:
        logits: Tensor = self.twins[parity](amplitudes)
        return logits

    def prepare_for_inference(self, device: str) -> Self:
        """Fuse each batch normalisation into its convolution, and use bfloat16 if it is fast."""
        for module in list(self.eval().modules()):
            if isinstance(module, nn.Sequential) and isinstance(module[0], nn.Conv2d):
                batch_norm = module.pop(1)
                module[0] = nn.utils.fuse_conv_bn_eval(module[0], batch_norm)  # type: ignore[arg-type]
        dtype = torch.bfloat16 if has_fast_bfloat16(torch.device(device)) else torch.float32
        return self.to(device, dtype)


class _CompactUNet(nn.Module):
    """A U-Net whose input channels are amplitude and depth.

    Reflectors change slowly along a line, so the stem halves both axes, and the head restores the
    resolution of the time axis only. The deepest level has a receptive field of the whole trace.

    Attributes:
        stem: The first encoder level.
        down: The other encoder levels.
        narrow: The 1x1 convolutions that reduce the channels before each upsampling.
        mix: The decoder convolutions after each skip connection.
        head: Predicts the logits of two samples for each row of the first level.
    """

    def __init__(self, class_count: int, filters: int) -> None:
        super().__init__()
        self.class_count = class_count
        channels = [filters * multiplier for multiplier in _CHANNEL_MULTIPLIERS]
        self.stem = nn.Sequential(
            _build_conv_block(2, channels[0], kernel_size=(3, 7), stride=2),
            _build_conv_block(channels[0], channels[0]),
        )
        self.down = nn.ModuleList()
        self.narrow = nn.ModuleList()
        self.mix = nn.ModuleList()
        for level, (in_channels, out_channels) in enumerate(pairwise(channels), start=1):
            is_deepest = level == len(channels) - 1
            stride = (1, 2) if is_deepest else (2, 2)
            kernel_size = (1, 15) if is_deepest else (3, 3)
            self.down.append(
                nn.Sequential(
                    _build_conv_block(in_channels, out_channels, stride=stride),
                    _build_conv_block(out_channels, out_channels, kernel_size),
                )
            )
            self.narrow.append(nn.Conv2d(out_channels, in_channels, 1))
            self.mix.append(_build_conv_block(in_channels, in_channels))
        self.head = nn.Conv2d(channels[0], 2 * class_count, (1, 3), padding=(0, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, amplitudes: Tensor) -> Tensor:
        """Map (window, trace, sample) amplitudes to (window, trace // 2, sample, class) logits."""
        sample_count = amplitudes.shape[2]
        x = _build_input_channels(amplitudes)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=has_fast_bfloat16(x.device)):
            skips = [self.stem(x)]
            for encoder in self.down:
                skips.append(encoder(skips[-1]))

            x = skips.pop()
            decoder_levels = list(zip(self.narrow, self.mix, skips, strict=True))
            for projection, decoder, skip in reversed(decoder_levels):
                x = decoder(skip + functional.interpolate(projection(x), skip.shape[2:]))
            logits: Tensor = self.head(x).permute(0, 2, 3, 1)
        return logits.reshape(*logits.shape[:2], -1, self.class_count)[:, :, :sample_count]


def _build_input_channels(amplitudes: Tensor) -> Tensor:
    """Standardise each window, compress its bright spots, pad it, and add a depth channel."""
    sample_count = amplitudes.shape[2]
    x = amplitudes - amplitudes.mean(2, keepdim=True)
    x = x / x.abs().amax((1, 2), keepdim=True).clamp(min=_EPSILON)  # so that x**2 cannot overflow

    trace_power = x.square().mean(2, keepdim=True)
    live_count = (trace_power > _MIN_LIVE_POWER).sum(1, keepdim=True).clamp(min=1)
    mean_power = trace_power.sum(1, keepdim=True) / live_count
    x = x * 2 * (mean_power + _EPSILON).rsqrt()

    x = x.abs().log1p().copysign(x)
    x = functional.pad(x, (0, -sample_count % _HEIGHT_MULTIPLE))
    depth = torch.arange(x.shape[2], device=x.device) * (4 / sample_count) - 2  # from -2 to 2
    return torch.stack([x, depth.expand_as(x)], dim=-1).permute(0, 3, 1, 2)


def _build_conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: tuple[int, int] = (3, 3),
    stride: int | tuple[int, int] = 1,
) -> nn.Module:
    padding = (kernel_size[0] // 2, kernel_size[1] // 2)
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
        DistributedBatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )
