"""HDF5, NetCDF-4 and MATLAB files. NetCDF-4 and MATLAB 7.3 are forms of HDF5."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lithoflow.errors import InputError
from lithoflow.io.volumes.base import VolumeLayout, VolumeReader, check_read_size, select_dataset

_MATLAB_HDF5_VERSION = 2
_MATLAB_BYTE_CLASSES = ("logical", "int8", "uint8")


@contextmanager
def open_hdf5(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open one data set. If it has over three axes, those of length 1 are dropped."""
    import h5py

    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            raise InputError("is classic NetCDF. Convert it to NetCDF-4: nccopy -k nc4 IN OUT.")
    with h5py.File(path, "r", locking=False) as file:
        shapes: dict[str, tuple[int, ...]] = {}

        def record_shape(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape:
                shapes[name] = item.shape

        file.visititems(record_shape)
        dataset = file[select_dataset(shapes, layout.dataset)]
        if dataset.external or dataset.is_virtual:
            raise InputError("keeps its voxels in other files, which are not followed. Give those.")
        shape = tuple(size for size in dataset.shape if size > 1 or dataset.ndim <= 3)

        def read_region(region: tuple[slice, ...]) -> Any:
            intervals = iter(region)
            index = tuple(next(intervals) if size in shape else 0 for size in dataset.shape)
            return dataset[index]

        yield VolumeReader(shape, dataset.dtype, read_region)


@contextmanager
def open_matlab(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open one variable, with its axes in MATLAB's order. Before version 7.3 it is loaded whole."""
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == _MATLAB_HDF5_VERSION:
        with open_hdf5(path, layout) as reader:
            yield reader.transpose()
        return

    variables = matlab.whosmat(path)
    shapes = {name: shape for name, shape, _ in variables}
    classes = {name: matlab_class for name, _, matlab_class in variables}
    name = select_dataset(shapes, layout.dataset)
    item_bytes = 1 if classes[name] in _MATLAB_BYTE_CLASSES else 8
    check_read_size(math.prod(shapes[name]) * item_bytes)
    yield VolumeReader.from_array(matlab.loadmat(path, variable_names=[name])[name])
