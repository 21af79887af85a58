"""Cross-correlation simulation (CCSIM): new images or volumes from the patches of a source."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from lithoflow.array_types import Int64Array
from lithoflow.errors import InputError
from lithoflow.memory import require_memory
from lithoflow.micrograph.processing.ccsim.boundary_cut import compute_cut_mask
from lithoflow.micrograph.processing.ccsim.patch_selection import PatchSelector
from lithoflow.micrograph.processing.resampling import slice_cube, subsample_pixels
from lithoflow.settings import Settings

type MaskedArray = np.ma.MaskedArray[Any, Any]

_BYTES_PER_PIXEL = 30
_DEFAULT_BLOCK_SIZE_BY_NDIM = {2: 80, 3: 32}
_MIN_BLOCK_SIZE = 4
_MIN_DEFAULT_OVERLAP = 2
_MAX_CATEGORY_COUNT = 16
_MAX_DETECTED_CATEGORY_COUNT = 8  # an image with more values is grey, unless declared categorical
_CATEGORY_SAMPLE_COUNT = 10**4


class SimulationOptions(Settings):
    """The parameters of CCSIM."""

    block: Annotated[int, Field(ge=_MIN_BLOCK_SIZE, le=512)] | None = None
    """The block size. By default 80 pixels or 32 voxels, and at most a third of the source."""

    overlap: PositiveInt | None = None
    """The overlap of adjacent blocks, in pixels. By default a fifth of the block size."""

    candidates: PositiveInt = 8
    """The number of best-matching patches from which each block is drawn."""

    categorical: bool | None = None
    """Whether the values are categories. By default, true for up to 8 distinct values."""


class Realisation(NamedTuple):
    """A simulated image or volume.

    Attributes:
        pixels: The values, in the source's dtype.
        copy_ids: For each pixel, a code of its offset from the source pixel. It is constant within
            a region that was copied verbatim.
    """

    pixels: NDArray[Any]
    copy_ids: Int64Array


def simulate(
    source: NDArray[Any],
    shape: Sequence[int] | None = None,
    seed: int = 0,
    known: MaskedArray | None = None,
    **options: Any,
) -> Realisation:
    """Simulate an image or a volume with the texture of ``source``.

    Args:
        source: A 2-D or 3-D array of grey levels or categories.
        shape: The output shape. By default that of ``known``, or else that of ``source``.
        seed: The random seed.
        known: Conditioning data with the output's shape. Its unmasked pixels are preserved.
        **options: ``block`` and ``overlap`` in pixels, ``candidates`` and ``categorical``. See
            ``SimulationOptions``.

    Returns:
        The realisation, whose ``pixels`` have the dtype of ``source``.

    Raises:
        InputError: If the shapes, options or known values are inconsistent with the source, or
            memory is insufficient.
    """
    config = SimulationOptions.parse(options)
    shape = tuple(shape or (source.shape if known is None else known.shape))
    block_size, overlap = _resolve_block_geometry(source, shape, config)
    stride = block_size - overlap
    require_memory(
        _BYTES_PER_PIXEL * prod(shape), f"A realisation of shape {shape}", "Use a smaller shape."
    )
    categories = _find_categories(source, config.categorical)
    rng = np.random.default_rng(seed)
    selector = PatchSelector(source, categories, block_size, stride, config.candidates, rng)

    # The canvas consists of whole blocks, and is cropped to the output shape at the end.
    block_starts = [range(0, max(size - overlap, 1), stride) for size in shape]
    canvas_shape = [starts[-1] + block_size for starts in block_starts]
    output_region = tuple(map(slice, shape))
    pixels = np.zeros(canvas_shape, source.dtype)
    copy_ids = np.zeros(canvas_shape, np.int64)
    is_filled = np.zeros(canvas_shape, bool)
    is_fixed = np.zeros(canvas_shape, bool)
    if known is not None:
        _check_conditioning_data(known, shape, source.dtype, categories)
        pixels[output_region] = known.filled(0)
        is_fixed[output_region] = ~np.ma.getmaskarray(known)
    offset_multipliers = np.cumprod([1, *np.add(canvas_shape, source.shape)[:-1]])

    for block_corner in product(*block_starts):
        block = slice_cube(block_corner, block_size)
        template = selector.encode_channels(pixels[block])
        weights = is_filled[block].astype(np.float32)
        fixed_count = np.count_nonzero(is_fixed[block])
        if fixed_count:
            # Even sparse conditioning data weigh as much in total as the overlap.
            weights[is_fixed[block]] = max(weights.sum() / fixed_count, 1)

        source_corner = selector.select_patch(
            template, weights, block_corner, cache_energy=not fixed_count
        )
        patch = source[slice_cube(source_corner, block_size)]

        errors = np.square(selector.encode_channels(patch) - template).sum(axis=0)
        paste_mask = ~is_fixed[block]
        for axis in np.flatnonzero(block_corner).tolist():
            band = (slice(None),) * axis + (slice(overlap),)
            paste_mask[band] &= compute_cut_mask(errors[band], axis) | ~is_filled[block][band]

        copy_id = np.subtract(source_corner, block_corner) @ offset_multipliers
        np.copyto(pixels[block], patch, where=paste_mask)
        np.copyto(copy_ids[block], copy_id, where=paste_mask)
        is_filled[block] = True

    return Realisation(pixels[output_region].copy(), copy_ids[output_region])


def _resolve_block_geometry(
    source: NDArray[Any], shape: tuple[int, ...], config: SimulationOptions
) -> tuple[int, int]:
    """Validate the shapes, and return the block size and the overlap in pixels."""
    if source.ndim not in (2, 3) or len(shape) != source.ndim or min(shape) < 1:
        raise InputError(
            f"shape={shape} is incompatible with a source of shape {source.shape}; expected a "
            "2-D or 3-D source, and one positive size for each of its axes."
        )

    default_block_size = min(_DEFAULT_BLOCK_SIZE_BY_NDIM[source.ndim], min(source.shape) // 3)
    block_size = config.block or max(default_block_size, _MIN_BLOCK_SIZE)
    overlap = config.overlap or max(block_size // 5, _MIN_DEFAULT_OVERLAP)
    if block_size >= min(source.shape) or 2 * overlap > block_size:
        raise InputError(
            f"block={block_size} and overlap={overlap} are invalid for a source of shape "
            f"{source.shape}; expected a block smaller than the source and at least twice the "
            "overlap."
        )
    return block_size, overlap


def _find_categories(source: NDArray[Any], categorical: bool | None) -> NDArray[Any]:
    """Return the distinct values of a categorical source, or an empty array for a grey one."""
    if categorical is False:
        return np.empty(0)
    if categorical is None:
        sampled_values = np.unique(subsample_pixels(source, _CATEGORY_SAMPLE_COUNT))
        if len(sampled_values) > _MAX_DETECTED_CATEGORY_COUNT:
            return np.empty(0)

    values = np.unique(source)
    if len(values) <= _MAX_CATEGORY_COUNT:
        return values
    if categorical:
        raise InputError(
            f"The source has {len(values)} distinct values; expected at most "
            f"{_MAX_CATEGORY_COUNT} for a categorical simulation. Simulate it as a grey image."
        )
    return np.empty(0)


def _check_conditioning_data(
    known: MaskedArray,
    shape: tuple[int, ...],
    source_dtype: np.dtype[Any],
    categories: NDArray[Any],
) -> None:
    """Raise an InputError unless ``known`` has the output's shape and the source's values."""
    if known.shape != shape:
        raise InputError(f"known has shape {known.shape}; expected the output shape {shape}.")

    is_categorical = len(categories) > 0
    if not is_categorical and known.dtype.kind != "f" and known.dtype.name != source_dtype.name:
        raise InputError(
            f"known has dtype {known.dtype}; expected the source's dtype {source_dtype}."
        )

    values = known.compressed()
    with np.errstate(invalid="ignore"):
        is_invalid = ~np.isclose(values.astype(source_dtype), values)
    if is_categorical:
        is_invalid |= ~np.isin(values, categories)
    if is_invalid.any():
        raise InputError(
            f"known contains {values[is_invalid][0]}, which is not a valid value of the source. "
            "If it marks the unknown pixels, pass it as --unknown."
        )
