"""A reader for the HDF5 data sets of DeePore (Rabbani et al., 2020), one row at a time.

``Y`` holds 1515 properties of each sample. The first is the permeability in voxel^2, averaged over
the three axes. ``X`` holds the volumes, in which 0 is pore, or in the compact file the signed
distance maps of their three mid-planes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.array_types import Float32Array
from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.paths import StoredRepr

if TYPE_CHECKING:  # Every prediction imports this module's constants, and needs no HDF5.
    import h5py

MAP_SIZE = 128
"""The width and height in pixels of a mid-plane map in the compact file."""

MAP_REACH = 64
"""The distance in pixels at which a mid-plane map saturates, and by which it is divided."""

# A distance map is continuous, so a larger difference between neighbours indicates other data.
_MAX_MAP_STEP_PIXELS = 5

_PROPERTY_COUNT = 1515
_ROWS_PER_CHUNK = 1024

# The authors' outlier filter: the bounds of a valid row, keyed by the column of Y.
_MIN_VALUE_BY_COLUMN = {0: 1e-4, 2: 1e-5}
_MAX_VALUE_BY_COLUMN = {1: 120, 4: 1.8, 14: 0.7}


@dataclass(frozen=True)
class DeePoreSample:
    """One row of a DeePore file.

    Attributes:
        path: The file.
        group: The row index. The file does not record which rows come from the same rock.
        k_voxel2: The mean permeability over the three axes.
        axis: Always None, because the label is a mean.
    """

    path: Path
    group: int
    k_voxel2: float
    axis: None = None

    def get_metadata(self) -> dict[str, Any]:
        return {"group": self.group, "row": self.group, "k_voxel2": self.k_voxel2}

    def load_image(self, scans: object = None) -> NDArray[Any]:
        """Read the boolean pore space or, from the compact file, the three float32 maps."""
        with _open_file(self.path) as file:
            values = np.squeeze(file["X"][self.group])
            return _decode_maps(values) if _is_compact(file) else values == 0

    def to_stored_repr(self) -> StoredRepr:
        return StoredRepr(
            "DeePoreRow", path=self.path, group=self.group, k_voxel2=self.k_voxel2, axis=self.axis
        )


def is_deepore_file(path: Path) -> bool:
    """Return whether ``path`` has DeePore's layout, as opposed to that of a single scan."""
    import h5py

    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with _open_file(path) as file:
        image_shape = _get_dataset_shape(file, "X")
        property_shape = _get_dataset_shape(file, "Y")
    return len(image_shape) > 3 and property_shape[1:2] == (_PROPERTY_COUNT,)


def plan_deepore_samples(
    path: Path, count: int, seed: int
) -> tuple[list[DeePoreSample], tuple[int, ...] | None]:
    """Draw up to ``count`` of the rows that pass the authors' outlier filter.

    Returns:
        The samples in file order, and the shape of the volumes, or None for the compact file.

    Raises:
        InputError: If the file is damaged, ``X`` and ``Y`` do not match, or no row is valid.
    """
    with _open_file(path) as file:
        images = file["X"]
        properties = file["Y"]
        row_count = len(properties)
        shape = tuple(size for size in images.shape[1:] if size > 1)
        if len(images) != row_count or len(shape) != 3 or row_count == 0:
            raise InputError(
                f"X has shape {images.shape} and Y has shape {properties.shape}; expected a volume "
                "in X for each row of Y, and at least one row."
            )

        chunks = []
        for start in range(0, row_count, _ROWS_PER_CHUNK):
            chunks.append(_extract_permeabilities(properties[start : start + _ROWS_PER_CHUNK]))
        k_voxel2 = np.concatenate(chunks)

        valid_rows = np.flatnonzero(k_voxel2)
        selected_rows = np.random.default_rng(seed).permutation(valid_rows)[:count]
        if not len(selected_rows):
            raise InputError("no row of Y has a permeability that passes the outlier filter.")
        samples = [
            DeePoreSample(path, row, float(k_voxel2[row])) for row in sorted(selected_rows.tolist())
        ]
        return samples, None if _is_compact(file) else shape


def _get_dataset_shape(file: h5py.File, name: str) -> tuple[int, ...]:
    """Return the shape of a data set, or () if ``name`` is missing, empty or a group."""
    import h5py

    entry = file.get(name)
    if not isinstance(entry, h5py.Dataset):
        return ()
    return entry.shape or ()


def _extract_permeabilities(rows: NDArray[Any]) -> Float32Array:
    """Return the permeability in each row of ``Y``, or 0 for an outlier."""
    properties = rows.reshape(len(rows), -1).astype(np.float32)
    # Sequences of bounds are compared in double precision, unlike scalars.
    is_low = properties[:, list(_MIN_VALUE_BY_COLUMN)] < list(_MIN_VALUE_BY_COLUMN.values())
    is_high = properties[:, list(_MAX_VALUE_BY_COLUMN)] > list(_MAX_VALUE_BY_COLUMN.values())
    is_outlier = np.hstack([is_low, is_high, ~np.isfinite(properties)]).any(axis=1)
    return np.where(is_outlier, 0, properties[:, 0])


def _is_compact(file: h5py.File) -> bool:
    return file["X"].shape[1:] == (MAP_SIZE, MAP_SIZE, 3)


def _decode_maps(values: NDArray[Any]) -> Float32Array:
    """Convert a row of the compact file to shape (3, MAP_SIZE, MAP_SIZE) and the range -1 to 1.

    The authors do not document the 8-bit encoding, so the result is validated.
    """
    maps = np.moveaxis(values, 2, 0).astype(np.float32)
    if values.dtype.kind in "iu":
        maps /= 128
    if values.dtype.kind == "u":
        maps -= 1

    is_signed_and_bounded = -1 <= maps.min() < 0 < maps.max() <= 1
    max_step_pixels = np.abs(np.diff(maps)).max() * MAP_REACH
    if not (is_signed_and_bounded and max_step_pixels <= _MAX_MAP_STEP_PIXELS):
        raise InputError(
            "X does not contain signed distance maps, as floats from -1 to 1 or as 8-bit "
            "integers. Use the full DeePore file instead of the compact one."
        )
    return maps


@contextmanager
def _open_file(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file, and turn any error into an InputError that names it."""
    import h5py

    with (
        prefix_errors(path),
        translate_decode_errors(),
        h5py.File(path, "r", locking=False) as file,
    ):
        yield file
