"""Synthetic micrographs: grains of several minerals, with pores, cracks, blur and noise."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lithoflow.array_types import Float32Array
from lithoflow.micrograph.data.images import Micrograph
from lithoflow.micrograph.processing.resampling import cast_grey_levels, resize_bicubic

_PORE_LEVEL = 0.2
_MATRIX_LEVEL = 0.65
_DENSE_MINERAL_CONTRAST = 0.3
_MIN_GRADIENT = 1e-6  # avoids division by zero

# These map [0, 1] into the uint8 range, with margins for noise and dense minerals.
_UINT8_GAIN = 200
_UINT8_OFFSET = 20


def generate_micrograph(seed: int, shape: Sequence[int]) -> Micrograph:
    """Generate a uint8 micrograph of grains, without a pixel size."""
    grey_levels = _UINT8_GAIN * generate_grains(shape, seed) + _UINT8_OFFSET
    return Micrograph(cast_grey_levels(grey_levels, np.dtype(np.uint8)))


def generate_grains(shape: Sequence[int], seed: int) -> Float32Array:
    """Generate an image or a volume of grains with dark pores.

    Args:
        shape: The 2-D or 3-D output shape, in pixels.
        seed: Determines the geometry, grain size, contrast, blur and noise level.

    Returns:
        Grey levels, approximately in [0, 1].
    """
    rng = np.random.default_rng(seed)
    grain_size = rng.uniform(8, 32)
    roughness = rng.uniform(0.05, 0.3)

    def sample_field(correlation_length: float) -> Float32Array:
        """Sample a smooth Gaussian random field."""
        grid_shape = [int(size / correlation_length) + 2 for size in shape]
        return resize_bicubic(rng.normal(size=grid_shape), shape)

    def sample_mask(level: float, correlation_length: float) -> Float32Array:
        """Threshold a rough random field at ``level``, with an antialiased edge of one pixel."""
        base_field = sample_field(correlation_length)
        height = base_field + roughness * sample_field(correlation_length / 3) - level
        slope = np.linalg.norm(np.gradient(height), axis=0) + _MIN_GRADIENT
        return np.clip(0.5 + height / slope, 0, 1)

    second_mineral = rng.uniform(-0.15, 0.15) * sample_mask(0.3, 2 * grain_size)
    dense_mineral = _DENSE_MINERAL_CONTRAST * sample_mask(1.7, grain_size)
    mineral_levels = _MATRIX_LEVEL + second_mineral + dense_mineral

    # Cracks follow parts of the zero contour of another field.
    crack_field = sample_field(4 * grain_size) + 0.1 * sample_field(grain_size)
    crack_slope = np.linalg.norm(np.gradient(crack_field), axis=0) + _MIN_GRADIENT
    crack_distance = np.abs(crack_field) / crack_slope
    crack_half_width = rng.uniform(0.5, 2)
    crack = np.clip(crack_half_width - crack_distance, 0, 1) * sample_mask(0, 4 * grain_size)

    solid = sample_mask(rng.uniform(-1.1, -0.4), grain_size) * (1 - crack)
    ideal_image = _PORE_LEVEL + solid * (mineral_levels - _PORE_LEVEL)
    blurred_image = ndimage.gaussian_filter(ideal_image, rng.uniform(0.3, 1.2))

    noise = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.3, 1.5))
    noise_std = 10 ** rng.uniform(-2.6, -1.4)
    return (blurred_image + noise * noise_std / noise.std()).astype(np.float32)
