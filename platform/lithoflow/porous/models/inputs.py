"""Conversion of samples to the inputs of each kind of model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lithoflow.array_types import BoolArray, Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.ml.lazy_array import LazyArray
from lithoflow.porous.data.deepore import MAP_REACH, MAP_SIZE
from lithoflow.porous.models.base import ModelInputs, ModelSettings
from lithoflow.porous.models.networks.cnn3d import CONVOLUTION_COUNT
from lithoflow.porous.models.registry import get_model_kind
from lithoflow.porous.processing.morphology import SEQUENCE_NAMES
from lithoflow.porous.processing.sample_features import SampleRow

ImageLoader = Callable[[int], NDArray[Any]]
"""Returns a sample's pore space with the flow axis first, or its mid-plane maps if it has none."""

# Most distances are under 8 pixels, an eighth of MAP_REACH, so this scales them to about 1.
_MAP_GAIN = 8


def build_model_inputs(
    settings: ModelSettings, step_count: int, rows: Sequence[SampleRow], load_image: ImageLoader
) -> tuple[ModelInputs, Float64Array]:
    """Build the inputs of a model.

    Args:
        settings: The model's settings, including its ``kind``.
        step_count: The length to which slice sequences are resampled.
        rows: The features of each sample.
        load_image: Loads an image by its index in ``rows``. Only image models call it.

    Returns:
        The inputs, and for each sample the offset that is added to the model's output to give
        log10 k. Images are loaded lazily; other inputs have shape (samples, steps, channels).
    """
    zero_offsets = np.zeros(len(rows))
    indices = np.arange(len(rows))

    def load_voxels(index: int) -> Float32Array:
        return downsample_voxels(load_image(index), settings["shrink"])

    def load_maps(index: int) -> Float32Array:
        return _prepare_maps(load_image(index), settings["size"])

    match get_model_kind(settings["kind"]).input_type:
        case "traits":
            traits = np.array([[row["traits"]] for row in rows])
            return traits, np.log10([row["estimate_voxel2"] for row in rows])
        case "voxels":
            return LazyArray(load_voxels, indices), zero_offsets
        case "midplanes":
            return LazyArray(load_maps, indices), zero_offsets
        case "sequences":
            return np.array([resample_sequences(row, step_count) for row in rows]), zero_offsets


def resample_sequences(row: SampleRow, step_count: int) -> Float64Array:
    """Average the slice sequences to shape (step_count, 3), with the Euler number per pixel."""
    _, height, width = row["shape"]
    sequences = np.column_stack([row[f"{name}_sequence"] for name in SEQUENCE_NAMES])
    slice_count = len(sequences)

    cumulative = np.cumulative_sum(sequences / (1, 1, height * width), axis=0, include_initial=True)
    edges = np.linspace(0, slice_count, step_count + 1)
    cumulative_at_edges = np.column_stack(
        [np.interp(edges, range(len(cumulative)), column) for column in cumulative.T]
    )
    return np.diff(cumulative_at_edges, axis=0) * step_count / slice_count


def check_cnn3d_shape(shape: tuple[int, ...], shrink: int) -> None:
    """Raise an InputError if the 3-D CNN's strided convolutions reduce ``shape`` to nothing."""
    min_size = shrink * 2**CONVOLUTION_COUNT
    if min(shape) < min_size:
        raise InputError(
            f"An image of shape {shape} is too small for the 3-D CNN; with cnn3d.shrink={shrink}, "
            f"expected at least {min_size} voxels along each axis."
        )


def downsample_voxels(pore: BoolArray, shrink: int) -> Float32Array:
    """Average a pore space over cubes of ``shrink`` voxels.

    Returns:
        One channel, of shape (1, *(pore.shape // shrink)), from -1 for solid to 1 for pore.

    Raises:
        InputError: If the result is too small for the 3-D CNN.
    """
    check_cnn3d_shape(pore.shape, shrink)
    pore_counts: NDArray[Any] = pore
    for size in pore.shape:
        # Each iteration sums along the first axis, and then moves that axis to the end.
        blocks = pore_counts[: size - size % shrink].reshape(-1, shrink, *pore_counts.shape[1:])
        pore_counts = np.moveaxis(blocks.sum(axis=1, dtype=np.uint16), 0, -1)
    return (pore_counts[None] * (2 / shrink**3) - 1).astype(np.float32, order="C")


def compute_midplane_maps(pore: BoolArray) -> Float32Array:
    """Compute the signed distance maps of the three mid-planes, as DeePore does.

    Returns:
        Shape (3, MAP_SIZE, MAP_SIZE), in units of MAP_REACH pixels, and positive in the pores.
    """
    maps = []
    for axis, size in enumerate(pore.shape):
        plane = pore.take(size // 2, axis)
        signed_distance = _compute_clipped_distance(plane) - _compute_clipped_distance(~plane)
        maps.append(_pool_maximum(signed_distance, MAP_SIZE))
    return np.divide(maps, MAP_REACH, dtype=np.float32)


def _prepare_maps(image: NDArray[Any], size: int) -> Float32Array:
    """Pool and scale the mid-plane maps of ``image``, which is a pore space or the maps."""
    maps = compute_midplane_maps(image) if image.dtype == bool else image
    return np.array([_pool_maximum(distance_map, size) for distance_map in maps]) * _MAP_GAIN


def _compute_clipped_distance(plane: BoolArray) -> Float64Array:
    """Return each pixel's distance to the nearest False pixel, at most MAP_REACH."""
    if plane.all():
        return np.full(plane.shape, float(MAP_REACH))
    return np.minimum(ndimage.distance_transform_edt(plane), MAP_REACH)


def _pool_maximum(values: NDArray[Any], size: int) -> NDArray[Any]:
    """Take the maximum over each of ``size`` equal intervals of every axis."""
    for axis, length in enumerate(values.shape):
        values = np.maximum.reduceat(values, np.arange(size) * length // size, axis)
    return values
