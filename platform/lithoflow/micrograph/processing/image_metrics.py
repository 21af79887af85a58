"""Full-reference image quality metrics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

from lithoflow.errors import InputError
from lithoflow.memory import require_memory
from lithoflow.micrograph.processing.porosity import segment_pores_otsu
from lithoflow.threads import KernelThreadPool

_BYTES_PER_PIXEL = 16
_HISTOGRAM_BIN_COUNT = 1024
_MAX_RANGE_RATIO = 20  # a larger one between images of different dtypes implies rescaling
_SSIM_WINDOW_SIZE = 7
_SSIM_STRIP_PIXELS = 2**17  # fits in a core's cache


def compare(image: NDArray[Any], reference: NDArray[Any]) -> dict[str, float]:
    """Score an image against a reference.

    The data range of PSNR and SSIM is that of the reference's dtype if it is an 8-bit or 16-bit
    integer, and otherwise the range of the reference's values.

    Args:
        image: A 2-D or 3-D array.
        reference: The ground truth, with the same shape and bit depth.

    Returns:
        ``psnr_db``, ``ssim``, ``histogram_distance`` (0 to 1), and ``porosity`` and
        ``reference_porosity``, for which each image is segmented at its own Otsu threshold.

    Raises:
        InputError: If the shapes or bit depths differ, or memory is insufficient.
    """
    _check_comparable(image, reference)
    require_memory(
        _BYTES_PER_PIXEL * image.size, "Comparing the images", "Compare a smaller region."
    )
    return {
        "psnr_db": compute_psnr_db(image, reference),
        "ssim": _compute_ssim(image, reference),
        "histogram_distance": compute_histogram_distance(image, reference),
        "porosity": float(segment_pores_otsu(image).mean()),
        "reference_porosity": float(segment_pores_otsu(reference).mean()),
    }


def compute_psnr_db(image: NDArray[Any], reference: NDArray[Any]) -> float:
    """Compute the peak signal-to-noise ratio in dB, which is infinite for equal images."""
    difference = np.subtract(image, reference, dtype=np.float32)
    mean_squared_error = np.square(difference).mean(dtype=float)
    if mean_squared_error == 0:
        return np.inf
    return float(10 * np.log10(_get_data_range(reference) ** 2 / mean_squared_error))


def compute_histogram_distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Compute the maximum difference between two cumulative histograms, from 0 to 1.

    >>> compute_histogram_distance(np.array([0, 0, 0, 9]), np.array([0, 9]))
    0.25
    """
    low = float(min(first.min(), second.min()))
    high = float(max(first.max(), second.max()))

    def compute_frequencies(image: NDArray[Any]) -> NDArray[Any]:
        counts, _ = np.histogram(image.astype(np.float32), _HISTOGRAM_BIN_COUNT, (low, high))
        return counts / image.size

    difference = compute_frequencies(first) - compute_frequencies(second)
    return float(np.abs(np.cumsum(difference)).max())


def _check_comparable(image: NDArray[Any], reference: NDArray[Any]) -> None:
    """Reject different shapes, different integer dtypes, and evidently rescaled grey levels."""
    integer_dtypes = {array.dtype.name for array in (image, reference) if array.dtype.kind != "f"}
    smaller_range, larger_range = sorted(map(_compute_value_range, (image, reference)))
    is_rescaled = (
        image.dtype.kind != reference.dtype.kind
        and 0 < _MAX_RANGE_RATIO * smaller_range < larger_range
    )
    if image.shape != reference.shape or len(integer_dtypes) > 1 or is_rescaled:
        raise InputError(
            f"The image has shape {image.shape} and dtype {image.dtype}, but the reference has "
            f"shape {reference.shape} and dtype {reference.dtype}; expected the same shape and "
            "bit depth."
        )


def _compute_ssim(image: NDArray[Any], reference: NDArray[Any]) -> float:
    """Compute the mean SSIM in parallel, over cache-sized strips along the first axis.

    The strips overlap so that every window lies entirely within exactly one of them.
    """
    largest_odd_size = (min(image.shape) - 1) | 1
    window_size = min(_SSIM_WINDOW_SIZE, largest_odd_size)
    data_range = _get_data_range(reference)
    row_count = len(image) - window_size + 1
    rows_per_strip = max(_SSIM_STRIP_PIXELS // image[0].size, 4 * window_size)

    def sum_strip(start: int) -> float:
        strip = slice(start, start + rows_per_strip + window_size - 1)
        mean_ssim = structural_similarity(
            image[strip].astype(np.float32),
            reference[strip].astype(np.float32),
            data_range=data_range,
            win_size=window_size,
        )
        return float(mean_ssim) * min(rows_per_strip, row_count - start)

    with KernelThreadPool() as pool:
        return sum(pool.map(sum_strip, range(0, row_count, rows_per_strip))) / row_count


def _get_data_range(reference: NDArray[Any]) -> float:
    if reference.dtype.kind in "ui" and reference.itemsize <= 2:
        return 256.0**reference.itemsize - 1
    return _compute_value_range(reference) or 1.0


def _compute_value_range(image: NDArray[Any]) -> float:
    return float(image.max()) - float(image.min())
