"""NumPy's npy and npz files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from lithoflow.arithmetic import ceil_div
from lithoflow.io.volumes.base import Volume, VolumeLayout, VolumeReader, select_dataset


class _ArchiveMember(NamedTuple):
    """An array in an npz archive. Reading its planes in order decompresses it once."""

    file: IO[bytes]
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data_offset: int

    def read_items(self, start: int, count: int) -> Volume:
        self.file.seek(self.data_offset + start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(count * self.dtype.itemsize), self.dtype, count)


@contextmanager
def open_npy(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Memory-map an array. If it has over three axes, those of length 1 are dropped."""
    array = npy.open_memmap(path, mode="r")
    yield VolumeReader.from_array(array.squeeze() if array.ndim > 3 else array)


@contextmanager
def open_npz(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open one array, or ``pore_bits`` (from ``np.packbits``) with its ``shape``."""
    with ZipFile(path) as archive:
        members = {
            name.removesuffix(".npy"): _open_member(archive, name) for name in archive.namelist()
        }
        if {"pore_bits", "shape"} <= members.keys():
            shape = tuple(members["shape"].read_items(0, 3).tolist())
            yield _build_bit_reader(members["pore_bits"], shape)
        else:
            shapes = {name: member.shape for name, member in members.items()}
            yield _build_array_reader(members[select_dataset(shapes, layout.dataset)])


def _open_member(archive: ZipFile, name: str) -> _ArchiveMember:
    file = archive.open(name)
    major_version, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    return _ArchiveMember(file, shape, fortran_order, dtype, file.tell())


def _build_array_reader(member: _ArchiveMember) -> VolumeReader:
    shape = member.shape[::-1] if member.fortran_order else member.shape
    plane_size = math.prod(shape[1:])

    def read_plane(index: int) -> Volume:
        return member.read_items(index * plane_size, plane_size).reshape(shape[1:])

    reader = VolumeReader.from_planes(shape, member.dtype, read_plane)
    return reader.transpose() if member.fortran_order else reader


def _build_bit_reader(member: _ArchiveMember, shape: tuple[int, ...]) -> VolumeReader:
    if math.prod(member.shape) != ceil_div(math.prod(shape), 8) or min(shape) < 0:
        raise ValueError(f"pore_bits of shape {member.shape} do not fill the shape {shape}")
    plane_size = math.prod(shape[1:])
    # Two planes can share a byte, and seeking backwards in an archive is slow, so it is cached.
    last_bytes: dict[int, Volume] = {}

    def read_plane(index: int) -> Volume:
        start_byte, bit_offset = divmod(index * plane_size, 8)
        stop_byte = ceil_div((index + 1) * plane_size, 8)
        cached = last_bytes.pop(start_byte, np.empty(0, np.uint8))
        unread_start = start_byte + len(cached)
        packed = np.append(cached, member.read_items(unread_start, stop_byte - unread_start))
        last_bytes[stop_byte - 1] = packed[-1:].copy()
        return np.unpackbits(packed)[bit_offset : bit_offset + plane_size].reshape(shape[1:])

    return VolumeReader.from_planes(shape, np.dtype(bool), read_plane)
