"""The preparation of one image: its row in a data set, and its division into splits."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lithoflow.errors import InputError, prefix_errors
from lithoflow.micrograph.data.borders import compute_valid_mask, is_segmented
from lithoflow.micrograph.data.images import ImageReadOptions, TrainingImage
from lithoflow.micrograph.processing.registration import align_pair
from lithoflow.micrograph.processing.resampling import (
    cast_grey_levels,
    downsample_bicubic,
    upsample_bicubic,
)
from lithoflow.micrograph.training.config import MIN_PATCH_SIZE
from lithoflow.micrograph.training.sources import ImageSource

_SPLIT_FRACTIONS = {"validation": 0.1, "test": 0.15}
_SPLIT_GAP = 2  # low-resolution pixels between the regions of an image

# Stored row keys, which are part of the data digest.
_HIGH_RESOLUTION_KEY = "sharp"
_LOW_RESOLUTION_KEY = "coarse"
_IS_MEASURED_PAIR_KEY = "real"


class PreparationConfig(NamedTuple):
    """The settings that all rows of a data set share."""

    read_options: ImageReadOptions
    scale: int


class ImageRegion(NamedTuple):
    """The part of an image that belongs to one split, at both resolutions and in one dtype.

    Attributes:
        name: The name of the image.
        is_measured_pair: Whether ``low_resolution`` was measured, rather than downsampled.
    """

    name: str
    split: str
    high_resolution: NDArray[Any]
    low_resolution: NDArray[Any]
    is_measured_pair: bool

    def to_training_image(self) -> TrainingImage:
        """Convert to float32. A downsampled input is dropped, since training synthesises it."""
        high_resolution = self.high_resolution.astype(np.float32)
        if not self.is_measured_pair:
            return TrainingImage(high_resolution)
        return TrainingImage(high_resolution, self.low_resolution.astype(np.float32))

    def compute_bicubic_baseline(self, scale: int) -> NDArray[Any]:
        """Interpolate the low-resolution image, in the dtype of the high-resolution one."""
        interpolated = upsample_bicubic(self.low_resolution, scale)
        return cast_grey_levels(interpolated, self.high_resolution.dtype)


def build_image_row(
    source: ImageSource, config: PreparationConfig, thread_count: int = 1
) -> dict[str, Any]:
    """Load an image, and align it with its pair or downsample it.

    Args:
        source: The image to prepare.
        config: The read options and the scale factor.
        thread_count: Unused. An executor passes it to every row function.

    Returns:
        A row with the image's ``name``, the ``digest`` of its original pixels, and both
        resolutions as npy bytes. A measured pair adds ``magnification`` and ``correlation``.

    Raises:
        InputError: If an image is unreadable, segmented, too small or partly blank, or a pair
            cannot be aligned.
    """
    image = source.high_resolution.load_image(config.read_options)
    row: dict[str, Any] = {
        "name": source.name,
        _IS_MEASURED_PAIR_KEY: source.low_resolution is not None,
        "digest": hashlib.sha256(image.pixels.tobytes()).hexdigest(),
    }
    high_resolution = _crop_padding(image.pixels, source.high_resolution.label)

    if source.low_resolution is None:
        divisible_region = [slice(size - size % config.scale) for size in high_resolution.shape]
        high_resolution = high_resolution[*divisible_region]
        downsampled = downsample_bicubic(high_resolution, config.scale)
        low_resolution = cast_grey_levels(downsampled, high_resolution.dtype)
    else:
        paired_image = source.low_resolution.load_image(config.read_options)
        low_resolution = _crop_padding(paired_image.pixels, source.low_resolution.label)
        magnification = _compute_stated_magnification(paired_image.pixel_um, image.pixel_um)
        with prefix_errors(f"{source.high_resolution.label} and {source.low_resolution.label}"):
            pair = align_pair(low_resolution, high_resolution, config.scale, magnification)

        high_resolution = cast_grey_levels(pair.high_resolution, low_resolution.dtype)
        low_resolution = np.asarray(pair.low_resolution, low_resolution.dtype)
        row["magnification"] = pair.magnification
        row["correlation"] = pair.correlation

    row[_HIGH_RESOLUTION_KEY] = _encode_array(high_resolution)
    row[_LOW_RESOLUTION_KEY] = _encode_array(low_resolution)
    with prefix_errors(source.name):
        for region in split_image_row(source, row):
            if region.high_resolution.min() == region.high_resolution.max():
                raise InputError(
                    f"its {region.split} region is blank (constant). Crop the image to the rock."
                )
    return row


def split_image_row(source: ImageSource, row: Mapping[str, Any]) -> list[ImageRegion]:
    """Divide a prepared image along its longest axis, with a gap between adjacent splits."""
    high_resolution = _decode_array(row[_HIGH_RESOLUTION_KEY])
    low_resolution = _decode_array(row[_LOW_RESOLUTION_KEY])
    scale = len(high_resolution) // len(low_resolution)
    leading_axes = [slice(None)] * int(np.argmax(low_resolution.shape))
    ranges = _compute_split_ranges(low_resolution.shape, source.splits)

    return [
        ImageRegion(
            name=source.name,
            split=split,
            high_resolution=high_resolution[*leading_axes, start * scale : stop * scale],
            low_resolution=low_resolution[*leading_axes, start:stop],
            is_measured_pair=row[_IS_MEASURED_PAIR_KEY],
        )
        for split, (start, stop) in ranges.items()
    ]


def _compute_split_ranges(
    shape: Sequence[int], splits: Sequence[str]
) -> dict[str, tuple[int, int]]:
    """Return each split's start and stop on the longest axis. The first split gets the rest."""
    length = max(shape)
    ranges = {}
    stop = length
    for split in reversed(splits[1:]):
        start = stop - max(round(_SPLIT_FRACTIONS[split] * length), MIN_PATCH_SIZE)
        ranges[split] = (start, stop)
        stop = start - _SPLIT_GAP

    if min(stop, *shape) < MIN_PATCH_SIZE:
        raise InputError(
            f"has {'x'.join(map(str, shape))} low-resolution pixels; expected at least "
            f"{MIN_PATCH_SIZE} along every axis for each split ({', '.join(splits)}). Use a "
            "larger image."
        )
    return {splits[0]: (0, stop), **ranges}


def _compute_stated_magnification(
    low_resolution_um: float | None, high_resolution_um: float | None
) -> float | None:
    """Return the ratio of two pixel sizes, or None if either is unknown.

    Equal sizes also count as unknown, because one ``pixel_size`` setting overrides both.
    """
    if not low_resolution_um or not high_resolution_um or low_resolution_um == high_resolution_um:
        return None
    return low_resolution_um / high_resolution_um


def _crop_padding(pixels: NDArray[Any], label: str) -> NDArray[Any]:
    """Crop a grey image to the bounding box of the pixels that are not padding."""
    if is_segmented(pixels):
        raise InputError(f"{label}: is segmented or blank; expected a grey image.")
    bounding_box = ndimage.find_objects(compute_valid_mask(pixels).view(np.uint8))[0]
    return pixels[bounding_box]


def _encode_array(pixels: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, pixels)
    return buffer.getvalue()


def _decode_array(data: bytes) -> NDArray[Any]:
    return np.load(io.BytesIO(data))
