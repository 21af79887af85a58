"""Statistics that compare a realisation with its source, and measure verbatim copying."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label

from lithoflow.array_types import BoolArray, Float64Array, Int64Array
from lithoflow.micrograph.processing.ccsim.simulation import Realisation
from lithoflow.micrograph.processing.image_metrics import compute_histogram_distance
from lithoflow.micrograph.processing.porosity import segment_pores_otsu

_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
_VERBATIM_WINDOW_SIZE_BY_NDIM = {2: 16, 3: 8}


def compare_realisation(realisation: Realisation, source: NDArray[Any]) -> dict[str, float]:
    """Compare a realisation with its source. Both are segmented at the source's Otsu threshold.

    Returns:
        The metrics that ``lithoflow micrograph simulate`` prints. ``verbatim_share`` is the
        fraction of all small windows that lie within one copied region, and
        ``largest_copy_share`` is the largest such region's fraction of the output.
    """
    pixels, copy_ids = realisation
    lags = select_lags(pixels, source)
    source_variogram = compute_variogram(source, lags)
    variogram_difference = np.abs(compute_variogram(pixels, lags) - source_variogram).sum()

    pore = segment_pores_otsu(pixels, reference=source)
    source_pore = segment_pores_otsu(source)

    window_size = _VERBATIM_WINDOW_SIZE_BY_NDIM[source.ndim]
    min_ids = ndimage.minimum_filter(copy_ids, window_size)
    is_verbatim = min_ids == ndimage.maximum_filter(copy_ids, window_size)
    copied_regions = label(copy_ids - copy_ids.min() + 1, connectivity=1)  # 0 would be background
    largest_copy_size = np.bincount(copied_regions.ravel()).max()

    return {
        "histogram_distance": compute_histogram_distance(pixels, source),
        "variogram_error": float(variogram_difference / (source_variogram.sum() or 1)),
        "porosity": float(pore.mean()),
        "source_porosity": float(source_pore.mean()),
        "connectivity": compute_connectivity(pore),
        "source_connectivity": compute_connectivity(source_pore),
        "verbatim_share": float(is_verbatim.mean()),
        "largest_copy_share": float(largest_copy_size / copy_ids.size),
    }


def compute_variogram(pixels: NDArray[Any], lags: Int64Array) -> Float64Array:
    """Compute half the mean squared difference, with shape (axis_count, lag_count).

    >>> compute_variogram(np.array([[0, 2, 0, 2]] * 3), np.array([1, 2]))
    array([[0., 0.],
           [2., 0.]])
    """
    values = pixels.astype(np.float32)
    semivariances = []
    for axis in range(pixels.ndim):
        lines = np.moveaxis(values, axis, 0)
        semivariances.append([np.square(lines[lag:] - lines[:-lag]).mean() / 2 for lag in lags])
    return np.array(semivariances, float)


def compute_connectivity(pore: BoolArray) -> float:
    """Compute the probability that two random pore pixels are connected through faces.

    >>> compute_connectivity(np.array([[True, False, True]]))
    0.5
    """
    components, _ = ndimage.label(pore)
    component_sizes = np.bincount(components.ravel())[1:].astype(float)
    return float(component_sizes @ component_sizes / max(component_sizes.sum(), 1) ** 2)


def select_lags(pixels: NDArray[Any], source: NDArray[Any]) -> Int64Array:
    """Return the variogram lags, in pixels, up to half the shortest axis of either image."""
    max_lag = min(*pixels.shape, *source.shape) // 2
    return _LAGS[max_lag >= _LAGS]
