"""TIFF metadata in the conventions of Zeiss, FEI, OME, ImageJ and baseline TIFF."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from lithoflow.errors import InputError
from lithoflow.io.volumes.base import check_cubic_voxels, check_read_size
from lithoflow.units import parse_length_um

_UM_PER_RESOLUTION_UNIT = {2: 25_400, 3: 10_000}  # by TIFF code: inch, centimetre
_MIN_PRINT_PIXEL_UM = 10  # from this size, a resolution tag describes a printout, not the sample
_MIN_DESCENDING_FRACTION = 0.9  # of the entries of an inverted palette


class ImageMetadata(NamedTuple):
    """How to interpret the pixels of an image file.

    Attributes:
        is_single_image: Whether the file holds one 2-D image, apart from thumbnails.
        pixel_um: The stated pixel size, in micrometres.
        bar_rows: The stated height of the information bar.
        is_inverted: Whether the value 0 is displayed as white.
        is_boolean: Whether the file was written from a boolean array.
    """

    is_single_image: bool
    pixel_um: float | None = None
    bar_rows: int | None = None
    is_inverted: bool = False
    is_boolean: bool = False

    def to_display_values(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Convert stored values so that higher means brighter, as a viewer displays them."""
        if self.is_boolean:
            return pixels.astype(bool)
        if not self.is_inverted:
            return pixels
        return -pixels if pixels.dtype.kind == "f" else ~pixels


def read_tiff_metadata(path: Path) -> ImageMetadata:
    """Read the metadata of a TIFF file.

    Raises:
        InputError: If the file has several channels or non-square pixels, or its first page does
            not fit in memory.
    """
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        main_series, *other_series = tiff.series
        check_read_size(page.nbytes)
        if "C" in main_series.axes:
            raise InputError(
                f"has several channels (axes {main_series.axes}); expected one. Save one channel "
                "as a grey image."
            )

        spatial_ndim = main_series.ndim - (page.samplesperpixel > 1)
        others_are_thumbnails = all(series.size < main_series.size / 2 for series in other_series)
        bar_rows = _read_fei_bar_rows(tiff)

        pixel_sizes_um = []
        with suppress(InputError):  # a unit that is not a length, such as "a.u.", states no size
            pixel_sizes_um = _read_pixel_sizes_um(tiff)
        check_cubic_voxels(pixel_sizes_um)

        return ImageMetadata(
            is_single_image=spatial_ndim == 2 and others_are_thumbnails,
            pixel_um=pixel_sizes_um[0] if pixel_sizes_um else None,
            bar_rows=bar_rows,
            is_inverted=_is_inverted(page),
            is_boolean=page.dtype == bool and tiff.is_shaped,
        )


def build_pixel_size_tags(pixels: NDArray[Any], pixel_um: float | None) -> dict[str, Any]:
    """Build the keyword arguments with which ``tifffile.imwrite`` stores a pixel size.

    ImageJ's tags are preferred because most programs read them. OME's tags support most dtypes
    that ImageJ lacks, and the baseline resolution tags cover the rest.
    """
    if not pixel_um:
        return {}

    axes = "ZYX"[-pixels.ndim :]
    if pixels.dtype.name in ("uint8", "uint16", "float32"):
        metadata = {"axes": axes, "unit": "um", "spacing": pixel_um}
        return {"imagej": True, "resolution": (1 / pixel_um,) * 2, "metadata": metadata}
    if pixels.dtype.name in ("int64", "uint64", "float16", "bool"):
        return {"resolution": (1e4 / pixel_um,) * 2, "resolutionunit": "centimeter"}
    physical_sizes = {f"PhysicalSize{axis}": pixel_um for axis in axes}
    return {"ome": True, "metadata": {"axes": axes} | physical_sizes}


def _is_inverted(page: tifffile.TiffPage) -> bool:
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
        is_descending = np.diff(page.colormap.sum(axis=0, dtype=int)) < 0
        return bool(is_descending.mean() > _MIN_DESCENDING_FRACTION)
    return page.photometric == tifffile.PHOTOMETRIC.MINISWHITE


def _read_fei_bar_rows(tiff: tifffile.TiffFile) -> int | None:
    """Return the number of rows below the scanned area, if FEI's tags state its height."""
    scan_height = (tiff.fei_metadata or {}).get("Image", {}).get("ResolutionY")
    if not scan_height:
        return None
    return max(tiff.pages.first.imagelength - scan_height, 0)


def _read_pixel_sizes_um(tiff: tifffile.TiffFile) -> list[float]:
    """Return the pixel size along each stated axis, from the first convention that has one."""
    zeiss_metadata = tiff.sem_metadata or {}
    zeiss_entry = zeiss_metadata.get("ap_image_pixel_size") or zeiss_metadata.get("ap_pixel_size")
    if zeiss_entry:  # (label, value, unit)
        return [parse_length_um("".join(map(str, zeiss_entry[1:])))]

    fei_width_m = (tiff.fei_metadata or {}).get("Scan", {}).get("PixelWidth")
    if fei_width_m:
        return [float(fei_width_m) * 1e6]

    ome_xml = tiff.ome_metadata or ""
    axes = "XYZ" if len(tiff.pages) > 1 else "XY"
    ome_sizes = dict(re.findall(rf'PhysicalSize([{axes}])="(.*?)"', ome_xml))
    if ome_sizes:
        units = dict(re.findall(r'PhysicalSize(.)Unit="(.*?)"', ome_xml))
        return [parse_length_um(size + units.get(axis, "um")) for axis, size in ome_sizes.items()]

    page = tiff.pages.first
    if "XResolution" not in page.tags or not all(page.resolution):
        return []

    imagej_unit = str((tiff.imagej_metadata or {}).get("unit", "")).replace("\\u00B5", "u")
    if imagej_unit:
        return [parse_length_um(f"1{imagej_unit}") / resolution for resolution in page.resolution]

    unit_um = _UM_PER_RESOLUTION_UNIT.get(page.resolutionunit, np.inf)
    sizes_um = [unit_um / resolution for resolution in page.resolution]
    return [size_um for size_um in sizes_um if size_um < _MIN_PRINT_PIXEL_UM]
