"""Pore segmentation of a micrograph, its porosity and its pore-size distribution."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.imaging.local_thickness import compute_local_thickness
from lithoflow.imaging.thresholding import compute_grey_histogram, compute_threshold
from lithoflow.memory import require_memory
from lithoflow.micrograph.data.borders import compute_valid_mask, is_segmented
from lithoflow.micrograph.data.images import Micrograph

_BYTES_PER_PIXEL = 16
_MAX_SIGMA = 20
_PERCENTILES = (10, 50, 90)


def measure(
    micrograph: Micrograph,
    threshold: str | float = "otsu",
    sigma: float = 1,
    *,
    dark_pores: bool = True,
) -> dict[str, Any]:
    """Measure the porosity and the pore-size distribution of an image or a volume.

    The pore size at a pixel is the diameter of the largest disc or ball in the pores that covers
    it. An image with two values is neither smoothed nor thresholded. In a boolean image, True is
    pore.

    Args:
        micrograph: The image or volume.
        threshold: A grey level, or ``"otsu"``, ``"isodata"``, ``"yen"`` or ``"minimum"``.
        sigma: The standard deviation of the Gaussian smoothing, in pixels, from 0 to 20.
        dark_pores: Whether the pores are darker than the solid.

    Returns:
        The keys of ``lithoflow micrograph measure --json``: ``porosity``, ``padding_share`` (the
        fraction of the pixels that are excluded as padding), ``threshold``, ``pixel_um``,
        ``bar_rows``, the percentiles ``d10``, ``d50`` and ``d90`` with the suffixes ``_pixels``
        and ``_um``, and the size classes under ``sizes``. Lengths in micrometres are None if the
        pixel size is unknown.

    Raises:
        InputError: If ``threshold`` or ``sigma`` is invalid, the threshold method does not
            separate two phases, or memory is insufficient.
    """
    pixels, pixel_um, bar_rows = micrograph
    require_memory(
        _BYTES_PER_PIXEL * pixels.size, "Measuring the image", "Measure a smaller region."
    )
    valid_mask = compute_valid_mask(pixels)
    pore, threshold_level = _segment_pores(pixels, valid_mask, threshold, sigma, dark_pores)
    fraction_by_diameter = compute_local_thickness(np.ascontiguousarray(pore))
    percentiles = _compute_size_percentiles(fraction_by_diameter)

    def to_um(diameter: float | None) -> float | None:
        return float(diameter * pixel_um) if pixel_um and diameter else None

    return {
        "porosity": float(pore.mean() / valid_mask.mean()),
        "padding_share": float(1 - valid_mask.mean()),
        "threshold": threshold_level,
        "pixel_um": pixel_um,
        "bar_rows": bar_rows,
        **{f"d{percent}_pixels": diameter for percent, diameter in percentiles.items()},
        **{f"d{percent}_um": to_um(diameter) for percent, diameter in percentiles.items()},
        "sizes": [
            {"from_pixels": diameter, "from_um": to_um(diameter), "share": fraction}
            for diameter, fraction in fraction_by_diameter.items()
        ],
    }


def segment_pores_otsu(pixels: NDArray[Any], reference: NDArray[Any] | None = None) -> BoolArray:
    """Mark the pixels at or below the Otsu threshold of ``reference``, by default ``pixels``.

    Image comparisons use this rule because it applies no smoothing and accepts any histogram.
    A boolean image is returned unchanged.
    """
    from skimage.filters import threshold_otsu

    if pixels.dtype == bool:
        return pixels
    if reference is None:
        reference = pixels
    if reference.dtype.kind in "iu" and reference.dtype.itemsize > 2:
        # scikit-image would make one bin for each integer between the extremes.
        level_count = int(reference.max()) - int(reference.min())
        if level_count > np.iinfo(np.uint16).max:
            reference = reference.astype(float)
    return pixels <= threshold_otsu(reference.ravel())


def _segment_pores(
    pixels: NDArray[Any],
    valid_mask: BoolArray,
    threshold: str | float,
    sigma: float,
    dark_pores: bool,
) -> tuple[BoolArray, float | None]:
    """Return the pore mask and the threshold level, which is None for a segmented image."""
    if pixels.dtype == bool:
        return pixels, None

    low = pixels.min()
    high = pixels.max()
    if low < high and is_segmented(pixels):
        return pixels == (low if dark_pores else high), None

    if not 0 <= sigma <= _MAX_SIGMA:
        raise InputError(f"sigma={sigma} is out of range; expected 0 to {_MAX_SIGMA} pixels.")
    smoothed = ndimage.gaussian_filter(np.where(valid_mask, pixels, 0).astype(np.float32), sigma)
    if not valid_mask.all():
        # Normalised convolution keeps the padding from darkening the adjacent rock.
        smoothed /= ndimage.gaussian_filter(valid_mask.astype(np.float32), sigma) + 1e-30

    counts, levels = compute_grey_histogram(smoothed, valid_mask)
    threshold_level = compute_threshold(threshold, counts, levels, dark_pores)
    pore = smoothed <= threshold_level if dark_pores else smoothed > threshold_level
    return pore & valid_mask, threshold_level


def _compute_size_percentiles(fraction_by_diameter: dict[int, float]) -> dict[int, float | None]:
    """Return the minimum diameter of the size class that contains each percentile."""
    if not fraction_by_diameter:
        return dict.fromkeys(_PERCENTILES)

    diameters = np.array(list(fraction_by_diameter), float)
    cumulative_percent = 100 * np.cumsum(list(fraction_by_diameter.values()))
    return {
        percent: diameters[np.searchsorted(cumulative_percent, percent)] for percent in _PERCENTILES
    }
