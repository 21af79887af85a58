"""The in-memory types of micrographs, and their readers and writers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import tifffile
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pydantic import Field

from lithoflow.array_types import Float32Array
from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io import volumes
from lithoflow.io.atomic import check_suffix, write_atomically
from lithoflow.io.paths import list_files
from lithoflow.io.volumes.base import check_read_size
from lithoflow.io.volumes.images import SLICE_SUFFIXES, read_slice
from lithoflow.micrograph.data.borders import MAX_BAR_FRACTION, detect_bar_rows
from lithoflow.micrograph.data.tiff_tags import (
    ImageMetadata,
    build_pixel_size_tags,
    read_tiff_metadata,
)
from lithoflow.settings import Settings
from lithoflow.units import Length, parse_length_um

READABLE_SUFFIXES = tuple(dict.fromkeys([*SLICE_SUFFIXES, *volumes.OPENERS]))
WRITABLE_SUFFIXES = (".tif", ".tiff", ".png", ".npy")

_HEADERLESS_SUFFIXES = (".raw", ".bin")
_PNG_DTYPES = ("bool", "uint8", "uint16")
_MIN_IMAGE_SIZE = 4  # pixels along each axis


class Micrograph(NamedTuple):
    """A grey image or volume.

    Attributes:
        pixels: A 2-D or 3-D array, in the file's dtype.
        pixel_um: The pixel size in micrometres, or None if it is unknown.
        bar_rows: The number of rows of an information bar that were cropped from the bottom.
    """

    pixels: NDArray[Any]
    pixel_um: float | None = None
    bar_rows: int = 0


class TrainingImage(NamedTuple):
    """A training target, with its measured input if there is one.

    Attributes:
        high_resolution: A 2-D or 3-D image.
        low_resolution: A measured image of exactly the same field of view, or None if inputs are
            to be synthesised from ``high_resolution``.
    """

    high_resolution: Float32Array
    low_resolution: Float32Array | None = None


class ImageReadOptions(Settings):
    """Options for reading a micrograph."""

    pixel_size: Length = None
    """The pixel size with its unit, such as ``12nm``. Overrides the size that the file states."""

    bar: Literal["auto"] | Annotated[int, Field(ge=0)] = "auto"
    """Rows of an information bar to crop from the bottom. ``auto`` detects them; 0 crops none."""

    dataset: str | None = None
    """The array to read from a file that contains several."""

    def read_file(self, path: Path) -> Micrograph:
        """Read and validate an image or a volume, and crop its information bar.

        Raises:
            InputError: If the file is missing or invalid. The message names the file.
        """
        pixels, metadata = _read_pixels_and_metadata(path, self.dataset)
        with prefix_errors(path):
            return self._build_micrograph(pixels, metadata.pixel_um, metadata.bar_rows)

    def to_micrograph(self, image: Micrograph | ArrayLike) -> Micrograph:
        """Validate an in-memory image. A ``Micrograph`` is not cropped a second time.

        Raises:
            InputError: If the image is not a finite 2-D or 3-D numeric array.
        """
        if not isinstance(image, Micrograph):
            return self._build_micrograph(np.asarray(image))

        options = self.model_copy(update={"bar": 0})
        validated = options._build_micrograph(image.pixels, image.pixel_um)
        return validated._replace(bar_rows=image.bar_rows)

    def _build_micrograph(
        self,
        pixels: NDArray[Any],
        stated_pixel_um: float | None = None,
        stated_bar_rows: int | None = None,
    ) -> Micrograph:
        """Validate and crop pixels. The options take precedence over the stated values."""
        _check_pixels(pixels)

        bar_rows = self.bar
        if bar_rows == "auto":
            bar_rows = stated_bar_rows or detect_bar_rows(pixels)
        if bar_rows and (pixels.ndim == 3 or bar_rows > len(pixels) - _MIN_IMAGE_SIZE):
            raise InputError(
                f"has shape {pixels.shape}, so a bar of {bar_rows} rows cannot be cropped; "
                f"expected a 2-D image with at least {_MIN_IMAGE_SIZE} rows above the bar. "
                "Check the bar setting."
            )

        pixel_um = parse_length_um(self.pixel_size) if self.pixel_size else stated_pixel_um
        return Micrograph(pixels[: len(pixels) - bar_rows], pixel_um, bar_rows)


def list_micrograph_files(paths: Sequence[Path]) -> list[Path]:
    """Expand each directory in ``paths`` to the images and volumes that it contains."""
    suffixes = [suffix for suffix in READABLE_SUFFIXES if suffix not in _HEADERLESS_SUFFIXES]
    files = []
    for path in paths:
        if path.is_dir():
            files += list_files(path, suffixes, "images")
        else:
            files.append(path)
    return files


def read_micrograph(path: str | Path, **options: Any) -> Micrograph:
    """Read a grey image or volume.

    Args:
        path: A TIFF, PNG, BMP, JPEG, PGM or npy file, or a volume file that states its shape.
        **options: ``pixel_size`` (such as ``"12nm"``) overrides the file's pixel size. ``bar`` is
            the number of rows to crop from the bottom, or ``"auto"`` (the default) to detect an
            information bar. ``dataset`` selects an array in a file that contains several.

    Returns:
        The pixels in the file's dtype, with their size in micrometres if it is known.

    Raises:
        InputError: If an option is invalid, or the file is missing, corrupt or not a grey image.
    """
    return ImageReadOptions.parse(options).read_file(Path(path))


def read_raw_pixels(path: Path) -> NDArray[Any]:
    """Read a file's values without validation or cropping, so they may include NaN."""
    pixels, _ = _read_pixels_and_metadata(path, dataset=None)
    return pixels


def write_micrograph(path: str | Path, micrograph: Micrograph) -> None:
    """Write a micrograph atomically, in the dtype of its pixels.

    Args:
        path: A TIFF, PNG or npy file. Only TIFF stores the pixel size.
        micrograph: The image or volume to write.

    Raises:
        InputError: If the format is unsupported, or cannot store the pixels without loss.
    """
    path = Path(path)
    pixels, pixel_um, _ = micrograph
    check_output_format(path, pixels)

    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, pixels)
            case ".png":
                Image.fromarray(pixels).save(file, "PNG", compress_level=1)
            case _:
                tags = build_pixel_size_tags(pixels, pixel_um)
                tifffile.imwrite(file, pixels, photometric="minisblack", **tags)


def check_output_format(path: Path, pixels: NDArray[Any]) -> None:
    """Raise an InputError unless the format of ``path`` supports the pixels' dtype and rank."""
    check_suffix(path, WRITABLE_SUFFIXES)
    is_png_compatible = pixels.ndim != 3 and pixels.dtype.name in _PNG_DTYPES
    if path.suffix.lower() == ".png" and not is_png_compatible:
        raise InputError(
            f"{path}: PNG cannot store a {pixels.ndim}-D {pixels.dtype} array. Use .tif or .npy."
        )


def _check_pixels(pixels: NDArray[Any]) -> None:
    if (
        pixels.ndim not in (2, 3)
        or pixels.dtype.kind not in "buif"
        or min(pixels.shape) < _MIN_IMAGE_SIZE
    ):
        raise InputError(
            f"has dtype {pixels.dtype} and shape {pixels.shape}; expected a grey image or volume "
            f"with at least {_MIN_IMAGE_SIZE} pixels along each axis."
        )
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError(
            "contains values that are not finite (NaN or infinity). Export it again without them."
        )


def _read_pixels_and_metadata(
    path: Path, dataset: str | None
) -> tuple[NDArray[Any], ImageMetadata]:
    suffix = path.suffix.lower()
    metadata = ImageMetadata(is_single_image=suffix in SLICE_SUFFIXES)

    with prefix_errors(path), translate_decode_errors():
        if not path.exists():
            raise InputError("no such file. Check the path.")
        if suffix == ".npy":
            memory_map = np.lib.format.open_memmap(path, mode="r")
            check_read_size(memory_map.nbytes)
            return np.array(memory_map), metadata
        if suffix in (".tif", ".tiff"):
            metadata = read_tiff_metadata(path)
        if metadata.is_single_image:
            # The information bar may be coloured, so only the rows above it must be grey.
            pixels = read_slice(path, 1 - MAX_BAR_FRACTION)
            return metadata.to_display_values(pixels), metadata

    pixels = volumes.read_volume(path, volumes.VolumeLayout(dataset=dataset))
    return metadata.to_display_values(pixels), metadata
