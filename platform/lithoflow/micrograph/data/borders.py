"""Detection of what is not rock: a microscope's information bar, and a CT scan's padding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lithoflow.array_types import BoolArray
from lithoflow.micrograph.processing.resampling import subsample_pixels

MAX_BAR_FRACTION = 0.25
"""The maximum height of an information bar, as a fraction of the image's height."""

_MIN_BAR_ROWS = 8
_JPEG_RINGING_FRACTION = 0.05  # of the grey range; JPEG shifts black and white by up to this much
_MIN_EDGE_UNIFORMITY = 0.9  # fraction of equal neighbouring pixels in a bar's first row
_MIN_BAR_TWO_LEVEL_FRACTION = 0.6
_MAX_ROCK_TWO_LEVEL_FRACTION = 0.4
_ROCK_ROW_OFFSET = 12  # rows above the bar at which the image must show rock
_MAX_PHASE_COUNT = 16
_VALUE_SAMPLE_COUNT = 1000


def detect_bar_rows(pixels: NDArray[Any]) -> int:
    """Detect an information bar at the bottom of a grey image.

    A bar starts with a uniform row and consists mostly of two grey levels.

    Returns:
        The bar's height in rows. 0 if there is none, and for a volume or a segmented image.
    """
    if pixels.ndim != 2 or is_segmented(pixels):
        return 0

    bottom = pixels[round(len(pixels) * (1 - MAX_BAR_FRACTION)) :].astype(np.float32)
    low = bottom.min()
    high = bottom.max()
    tolerance = _JPEG_RINGING_FRACTION * np.ptp(bottom)
    bottom[bottom < low + tolerance] = low
    bottom[bottom > high - tolerance] = high

    row_uniformity = (bottom[:, 1:] == bottom[:, :-1]).mean(axis=1)
    first_row = int((row_uniformity > _MIN_EDGE_UNIFORMITY).argmax())
    bar = bottom[first_row:]
    if first_row == 0 or len(bar) < _MIN_BAR_ROWS:
        return 0

    # Unlike the padding around a CT slice, a bar contains text and has an abrupt upper edge.
    has_text = np.ptp(bar, axis=1).max() > (high - low) / 2
    rock_row = bottom[max(first_row - _ROCK_ROW_OFFSET, 0)]
    is_bar = (
        has_text
        and _compute_two_level_fraction(bar) > _MIN_BAR_TWO_LEVEL_FRACTION
        and _compute_two_level_fraction(rock_row) < _MAX_ROCK_TWO_LEVEL_FRACTION
    )
    return len(bar) if is_bar else 0


def compute_valid_mask(pixels: NDArray[Any]) -> BoolArray:
    """Mask out padding: a constant value that fills every corner, as around a CT scan.

    An image with few distinct values has no padding, since its corners may belong to a phase.

    Returns:
        A mask with the shape of ``pixels`` that is False in the padding.
    """
    corners = np.ix_(*[[0, -1]] * pixels.ndim)
    corners_differ = np.ptp(pixels[corners].astype(float)) != 0
    if corners_differ or len(_sample_unique_values(pixels)) <= _MAX_PHASE_COUNT:
        return np.ones(pixels.shape, bool)

    components, _ = ndimage.label(pixels == pixels.flat[0])
    return ~np.isin(components, components[corners])


def is_segmented(pixels: NDArray[Any]) -> bool:
    """Return whether an image has at most two distinct values."""
    if len(_sample_unique_values(pixels)) > 2:
        return False
    return bool(np.all((pixels == pixels.min()) | (pixels == pixels.max())))


def _compute_two_level_fraction(pixels: NDArray[Any]) -> float:
    """Return the fraction of the pixels that have one of the two most frequent values."""
    _, counts = np.unique(pixels, return_counts=True)
    return float(np.sort(counts)[-2:].sum() / pixels.size)


def _sample_unique_values(pixels: NDArray[Any]) -> NDArray[Any]:
    return np.unique(subsample_pixels(pixels, _VALUE_SAMPLE_COUNT))
