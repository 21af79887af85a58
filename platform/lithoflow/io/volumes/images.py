"""TIFF stacks, and directories with one image for each slice."""

import logging
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from lithoflow.errors import InputError
from lithoflow.io.volumes.base import (
    Volume,
    VolumeLayout,
    VolumeReader,
    check_cubic_voxels,
    check_read_size,
)

SLICE_SUFFIXES = (".tif", ".tiff", ".png", ".bmp", ".pgm", ".jpg", ".jpeg")
_MISSING_SLICES_WARNING = re.compile(
    "corrupted file|TiffTag.fromfile|file contains|missing files|frames, got"
)


@contextmanager
def open_tiff(path: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open a TIFF file that holds one stack of grey or label slices."""
    with _raise_tiff_warnings(), tifffile.TiffFile(path) as tiff:
        first_series, *other_series = tiff.series
        if any(series.shape != first_series.shape or series.ndim != 2 for series in other_series):
            raise InputError(
                "holds several stacks, or slices of several sizes. Save it as one stack."
            )
        if first_series.axes.endswith("S"):
            raise InputError("is a colour image. Save it as a 3-D stack of grey or label slices.")
        check_cubic_voxels(_read_spacing(tiff))

        pages = [series[0] for series in tiff.series] if other_series else first_series
        shape = (len(pages), *first_series.shape) if other_series else first_series.shape
        dtype = first_series.dtype
        # A bilevel image is black and white. Only an array saved as boolean says which is pore.
        if dtype.kind == "b" and not tiff.is_shaped:
            dtype = np.dtype(np.uint8)

        if len(pages) == shape[0] or len(shape) != 3:
            yield VolumeReader.from_planes(shape, dtype, lambda index: pages[index].asarray())  # type: ignore[union-attr]
        elif first_series.dataoffset is not None:  # ImageJ stores a large stack as one page.
            yield VolumeReader.from_array(tifffile.memmap(path, mode="r"))
        else:
            check_read_size(first_series.nbytes)
            yield VolumeReader.from_array(first_series.asarray())


@contextmanager
def open_slices(directory: Path, layout: VolumeLayout) -> Iterator[VolumeReader]:
    """Open the numbered images of a directory, in numerical order."""
    paths = _list_numbered_slices(directory)
    first_slice = read_slice(paths[0])

    def read_plane(index: int) -> Volume:
        pixels = read_slice(paths[index])
        if (pixels.shape, pixels.dtype) != (first_slice.shape, first_slice.dtype):
            raise InputError(
                f"{paths[index].name} is {pixels.shape} of {pixels.dtype}, but {paths[0].name} is "
                f"{first_slice.shape} of {first_slice.dtype}. Export all slices in one format."
            )
        return pixels

    yield VolumeReader.from_planes((len(paths), *first_slice.shape), first_slice.dtype, read_plane)


def read_slice(path: Path, grey_fraction: float = 1) -> Volume:
    """Read one grey image in its own bit depth.

    Args:
        path: The image.
        grey_fraction: The fraction of the rows, from the top, in which the colour channels must be
            equal. The rest may hold a coloured information bar.
    """
    try:
        if path.suffix.lower().startswith(".tif"):
            with _raise_tiff_warnings():
                pixels = tifffile.imread(path)
        else:
            with Image.open(path) as image:
                pixels = np.asarray(image.convert("L") if image.mode == "P" else image)
    except Exception as error:
        raise ValueError(f"{path.name}: {error}") from None

    if pixels.ndim == 3 and pixels.shape[2] in (2, 3, 4):
        colour_channel_count = 3 if pixels.shape[2] > 2 else 1
        checked_pixels = pixels[: round(grey_fraction * len(pixels)), :, :colour_channel_count]
        if (checked_pixels == checked_pixels[..., :1]).all():
            pixels = pixels[..., 0]
    if pixels.ndim != 2:
        raise InputError(
            f"{path.name} is in colour or is a stack, with shape {pixels.shape}. Give grey slices "
            "or, for several scans, a pattern such as DIRECTORY/*.tif."
        )
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def _read_spacing(tiff: tifffile.TiffFile) -> list[float]:
    """Return the three voxel sizes from ImageJ or OME metadata, or none if they are incomplete."""
    imagej_metadata = tiff.imagej_metadata or {}
    first_page = tiff.pages.first
    if "spacing" in imagej_metadata and "XResolution" in first_page.tags:
        pixel_sizes = [1 / resolution for resolution in first_page.resolution]
        return [*pixel_sizes, abs(imagej_metadata["spacing"])]

    ome_metadata = tiff.ome_metadata or ""
    sizes = re.findall(r'PhysicalSize[XYZ]="(.*?)"', ome_metadata)
    units = set(re.findall(r'PhysicalSize[XYZ]Unit="(.*?)"', ome_metadata))
    return list(map(float, sizes)) if len(sizes) == 3 and len(units) <= 1 else []


def _list_numbered_slices(directory: Path) -> list[Path]:
    """List the series of slices, and reject one with a gap, a duplicate or a misnamed slice."""
    image_paths = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in SLICE_SUFFIXES and not path.name.startswith(".")
    ]
    patterns = {path: re.sub(r"\d+", "#", path.stem.lower()) for path in image_paths}
    pattern_counts = Counter(patterns.values())
    series_pattern = max(pattern_counts, key=pattern_counts.__getitem__, default="")
    if pattern_counts[series_pattern] < 2 or "#" not in series_pattern:
        raise InputError(
            f"holds no numbered slices ({', '.join(SLICE_SUFFIXES)}). For several scans, name "
            "them or give a pattern such as DIRECTORY/*.npy."
        )

    numbers = {
        path: [int(digits) for digits in re.findall(r"\d+", path.stem)]
        for path in image_paths
        if patterns[path] == series_pattern
    }
    paths = sorted(numbers, key=numbers.__getitem__)
    for path in sorted(set(image_paths) - set(paths)):
        if _read_image_size(path) == _read_image_size(paths[0]):  # A preview has another size.
            raise InputError(f"{path.name} is not named like {paths[0].name}. Rename or move it.")
    for previous_path, path in pairwise(paths):
        increments = sorted(np.subtract(numbers[path], numbers[previous_path]), key=abs)
        if increments[-2:] not in ([1], [0, 1]):  # Exactly one number of the name increases by 1.
            raise InputError(
                f"{path.name} follows {previous_path.name}, so a slice is missing or repeated. "
                "Number the slices of one scan without gaps."
            )
    return paths


def _read_image_size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size


@contextmanager
def _raise_tiff_warnings() -> Iterator[None]:
    """Raise where tifffile would only log the corruption and return the slices it could read."""
    thread_id = threading.get_ident()
    messages = []

    def filter_record(record: logging.LogRecord) -> bool:
        if record.thread != thread_id:
            return True
        if record.levelno >= logging.ERROR or _MISSING_SLICES_WARNING.search(record.getMessage()):
            messages.append(record.getMessage())
        return False

    tifffile.logger().addFilter(filter_record)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(filter_record)
        if messages:  # The corruption is also the cause of any other exception.
            raise ValueError(messages[0])
