"""Reading 3-D volumes, whole or in part, and writing them. Nothing is unpickled."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import tifffile

from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.atomic import check_suffix, write_atomically
from lithoflow.io.volumes.base import (
    Region,
    Volume,
    VolumeLayout,
    VolumeReader,
    check_read_size,
    format_region,
    get_region_shape,
    parse_region,
    parse_shape,
)
from lithoflow.io.volumes.hdf5 import open_hdf5, open_matlab
from lithoflow.io.volumes.images import open_slices, open_tiff
from lithoflow.io.volumes.numpy_files import open_npy, open_npz
from lithoflow.io.volumes.raw import open_metaimage, open_raw

__all__ = [
    "VolumeLayout",
    "format_region",
    "get_region_shape",
    "open_volume",
    "parse_region",
    "parse_shape",
    "read_volume",
    "write_volume",
]

Opener = Callable[[Path, VolumeLayout], AbstractContextManager[VolumeReader]]
OPENERS: dict[str, Opener] = {
    ".npy": open_npy,
    ".npz": open_npz,
    **dict.fromkeys([".tif", ".tiff"], open_tiff),
    **dict.fromkeys([".raw", ".bin"], open_raw),
    **dict.fromkeys([".mhd", ".mha"], open_metaimage),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".nc", ".nc4"], open_hdf5),
    ".mat": open_matlab,
}
WRITABLE_VOLUME_SUFFIXES = (".npy", ".npz", ".tif", ".tiff")


def read_volume(
    path: Path, layout: VolumeLayout | None = None, region: str | None = None
) -> Volume:
    """Read a 3-D array, with the axis order and the dtype in which it is stored.

    Args:
        path: A file with a suffix in ``OPENERS``, or a directory of slices.
        layout: What the file itself does not state.
        region: The part to read, such as ``0:200,:,50:``.

    Raises:
        InputError: If the file is missing, corrupt, not a volume or too large for memory.
    """
    with open_volume(path, layout) as reader:
        return reader.read(parse_region(region, reader.shape))


@contextmanager
def open_volume(path: Path, layout: VolumeLayout | None = None) -> Iterator[VolumeReader]:
    """Open a volume for reading regions. Errors within the block are prefixed with ``path``."""
    layout = layout or VolumeLayout()
    with (
        prefix_errors(path),
        translate_decode_errors(),
        _select_opener(path, layout)(path, layout) as reader,
    ):
        if len(reader.shape) != 3 or 0 in reader.shape:
            raise InputError(
                f"is {len(reader.shape)}-D with shape {reader.shape}. Give a 3-D volume: the "
                "whole stack of slices, with one value for each voxel."
            )
        if layout.shape and layout.shape != reader.shape:
            raise InputError(f"has the shape {reader.shape}, not {layout.shape}. Omit --shape.")

        def read_region(region: Region) -> Volume:
            check_read_size(math.prod(get_region_shape(region)) * reader.dtype.itemsize)
            return reader.read(region)

        yield VolumeReader(reader.shape, reader.dtype, read_region)


def write_volume(path: Path, volume: Volume) -> None:
    """Write an array atomically, in the format of the path's suffix."""
    check_suffix(path, WRITABLE_VOLUME_SUFFIXES)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, volume)
            case ".npz":
                np.savez_compressed(file, volume=volume)
            case _:
                tifffile.imwrite(file, volume, photometric="minisblack")


def _select_opener(path: Path, layout: VolumeLayout) -> Opener:
    if not path.exists():
        raise InputError("no such file. Check the path.")
    if path.is_dir():
        return open_slices
    if path.suffix.lower() not in OPENERS and not layout.shape:
        raise InputError(
            f"not a supported volume format. Give one of {', '.join(OPENERS)}, a directory of "
            "slices, or the --shape of a raw file."
        )
    return OPENERS.get(path.suffix.lower(), open_raw)
