"""Raw voxel files, described by the user or by a MetaImage header."""

import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from lithoflow.errors import InputError
from lithoflow.io.volumes.base import (
    Volume,
    VolumeLayout,
    VolumeReader,
    check_cubic_voxels,
    check_read_size,
    parse_shape,
)

_MAX_HEADER_BYTES = 2**16
_DTYPE_PATTERN = r"u?int(8|16|32|64)|float(32|64)|[<>][uif][248]"
_ELEMENT_TYPES = {
    "MET_UCHAR": "u1", "MET_CHAR": "i1", "MET_USHORT": "u2", "MET_SHORT": "i2",
    "MET_UINT": "u4", "MET_INT": "i4", "MET_FLOAT": "f4", "MET_DOUBLE": "f8",
}  # fmt: skip
_COMMON_DTYPES_BY_SIZE: dict[float, str] = {1: "uint8", 2: "uint16", 4: "float32"}

# The check of the axis order.
_MIN_CHECKED_SIZE = 16
_MAX_SAMPLED_VOXELS = 2**17
_MAX_ROUGHNESS_RATIO = 0.6


@contextmanager
def open_raw(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open a file without a header, in which the last axis varies fastest."""
    if not layout.shape:
        raise InputError(
            f"is raw, with {path.stat().st_size:,} bytes. Give --shape SLICES,ROWS,COLUMNS and, "
            "unless it is uint8, --dtype; or give its .mhd header."
        )
    dtype = layout.dtype or "uint8"
    if not re.fullmatch(_DTYPE_PATTERN, dtype):
        raise InputError(f"{dtype} is not a voxel type, such as uint8, uint16, '>u2' or float32.")
    voxels = _map_voxels(path, layout.shape, np.dtype(dtype), 0)
    _check_axis_order(voxels)
    yield VolumeReader.from_array(voxels)


@contextmanager
def open_metaimage(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open an .mhd header with its data file, or an .mha file. The axes are z, y and x."""
    header, header_bytes = _read_header(path)
    if header["ndims"] != "3" or header.get("elementnumberofchannels", "1") != "1":
        raise InputError("is not a 3-D image with one channel. Export it as one.")
    spacing = header.get("elementspacing", "1").replace(",", ".").split()
    check_cubic_voxels([float(size) for size in spacing])
    element_type = header["elementtype"].upper()
    if element_type not in _ELEMENT_TYPES:
        raise InputError(f"holds {element_type}. Export it as one of {', '.join(_ELEMENT_TYPES)}.")

    flags = {key for key, value in header.items() if value.lower() == "true"}
    byte_order = ">" if flags & {"binarydatabyteordermsb", "elementbyteordermsb"} else "<"
    dtype = np.dtype(byte_order + _ELEMENT_TYPES[element_type])
    shape = parse_shape(",".join(header["dimsize"].split()))[::-1]
    size_bytes = math.prod(shape) * dtype.itemsize

    data_path = find_data_file(path)
    if not data_path.is_file():
        raise InputError(
            f"names the data file {header['elementdatafile']}. Put that file beside the header."
        )
    offset = header_bytes if data_path == path else int(header.get("headersize", 0))
    if "compresseddata" in flags:
        check_read_size(size_bytes)
        data = zlib.decompressobj().decompress(data_path.read_bytes()[offset:], size_bytes + 1)
        yield VolumeReader.from_array(np.frombuffer(data, dtype).reshape(shape))
    else:
        if offset == -1:  # The voxels are the last bytes of the file.
            offset = max(data_path.stat().st_size - size_bytes, 0)
        yield VolumeReader.from_array(_map_voxels(data_path, shape, dtype, offset))


def find_data_file(path: Path) -> Path:
    """Return the file that holds the voxels of a MetaImage header."""
    header, _ = _read_header(path)
    name = header["elementdatafile"]
    if name.upper() == "LOCAL":
        return path
    # Directories are ignored, so that an uploaded header cannot name a file of the server.
    return path.parent / re.split(r"[/\\]", name)[-1]


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """Return the header's values under lower-case keys, and its size in bytes."""
    header = {}
    with path.open("rb") as file:
        while "elementdatafile" not in header and file.tell() < _MAX_HEADER_BYTES:
            line = file.readline(_MAX_HEADER_BYTES)
            if not line:
                break
            key, _, value = line.decode("utf-8-sig", "replace").partition("=")
            header[key.strip().lower()] = value.strip()
        header_bytes = file.tell()
    for key in "NDims", "DimSize", "ElementType", "ElementDataFile":
        if not header.get(key.lower()):
            raise InputError(f"has no line `{key} = ...`, and may be truncated. Export it again.")
    return header, header_bytes


def _map_voxels(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int) -> Volume:
    size_bytes = path.stat().st_size - offset
    voxel_count = math.prod(shape)
    expected_bytes = voxel_count * dtype.itemsize
    if size_bytes != expected_bytes:
        matching_dtype = _COMMON_DTYPES_BY_SIZE.get(size_bytes / voxel_count)
        suggestion = f"{matching_dtype} would fit. " if matching_dtype else ""
        raise InputError(
            f"has {size_bytes:,} bytes of voxels, but the shape {shape} of {dtype.name} needs "
            f"{expected_bytes:,}. {suggestion}The shape or the type is wrong, or the file is "
            "truncated."
        )
    return np.memmap(path, dtype, "r", offset, shape)


def _check_axis_order(voxels: Volume) -> None:
    """Reject a permuted shape, which matches the file's size but misaligns its rows."""
    if min(voxels.shape) < _MIN_CHECKED_SIZE:
        return
    flat = voxels.reshape(-1)
    start = len(flat) // 3
    sample = flat[start:][: min(start, _MAX_SAMPLED_VOXELS)]

    def compute_roughness(shape: tuple[int, ...]) -> float:
        """Sum the mean differences to the voxels of the next row and of the next slice."""
        differences = []
        for stride in shape[2], shape[1] * shape[2]:
            neighbours = flat[start + stride :][: len(sample)]
            differences.append(np.abs(np.subtract(sample, neighbours, dtype=np.float32)).mean())
        return float(sum(differences))

    best_shape = min(sorted(set(permutations(voxels.shape))), key=compute_roughness)
    if 0 < compute_roughness(best_shape) < _MAX_ROUGHNESS_RATIO * compute_roughness(voxels.shape):
        raise InputError(
            f"looks scrambled with the shape {voxels.shape}, and continuous with --shape "
            f"{','.join(map(str, best_shape))}. Give the slowest axis first: slices, rows, "
            "columns. If the shape is right, state it in an .mhd header."
        )
