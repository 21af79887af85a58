"""Segmentation of a grey scan into pore and solid, by filtering and thresholding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import filters

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lithoflow.errors import InputError, check_choice
from lithoflow.imaging.thresholding import compute_grey_histogram, compute_threshold
from lithoflow.memory import require_memory
from lithoflow.porous.data.pore_space import check_numeric_volume
from lithoflow.porous.processing.plug import Plug, locate_plug
from lithoflow.threads import KernelThreadPool

Filter = Literal["gaussian", "median", "none"]

_PLANES_PER_SLAB = 32
_BYTES_PER_VOXEL = 7
_MAX_SIGMA_VOXELS = 20
_MIN_FIELD_OF_VIEW_FRACTION = 0.1


@dataclass(frozen=True)
class Segmentation:
    """A pore space, and the histogram from which its threshold was computed.

    Attributes:
        pore: A boolean image in which True is pore.
        porosity: The pore fraction of the image, or of the plug if there is one.
        threshold: The filtered grey level that separates pore from solid.
        counts: The number of voxels in each histogram bin.
        levels: The filtered grey level of each histogram bin.
        plug: The plug to which the segmentation was restricted, if any.
    """

    pore: BoolArray
    porosity: float
    threshold: float
    counts: Int64Array
    levels: Float64Array
    plug: Plug | None


def segment(
    grey: NDArray[Any],
    *,
    smoothing: Filter = "gaussian",
    sigma: float = 1.0,
    threshold: str | float = "otsu",
    dark_pores: bool = True,
    plug: str | None = None,
    axis: int = 0,
) -> Segmentation:
    """Filter a grey image, and threshold it into pore and solid.

    Args:
        grey: A 3-D array of grey levels.
        smoothing: The noise filter: ``gaussian``, ``median`` (3x3x3) or ``none``.
        sigma: The standard deviation of the Gaussian filter in voxels, above 0 and at most 20.
        threshold: A grey level, or the method that computes one: ``otsu``, ``isodata``, ``yen``
            or ``minimum``.
        dark_pores: Whether pores are darker than solid.
        plug: The location of a cylindrical plug, as for ``locate_plug``. Only the plug then
            determines the threshold, and everything outside it becomes solid.
        axis: The axis of the plug and of the reconstruction circle.

    Returns:
        The pore space, with the shape of ``grey``, and its threshold and histogram.

    Raises:
        InputError: If the image or an argument is invalid, the histogram shows no two phases, or
            the memory is insufficient.
    """
    check_numeric_volume(grey)
    if grey.dtype == bool:
        raise InputError(
            "The image is boolean; expected grey levels. It is already segmented, so use it "
            "directly."
        )
    require_memory(_BYTES_PER_VOXEL * grey.size, "Segmentation", "Segment a part with --region.")
    check_choice("smoothing", smoothing, Filter)
    filtered = _filter_volume(grey, smoothing, sigma)
    field_of_view = _find_field_of_view(grey, axis, margin=int(3 * sigma) + 1)

    def apply_threshold(sample_mask: BoolArray, sample_plug: Plug | None) -> Segmentation:
        histogram_mask = np.broadcast_to(sample_mask & field_of_view, grey.shape)
        counts, levels = compute_grey_histogram(filtered, histogram_mask)
        level = compute_threshold(threshold, counts, levels, dark_pores)
        pore = (filtered <= level if dark_pores else filtered > level) & sample_mask
        porosity = float(pore.mean() / sample_mask.mean())
        return Segmentation(pore, porosity, level, counts, levels, sample_plug)

    unmasked = apply_threshold(np.array(True), None)
    if not plug or plug == "none":
        return unmasked

    located_plug = locate_plug(unmasked.pore, axis, plug)
    plug_mask = np.expand_dims(located_plug.compute_section_mask(grey.shape), axis)
    return apply_threshold(plug_mask, located_plug)


def _find_field_of_view(grey: NDArray[Any], axis: int, margin: int) -> BoolArray:
    """Exclude the constant padding around a reconstruction circle, plus ``margin`` voxels.

    Returns:
        A mask that broadcasts to the shape of ``grey``.
    """
    corner_value = grey[0, 0, 0]
    is_padding = (grey.min(axis=axis) == corner_value) & (grey.max(axis=axis) == corner_value)
    has_padded_corners = is_padding[[0, 0, -1, -1], [0, -1, 0, -1]].all()
    if has_padded_corners:
        field_of_view = ~ndimage.binary_dilation(is_padding, iterations=margin)
        if field_of_view.mean() > _MIN_FIELD_OF_VIEW_FRACTION:
            return np.expand_dims(field_of_view, axis)
    return np.array(True)


def _filter_volume(grey: NDArray[Any], smoothing: Filter, sigma: float) -> Float32Array:
    """Apply the filter to overlapping slabs, in parallel."""
    if not 0 < sigma <= _MAX_SIGMA_VOXELS:
        raise InputError(
            f"sigma is {sigma}; expected more than 0 and at most {_MAX_SIGMA_VOXELS} voxels."
        )
    filter_by_name: dict[Filter, Callable[[Float32Array], NDArray[Any]]] = {
        "gaussian": partial(filters.gaussian, sigma=sigma, preserve_range=True),
        "median": partial(filters.median, footprint=np.ones((3, 3, 3))),
        "none": np.asarray,
    }
    apply_filter = filter_by_name[smoothing]
    filtered = np.empty(grey.shape, np.float32)
    halo = int(4 * sigma) + 1

    def filter_slab(start: int) -> None:
        stop = start + _PLANES_PER_SLAB
        halo_start = max(start - halo, 0)
        slab = apply_filter(grey[halo_start : stop + halo].astype(np.float32))
        filtered[start:stop] = slab[start - halo_start : stop - halo_start]

    with KernelThreadPool() as pool:
        list(pool.map(filter_slab, range(0, len(grey), _PLANES_PER_SLAB)))
    return filtered
