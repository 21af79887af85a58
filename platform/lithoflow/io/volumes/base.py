"""The types and checks that all volume readers share, and the syntax of shapes and regions."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.errors import InputError
from lithoflow.memory import require_memory

Volume = NDArray[Any]
Region = tuple[slice, slice, slice]

_MAX_VOXEL_ASPECT_RATIO = 1.01


@dataclass(frozen=True)
class VolumeLayout:
    """What some files do not state: a raw file's shape and dtype, or which array to read."""

    shape: tuple[int, int, int] | None = None
    dtype: str | None = None
    dataset: str | None = None


@dataclass(frozen=True)
class VolumeReader:
    """An array in a file. ``read`` loads only what a region needs."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Region], Volume]

    @classmethod
    def from_array(cls, array: Any) -> VolumeReader:
        """Wrap any object that can be sliced like an array."""
        return cls(array.shape, array.dtype, lambda region: np.array(array[region], order="C"))

    @classmethod
    def from_planes(
        cls, shape: tuple[int, ...], dtype: np.dtype[Any], read_plane: Callable[[int], Volume]
    ) -> VolumeReader:
        """Wrap a function that reads the plane at an index of axis 0."""

        def read_region(region: Region) -> Volume:
            check_read_size(math.prod(shape[1:]) * dtype.itemsize)
            volume = np.empty(get_region_shape(region), dtype)
            for index, plane in enumerate(volume, region[0].start):
                plane[...] = read_plane(index)[region[1:]]
            return volume

        return cls(shape, dtype, read_region)

    def transpose(self) -> VolumeReader:
        """Return a reader of the same array with its axes reversed."""
        return VolumeReader(self.shape[::-1], self.dtype, lambda region: self.read(region[::-1]).T)


def check_read_size(size_bytes: int) -> None:
    """Raise a TooLargeError unless an array and one copy of it fit in memory."""
    require_memory(2 * size_bytes, "Reading it", "Read a part with --region, or use --blocks.")


def check_cubic_voxels(spacing: Sequence[float]) -> None:
    """Raise an InputError if a file states unequal voxel sizes."""
    if spacing and max(spacing) > _MAX_VOXEL_ASPECT_RATIO * min(spacing):
        raise InputError(
            f"states voxels of {' x '.join(f'{size:.4g}' for size in spacing)}. Resample it to "
            "cubic voxels, or correct the sizes that it states."
        )


def select_dataset(shapes: Mapping[str, tuple[int, ...]], name: str | None) -> str:
    """Return the name of the requested array of a file, or else of its only volume."""
    if not shapes:
        raise InputError("holds no array, and may be truncated. Copy or export it again.")
    if name:
        matches = [key for key in shapes if key == name.lstrip("/")]
    else:
        volumes = [key for key, shape in shapes.items() if sum(size > 1 for size in shape) >= 3]
        matches = volumes or list(shapes)
    if len(matches) != 1:
        contents = ", ".join(f"{key} {shape}" for key, shape in shapes.items())
        raise InputError(f"holds {contents}. Name one 3-D array with --dataset NAME.")
    return matches[0]


def get_region_shape(region: Sequence[slice]) -> tuple[int, ...]:
    """Return the size of a region along each axis."""
    return tuple(interval.stop - interval.start for interval in region)


def format_region(region: Sequence[slice]) -> str:
    """Format a region in the syntax of ``parse_region``."""
    return ",".join(f"{interval.start}:{interval.stop}" for interval in region)


def parse_sizes(text: str, count: int) -> tuple[int, ...]:
    """Parse two or three positive sizes.

    >>> parse_sizes("400,128", 2) == parse_sizes("400x128", 2)
    True
    """
    match = re.fullmatch(r"\s*[,x]\s*".join([r"0*([1-9]\d{0,8})"] * count), text.strip().lower())
    if not match:
        word, example = {2: ("two", "1024,1024"), 3: ("three", "400,128,128")}[count]
        raise InputError(f"The shape {text!r} is not {word} positive sizes, such as {example}.")
    return tuple(map(int, match.groups()))


def parse_shape(text: str) -> tuple[int, int, int]:
    """Parse the shape of a volume."""
    slice_count, row_count, column_count = parse_sizes(text, 3)
    return slice_count, row_count, column_count


def parse_region(text: str | None, shape: tuple[int, ...]) -> Region:
    """Parse ``START:STOP`` for each axis. As in Python, the stop is exclusive.

    >>> parse_region("10:20,:,5:", (50, 60, 70))
    (slice(10, 20, None), slice(0, 60, None), slice(5, 70, None))
    """
    pattern = ",".join([r"(\d{0,9}):(\d{0,9})"] * 3)
    match = re.fullmatch(pattern, (text or ":,:,:").replace(" ", ""))
    if not match:
        raise InputError(f"The region {text!r} is not START:STOP for each axis, as in 0:200,:,50:.")

    intervals = []
    for axis, size in enumerate(shape):
        start = int(match[2 * axis + 1] or 0)
        stop = int(match[2 * axis + 2] or size)
        if not start < stop <= size:
            raise InputError(
                f"The region {text} is empty or extends beyond the image, whose shape is {shape}."
            )
        intervals.append(slice(start, stop))
    slices, rows, columns = intervals
    return slices, rows, columns
