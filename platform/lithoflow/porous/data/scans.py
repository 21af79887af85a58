"""Reading the pore space of a scan, with the metadata that its file does not store."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray, UInt8Array
from lithoflow.errors import prefix_errors
from lithoflow.io.volumes import (
    VolumeLayout,
    get_region_shape,
    open_volume,
    parse_region,
    parse_shape,
    read_volume,
)
from lithoflow.memory import require_memory
from lithoflow.porous.data.pore_space import PoreValues, pore_space
from lithoflow.porous.processing.plug import PREVIEW_VOXELS, check_no_unmasked_plug
from lithoflow.settings import Settings
from lithoflow.units import Length

_SLAB_VOXELS = 2**26

PackedPoreSpace = UInt8Array
"""A pore space whose last axis is packed into bits by ``np.packbits``."""


def _parse_shape_setting(value: object) -> object:
    """Accept a shape as text or as a sequence."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return parse_shape(text)


class ImageSettings(Settings):
    """How to read an image. Commands, recipes and HTTP requests use the same keys."""

    pore: str | bool | None = None
    """The pore value, a list of labels (``1,2``) or an inclusive range of grey levels (``0..120``).

    Optional only for a boolean image, in which True is pore.
    """

    voxel_size: Length = None
    """The edge length of a voxel with its unit, such as ``5.345um``. Needed for values in mD."""

    shape: Annotated[tuple[int, int, int], BeforeValidator(_parse_shape_setting)] | None = None
    """The shape of a raw file, as ``SLICES,ROWS,COLUMNS``."""

    dtype: str | None = None
    """The NumPy data type of a raw file, such as ``>u2``. By default, ``uint8``."""

    dataset: str | None = None
    """The name of the array to read from a file that contains several."""

    region: str | None = None
    """The part of the image to read, as three Python slices such as ``100:300,:,50:``."""

    @property
    def layout(self) -> VolumeLayout:
        return VolumeLayout(self.shape, self.dtype, self.dataset)

    def read_pore_space(self, path: Path) -> BoolArray:
        """Read the region of the scan at ``path`` as a boolean array in which True is pore."""
        image = read_volume(path, self.layout, self.region)
        with prefix_errors(path):
            return pore_space(image, self.pore)

    def read_shape(self, path: Path) -> tuple[int, ...]:
        """Return the shape of the region, reading as little of the file as its format allows."""
        with open_volume(path, self.layout) as reader:
            return get_region_shape(parse_region(self.region, reader.shape))

    def read_packed(self, path: Path) -> tuple[PackedPoreSpace, tuple[int, ...]]:
        """Read a scan slab by slab, so that only its packed form has to fit in memory.

        Returns:
            The packed pore space of the region, and its unpacked shape.

        Raises:
            InputError: If the file or a setting is invalid, the scan shows an unmasked plug, or
                the memory is insufficient.
        """
        with open_volume(path, self.layout) as reader:
            region = parse_region(self.region, reader.shape)
            planes, rows, columns = region
            shape = get_region_shape(region)
            voxel_count = math.prod(shape)
            require_memory(
                voxel_count // 4, "Storing the packed scan", "Read a part with --region."
            )

            # A slab has at least two planes, because pore_space rejects a single slice.
            slab_count = max(min(voxel_count // _SLAB_VOXELS, shape[0] // 2), 1)
            slab_edges = [shape[0] * index // slab_count for index in range(slab_count + 1)]
            packed = np.empty((*shape[:2], ceil_div(shape[2], 8)), np.uint8)
            for start, stop in pairwise(slab_edges):
                slab_planes = slice(planes.start + start, planes.start + stop)
                slab = reader.read((slab_planes, rows, columns))
                packed[start:stop] = np.packbits(
                    pore_space(slab, self.pore, whole=slab_count == 1), axis=2
                )

            if not packed.any():
                pore_space(slab, self.pore)  # raises the error for a pore value that is absent
            check_no_unmasked_plug(_unpack_preview(packed, shape))
        return packed, shape


class PermeabilityRequest(ImageSettings):
    """How to read an image, and the axis along which to predict its permeability."""

    axis: int = Field(0, ge=0, le=2)
    """The flow axis, numbered as the array is stored."""


def read_pores(path: str | Path, pore: PoreValues | None = None, **settings: Any) -> BoolArray:
    """Read the pore space of a segmented scan.

    Args:
        path: A volume file, or a directory of slices.
        pore: The pore value, several labels (``"1,2"``), or an inclusive range of grey levels
            (``"0..120"``). It is optional only for a boolean image, in which True is pore.
        **settings: ``shape`` and ``dtype`` for a raw file, ``dataset`` for a file with several
            arrays, and ``region`` for a part of the image, such as ``"0:200,:,:"``.

    Returns:
        A 3-D boolean array in which True is pore, with the axes as stored.

    Raises:
        InputError: If the file cannot be read, or a setting is invalid or does not match it.
    """
    return ImageSettings.parse({"pore": pore, **settings}).read_pore_space(Path(path))


def unpack_block(scan: PackedPoreSpace, block: tuple[slice, ...]) -> BoolArray:
    """Unpack a region of ``scan``. Each slice of ``block`` has an explicit start and stop."""
    planes, rows, columns = block
    first_byte, bit_offset = divmod(columns.start, 8)
    packed = scan[planes, rows, first_byte : ceil_div(columns.stop, 8)]
    width = columns.stop - columns.start
    return np.unpackbits(packed, axis=2)[..., bit_offset : bit_offset + width] > 0


def _unpack_preview(scan: PackedPoreSpace, shape: tuple[int, ...]) -> BoolArray:
    """Subsample a scan for plug detection, unpacking one plane at a time."""
    step = ceil_div(min(shape), PREVIEW_VOXELS)
    planes = [np.unpackbits(plane, axis=1)[:, : shape[2] : step] for plane in scan[::step, ::step]]
    return np.array(planes, dtype=bool)
