"""Writing voxel data as a VTK image (.vti), for ParaView."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import NDArray

from lithoflow.io.atomic import write_atomically

_BLOCK_HEADER_BYTES = 8  # Each appended array starts with its size, as a UInt64.


def write_vti(path: Path, arrays: Mapping[str, NDArray[Any]], spacing: Sequence[float]) -> None:
    """Write volumes as cell data. VTK's x varies fastest, so x, y and z are axes 2, 1 and 0.

    Args:
        path: The file to write.
        arrays: Volumes of one shape. A fourth axis holds a vector's components along axes 0 to 2.
        spacing: The size of a voxel along axes 0 to 2.
    """
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(_format_header(arrays, spacing).encode())
        for array in arrays.values():
            dtype = _get_stored_dtype(array)
            file.write((array.size * dtype.itemsize).to_bytes(_BLOCK_HEADER_BYTES, "little"))
            planes = array[..., ::-1] if array.ndim == 4 else array
            for plane in planes:
                file.write(plane.astype(dtype).tobytes())
        file.write(b"\n</AppendedData></VTKFile>\n")


def _format_header(arrays: Mapping[str, NDArray[Any]], spacing: Sequence[float]) -> str:
    shape = next(iter(arrays.values())).shape[:3]
    extent = " ".join(f"0 {size}" for size in reversed(shape))
    spacing_xyz = " ".join(map(str, spacing[::-1]))
    lines = [
        '<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">',
        f'<ImageData WholeExtent="{extent}" Origin="0 0 0" Spacing="{spacing_xyz}">',
        f'<Piece Extent="{extent}"><CellData>',
    ]
    offset = 0
    for name, array in arrays.items():
        vtk_type = "UInt8" if array.dtype == bool else "Float32"
        lines.append(
            f'<DataArray Name={quoteattr(name)} type="{vtk_type}" '
            f'NumberOfComponents="{array[0, 0, 0].size}" format="appended" offset="{offset}"/>'
        )
        offset += _BLOCK_HEADER_BYTES + array.size * _get_stored_dtype(array).itemsize
    lines.append('</CellData></Piece></ImageData><AppendedData encoding="raw">_')
    return "\n".join(lines)


def _get_stored_dtype(array: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype("u1" if array.dtype == bool else "<f4")
