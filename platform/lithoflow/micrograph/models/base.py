"""The base class of the super-resolution networks."""

from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lithoflow.micrograph.models.config import ArchitectureConfig
from lithoflow.micrograph.processing.resampling import evaluate_cubic_kernel

STEM_KERNEL_SIZE = 5
"""The edge length of the bicubic kernels, and of any learned kernel on the input."""


class SuperResolutionNetwork(nn.Module):
    """Maps a batch of shape (batch_size, *shape) to ``scale`` times that size along each axis.

    The names of a subclass's parameters are stored in model files, and their order in checkpoints.

    Attributes:
        upsamples_first: Whether the hidden layers operate at the high resolution.
        receptive_radius: An output pixel depends only on the input within this many pixels.
        bicubic: The bicubic kernel of each subpixel, with shape (scale**ndim, 5**ndim).
    """

    upsamples_first: ClassVar[bool]
    receptive_radius: int
    bicubic: Tensor

    def __init__(self, ndim: int, scale: int) -> None:
        super().__init__()
        self.ndim = ndim
        self.scale = scale

        tap_offsets = np.arange(STEM_KERNEL_SIZE) - STEM_KERNEL_SIZE // 2
        subpixel_centres = (np.arange(scale)[:, None] + 0.5) / scale
        axis_kernels = evaluate_cubic_kernel(tap_offsets - subpixel_centres + 0.5)
        kernels = reduce(np.kron, [axis_kernels] * ndim)
        self.register_buffer("bicubic", torch.tensor(kernels).float(), persistent=False)

    @classmethod
    def from_config(cls, config: ArchitectureConfig, ndim: int, scale: int) -> Self:
        """Build a randomly initialised network for images (``ndim=2``) or volumes (``ndim=3``)."""
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return self.bicubic.device

    def convolve(self, features: Tensor, weights: Tensor, kernel_size: int, padding: int) -> Tensor:
        """Convolve with a matrix that has one kernel in each row, with the input channel last."""
        kernel_shape = [kernel_size] * self.ndim
        kernels = weights.view(len(weights), *kernel_shape, -1).movedim(-1, 1)
        convolution: Any = functional.conv2d if self.ndim == 2 else functional.conv3d
        return convolution(features, kernels, padding=padding)

    def filter_input(self, images: Tensor, weights: Tensor) -> Tensor:
        """Convolve a batch of images with kernels of ``STEM_KERNEL_SIZE``, replicating edges."""
        padding = [STEM_KERNEL_SIZE // 2] * 2 * self.ndim
        padded = functional.pad(images[:, None], padding, "replicate")
        if padded.is_cuda:
            # CUDA convolves float32 with a 10-bit mantissa, too few for 16-bit grey levels.
            padded = padded.double()
            weights = weights.double()

        channels_last = padded.movedim(1, -1).contiguous().movedim(-1, 1)
        return self.convolve(channels_last, weights, STEM_KERNEL_SIZE, padding=0).to(images.dtype)

    def shuffle_pixels(self, features: Tensor) -> Tensor:
        """Rearrange ``scale**ndim`` channels into subpixels, which removes the channel axis."""
        output_shape = [size * self.scale for size in features.shape[2:]]
        subpixels = features.unflatten(1, [self.scale] * self.ndim)

        # Each spatial axis is followed by its subpixel axis.
        axis_order = [0]
        for subpixel_axis in range(1, self.ndim + 1):
            axis_order += [self.ndim + subpixel_axis, subpixel_axis]
        return subpixels.permute(*axis_order).reshape(len(features), *output_shape)
