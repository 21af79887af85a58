"""Histogram-based selection of the grey level that separates pore from solid."""

from contextlib import suppress

import numpy as np
from skimage import filters

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lithoflow.errors import InputError

THRESHOLD_METHODS = ("otsu", "isodata", "yen", "minimum")
"""The supported methods of scikit-image."""

_BIN_COUNT = 256
_HISTOGRAM_SAMPLE_COUNT = 2e6
_HISTOGRAM_QUANTILES = (0.001, 0.99)


def compute_grey_histogram(
    image: Float32Array, valid_mask: BoolArray
) -> tuple[Int64Array, Float64Array]:
    """Compute the histogram of a regular subsample of an image, without its extreme values.

    The extremes are excluded because a few dense grains would compress all other grey levels
    into a few bins.

    Args:
        image: A smoothed grey image or volume.
        valid_mask: The pixels to count, with the shape of ``image``.

    Returns:
        The pixel count and the central grey level of each bin.

    Raises:
        InputError: If the image is constant apart from its extreme values.
    """
    stride = max(round((image.size / _HISTOGRAM_SAMPLE_COUNT) ** (1 / image.ndim)), 1)
    subsample = (slice(None, None, stride),) * image.ndim
    values = image[subsample][valid_mask[subsample]].astype(float)

    low, high = np.quantile(values, _HISTOGRAM_QUANTILES)
    if low == high:
        raise InputError(
            f"The image has one grey level ({low:.5g}) almost everywhere; expected at least two "
            "phases to threshold."
        )
    counts, edges = np.histogram(values, _BIN_COUNT, (low, high))
    return counts, (edges[1:] + edges[:-1]) / 2


def compute_threshold(
    threshold: str | float, counts: Int64Array, levels: Float64Array, dark_pores: bool
) -> float:
    """Resolve a threshold setting to a grey level.

    Args:
        threshold: A grey level, which is returned as it is, or one of ``THRESHOLD_METHODS``.
        counts: The pixel count of each histogram bin.
        levels: The central grey level of each bin.
        dark_pores: Whether the pores are darker than the solid.

    Returns:
        The grey level that separates pore from solid.

    Raises:
        InputError: If ``threshold`` is invalid, or the method does not separate two phases.
    """
    method = str(threshold).lower()
    if method not in THRESHOLD_METHODS:
        return _parse_grey_level(threshold)

    bin_width = levels[1] - levels[0]
    counts, levels = _exclude_dense_minerals(counts, levels, dark_pores)
    with suppress(RuntimeError):  # raised by the minimum method if the histogram is unimodal
        level = _apply_threshold_method(method, counts, levels) + bin_width / 2

        # A level outside a valley of the histogram has split a single peak in two.
        nearby_counts = counts[np.abs(levels - level) < 2 * bin_width]
        if nearby_counts.mean() < 0.5 * counts.max():
            return float(level)

    raise InputError(
        f"threshold={method} detects no two phases between the grey levels {levels[0]:.5g} and "
        f"{levels[-1]:.5g}. Increase --sigma, or set --threshold to a grey level."
    )


def _parse_grey_level(threshold: str | float) -> float:
    with suppress(ValueError):
        level = float(threshold)
        if np.isfinite(level):
            return level
    raise InputError(
        f"threshold={threshold!r} is invalid; expected a grey level or one of "
        f"{', '.join(THRESHOLD_METHODS)}."
    )


def _exclude_dense_minerals(
    counts: Int64Array, levels: Float64Array, dark_pores: bool
) -> tuple[Int64Array, Float64Array]:
    """Drop the bins far beyond the solid's peak, which would bias the threshold towards them.

    The highest peak is taken for the solid only if it is far from the pores' end of the
    histogram, relative to its own width.
    """
    distance_from_pores = np.abs(levels - levels[0 if dark_pores else -1])
    bin_width = levels[1] - levels[0]
    peak_index = counts.argmax()
    peak_bin_count = np.count_nonzero(counts > counts[peak_index] / 2)  # full width at half maximum

    if distance_from_pores[peak_index] > 2.2 * bin_width * peak_bin_count + 4 * bin_width:
        retained = distance_from_pores <= 1.5 * distance_from_pores[peak_index]
        return counts[retained], levels[retained]
    return counts, levels


def _apply_threshold_method(method: str, counts: Int64Array, levels: Float64Array) -> float:
    # scikit-image loads its functions lazily, so a module-level table would slow down the import.
    functions = {
        "otsu": filters.threshold_otsu,
        "isodata": filters.threshold_isodata,
        "yen": filters.threshold_yen,
        "minimum": filters.threshold_minimum,
    }
    return functions[method](hist=(counts, levels))
