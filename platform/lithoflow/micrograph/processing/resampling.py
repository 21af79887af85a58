"""Resizing, cropping and subsampling of images and volumes.

Bicubic resizing uses Pillow's weights, but not its rounding.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lithoflow.array_types import Float32Array


def resize_bicubic(image: NDArray[Any], shape: Sequence[int]) -> Float32Array:
    """Resize an image or a volume to ``shape``, with antialiasing when downsampling.

    >>> resize_bicubic(np.array([[0, 0, 4, 4]]), (1, 2)).round(2)
    array([[0.33, 3.67]], dtype=float32)
    """
    resized = np.asarray(image, np.float32)
    for output_size in shape:
        # Each iteration resizes the first axis and moves it to the end.
        weights = _build_weight_matrix(len(resized), output_size)
        lines = weights @ resized.reshape(len(resized), -1)
        resized = lines.T.reshape(*resized.shape[1:], output_size)
    return np.ascontiguousarray(resized)


def upsample_bicubic(image: NDArray[Any], scale: int) -> Float32Array:
    """Multiply the size of every axis by ``scale``."""
    return resize_bicubic(image, [size * scale for size in image.shape])


def downsample_bicubic(image: NDArray[Any], scale: int) -> Float32Array:
    """Divide the size of every axis by ``scale``, of which each must be a multiple."""
    return resize_bicubic(image, [size // scale for size in image.shape])


def subsample_pixels(pixels: NDArray[Any], approximate_count: int) -> NDArray[Any]:
    """Return a flat, regular sample of the pixels.

    The stride is odd, so that it does not select the same columns of an image of even width.
    """
    stride = (pixels.size // approximate_count) | 1
    return pixels.ravel()[::stride]


def slice_cube(corner: Iterable[int], size: int, step: int = 1) -> tuple[slice, ...]:
    """Return the index of a square or a cube with the given first corner and edge length."""
    return tuple(slice(start, start + size, step) for start in corner)


def evaluate_cubic_kernel(distance: NDArray[Any]) -> NDArray[Any]:
    """Evaluate Keys's cubic convolution kernel, with a = -0.5, at distances in pixels."""
    x = np.abs(distance)
    inner_lobe = (1.5 * x - 2.5) * x**2 + 1
    outer_lobe = (x < 2) * (((5 - x) * x - 8) * x + 4) / 2
    return np.where(x < 1, inner_lobe, outer_lobe)


def cast_grey_levels(grey_levels: Float32Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Cast grey levels to ``dtype``, with rounding and clipping if it is an integer type."""
    if dtype.kind == "f":
        return grey_levels.astype(dtype, copy=False)

    limits = np.iinfo(dtype)
    # float32 cannot represent the limits of wider integer types exactly.
    values = grey_levels.astype(float) if dtype.itemsize > 2 else grey_levels
    return np.clip(np.rint(values), limits.min, limits.max).astype(dtype)


@lru_cache(64)
def _build_weight_matrix(input_size: int, output_size: int) -> sparse.csr_array:
    """Build the resampling matrix of one axis, with shape (output_size, input_size)."""
    kernel_scale = max(input_size / output_size, 1)
    centres = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
    radius = int(2 * kernel_scale) + 1
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-radius, radius + 2)

    weights = evaluate_cubic_kernel((taps - centres[:, None]) / kernel_scale)
    weights = weights * (taps >= 0) * (taps < input_size)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    rows, columns = np.nonzero(weights)
    return sparse.csr_array(
        (weights[rows, columns], (rows, taps[rows, columns])), (output_size, input_size)
    )
