"""Figures of super-resolved images."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array, Int64Array

_CROP_SIZE = 40  # low-resolution pixels along each axis
_DISPLAY_PERCENTILES = (0.2, 99.8)
_BIN_COUNT = 64


def plot_comparison(
    low_resolution: NDArray[Any], predictions: Mapping[str, NDArray[Any]], target: NDArray[Any]
) -> Figure:
    """Plot the highest-contrast crop of an input, its predictions and its target.

    A volume is shown by its middle slice across the shortest axis. The histograms below the crops
    count all pixels.

    Args:
        low_resolution: The 2-D or 3-D input.
        predictions: Images with the shape of ``target``, by panel title.
        target: The high-resolution ground truth.
    """
    images = {"low resolution": low_resolution, **predictions, "ground truth": target}
    slice_axis = int(np.argmin(low_resolution.shape))

    def extract_plane(image: NDArray[Any], scale: int) -> NDArray[Any]:
        if image.ndim == 2:
            return image
        return image.take(low_resolution.shape[slice_axis] // 2 * scale + scale // 2, slice_axis)

    input_plane = extract_plane(low_resolution, scale=1)
    top, left = _find_highest_contrast_crop(input_plane)
    row_count, column_count = np.minimum(input_plane.shape, _CROP_SIZE)
    panel_height = 2.4 * min(row_count / column_count, 1.3)
    figure = Figure(figsize=(2.5 * len(images), panel_height + 2.6), layout="constrained")
    axes = figure.subplot_mosaic(
        [list(images), ["histogram"] * len(images)], height_ratios=(panel_height, 1.8)
    )

    low, high = np.percentile(target, _DISPLAY_PERCENTILES)
    for title, image in images.items():
        scale = len(image) // len(low_resolution)
        rows = slice(top * scale, (top + _CROP_SIZE) * scale)
        columns = slice(left * scale, (left + _CROP_SIZE) * scale)
        crop = extract_plane(image, scale)[rows, columns]
        axes[title].imshow(crop, "gray", vmin=low, vmax=high, interpolation="nearest")
        axes[title].set(title=title, xticks=[], yticks=[])

    bin_edges = _compute_bin_edges(low, high, target.dtype)
    colours = {title: f"C{index}" for index, title in enumerate(predictions)}
    for title, colour in (colours | {"ground truth": "black"}).items():
        counts, _ = np.histogram(images[title], bin_edges)
        axes["histogram"].stairs(counts / images[title].size, bin_edges, label=title, color=colour)
    axes["histogram"].set(xlabel="Grey level", ylabel="Fraction of pixels")
    axes["histogram"].legend()
    return figure


def plot_input_and_output(low_resolution: NDArray[Any], high_resolution: NDArray[Any]) -> Figure:
    """Plot the centre of a model's input and output, at a zoom that resolves the pixels."""
    centre = np.array(low_resolution.shape) // 2
    radii = np.array([0] * (low_resolution.ndim - 2) + [_CROP_SIZE] * 2)
    starts = (centre - radii).clip(0)
    stops = centre + radii.clip(1)
    low, high = np.percentile(low_resolution, _DISPLAY_PERCENTILES)

    figure = Figure(figsize=(10, 5.3), layout="constrained")
    images = {"Input": low_resolution, "Output": high_resolution}
    for axes, (name, image) in zip(figure.subplots(1, 2), images.items(), strict=True):
        scale = len(image) // len(low_resolution)
        crop = image[*map(slice, starts * scale, stops * scale, strict=True)]
        plane = crop[len(crop) // 2] if crop.ndim == 3 else crop
        axes.imshow(plane, "gray", vmin=low, vmax=high, interpolation="nearest")

        shape_text = " x ".join(map(str, image.shape))
        extent_text = f"centre of {shape_text}" if crop.size < image.size else shape_text
        axes.set(title=f"{name}, {extent_text}", xticks=[], yticks=[])
    return figure


def _find_highest_contrast_crop(plane: NDArray[Any]) -> Int64Array:
    """Return the corner of the crop with the highest standard deviation, on a half-crop grid."""

    def compute_crop_std(corner: Int64Array) -> float:
        return plane[*map(slice, corner, corner + _CROP_SIZE, strict=True)].std()

    grid_shape = [max(2 * size // _CROP_SIZE - 1, 1) for size in plane.shape]
    corners = (np.multiply(index, _CROP_SIZE // 2) for index in np.ndindex(*grid_shape))
    return max(corners, key=compute_crop_std)


def _compute_bin_edges(low: float, high: float, dtype: np.dtype[Any]) -> Float64Array:
    """Return histogram edges. For an integer dtype, every bin spans as many integers."""
    if dtype.kind == "f":
        return np.linspace(low, high, _BIN_COUNT + 1)
    bin_width = np.ceil((high - low + 1) / _BIN_COUNT)
    return np.arange(np.floor(low), high + 2, bin_width) - 0.5
