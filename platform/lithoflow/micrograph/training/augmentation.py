"""Data augmentation, and the sampling of training patches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lithoflow.array_types import Float32Array
from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.processing.resampling import (
    downsample_bicubic,
    resize_bicubic,
    slice_cube,
)
from lithoflow.micrograph.synthetic import generate_grains
from lithoflow.micrograph.training.config import DegradationConfig, NetworkTrainingConfig

_CLEAN_PROBABILITY = 0.5  # that a patch gets no blur and, independently, no extra noise
_MIN_NOISE_STD = 0.01
_MAX_VARIANT_COUNT = 256
_VARIANT_SIZE_BY_NDIM = {2: 512, 3: 96}
_MAX_SYNTHETIC_COUNT_BY_NDIM = {2: 256, 3: 64}
_POOL_REPETITIONS = 3  # leaves room for three times as many distinct synthetic images


@dataclass(frozen=True)
class PatchSampler:
    """Samples randomly flipped and transposed patch pairs.

    Attributes:
        images: Standardised images, which are sampled with equal probability.
        scale: The ratio of the target's size to the input's size.
        patch_size: The edge length of an input patch, in low-resolution pixels.
        degradation: How inputs are synthesised for images without a measured one.
        seed: The random seed.
    """

    images: Sequence[TrainingImage]
    scale: int
    patch_size: int
    degradation: DegradationConfig
    seed: int

    def sample_patch(self, sample_index: int) -> tuple[Float32Array, Float32Array]:
        """Return an input and its target, which depend only on the seed and ``sample_index``."""
        rng = np.random.default_rng([self.seed, sample_index])
        image = self.images[int(rng.integers(len(self.images)))]
        target_size = self.patch_size * self.scale

        # A patch of a measured pair must start on the low-resolution grid.
        grid_step = 1 if image.low_resolution is None else self.scale
        corner = rng.integers(
            (np.array(image.high_resolution.shape) - target_size) // grid_step + 1
        )
        target = image.high_resolution[slice_cube(corner * grid_step, target_size)]

        if image.low_resolution is None:
            target = target * np.float32(rng.choice([-1, 1]))  # random contrast inversion
            patch = degrade_image(target, self.scale, self.degradation, rng)
        else:
            patch = image.low_resolution[slice_cube(corner, self.patch_size)]

        axis_order = rng.permutation(target.ndim)
        flipped_axes = tuple(np.flatnonzero(rng.random(target.ndim) < 0.5).tolist())
        return (
            np.flip(patch, flipped_axes).transpose(axis_order),
            np.flip(target, flipped_axes).transpose(axis_order),
        )


def degrade_image(
    image: Float32Array, scale: int, config: DegradationConfig, rng: np.random.Generator
) -> Float32Array:
    """Synthesise a low-resolution input from a standardised image, with random blur and noise."""
    strengths = rng.uniform(0, (config.blur, config.noise))
    blur_sigma, noise_std = strengths * (rng.random(2) > _CLEAN_PROBABILITY)
    if blur_sigma:
        image = ndimage.gaussian_filter(image, blur_sigma * scale)

    downsampled = downsample_bicubic(image, scale)
    noise = rng.standard_normal(downsampled.shape, np.float32)
    return downsampled + noise * np.float32(noise_std + _MIN_NOISE_STD)


def standardise_image(image: TrainingImage) -> TrainingImage:
    """Scale the target to mean 0 and standard deviation 1, and the input by the same transform."""
    mean = image.high_resolution.mean()
    std = image.high_resolution.std() or 1
    high_resolution = (image.high_resolution - mean) / std
    if image.low_resolution is None:
        return TrainingImage(high_resolution)
    return TrainingImage(high_resolution, (image.low_resolution - mean) / std)


def augment_images(
    images: Sequence[TrainingImage], min_size: int, config: NetworkTrainingConfig, seed: int
) -> list[TrainingImage]:
    """Add random variants and synthetic images to the training images.

    Measured pairs are returned as they are, since their degradation cannot be synthesised.

    Args:
        images: Standardised training images.
        min_size: The minimum size of an added image along each axis, in high-resolution pixels.
        config: Sets the numbers of ``variants`` and of ``generated`` images.
        seed: The random seed.

    Returns:
        A pool for uniform sampling, in which an image is repeated according to its weight.
    """
    if images[0].low_resolution is not None:
        return list(images)

    rng = np.random.default_rng(seed)
    ndim = images[0].high_resolution.ndim
    variant_count = min(config.variants * len(images), _MAX_VARIANT_COUNT)
    crop_size = max(_VARIANT_SIZE_BY_NDIM[ndim], min_size)

    # The originals are repeated until they are about half as many as the variants.
    pool = list(images) * max(variant_count // len(images) // 2, 1)
    for variant_index in rng.permutation(variant_count):
        original = images[variant_index % len(images)].high_resolution
        corner = rng.integers(np.maximum(np.subtract(original.shape, crop_size), 0) + 1)
        variant = _create_variant(original[slice_cube(corner, crop_size)], min_size, rng)
        pool.append(TrainingImage(variant))

    synthetic_shape = [max(crop_size // 2, min_size)] * ndim
    synthetic_count = _POOL_REPETITIONS * int(config.generated * len(pool))
    distinct_count = min(synthetic_count, _MAX_SYNTHETIC_COUNT_BY_NDIM[ndim])
    distinct_images = [
        standardise_image(TrainingImage(generate_grains(synthetic_shape, int(image_seed))))
        for image_seed in rng.integers(2**32, size=distinct_count)
    ]
    synthetic_images = [distinct_images[index % distinct_count] for index in range(synthetic_count)]
    return _POOL_REPETITIONS * pool + synthetic_images


def _create_variant(image: Float32Array, min_size: int, rng: np.random.Generator) -> Float32Array:
    """Randomly sharpen or blur, rotate and resize an image, keeping at least ``min_size``."""
    blur_weight = rng.uniform(-0.5, 1) * (rng.random() < 0.5)  # a negative weight sharpens
    image = image + np.float32(blur_weight) * (ndimage.gaussian_filter(image, 1) - image)

    # A rotated image is cropped to the largest square that has no padded corners.
    angle = rng.uniform(0, np.pi / 2)
    inner_size = int(min(image.shape[-2:]) / (np.cos(angle) + np.sin(angle))) - 2
    if rng.random() < 0.5 and inner_size >= min_size:
        image = ndimage.rotate(image, np.degrees(angle), (-2, -1), reshape=False, mode="reflect")
        top = (image.shape[-2] - inner_size) // 2
        left = (image.shape[-1] - inner_size) // 2
        image = image[..., top : top + inner_size, left : left + inner_size]

    min_zoom = min(min_size / min(image.shape), 1)
    zoom = max(2 ** rng.uniform(-1.5, 0.3), min_zoom)
    return resize_bicubic(image, [int(np.ceil(size * zoom)) for size in image.shape])
