"""Opening a survey from any supported file format."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray
from pydantic import Field

from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.paths import list_files
from lithoflow.io.volumes.images import SLICE_SUFFIXES, read_slice
from lithoflow.seismic.data.geometry import STANDARD_HEADER_BYTES, HeaderBytes
from lithoflow.seismic.data.segy import SEGY_SUFFIXES, open_segy
from lithoflow.seismic.data.survey import GridIndex, Survey, to_volume
from lithoflow.settings import Settings

SURVEY_SUFFIXES = (*SEGY_SUFFIXES, ".npy", *SLICE_SUFFIXES)

_MAX_HEADER_BYTE = 237  # the last position of a 4-byte field in a 240-byte trace header
_LINE_NAME_PATTERN = re.compile(
    r"(?<![a-z])(?:(?P<inline>inline|iline|il)|crossline|xline|xl)[ _-]*(?P<number>\d{1,9})(?!\d)"
)


class SurveyReadOptions(Settings):
    """The positions of the line numbers in SEG-Y trace headers."""

    inline_byte: int = Field(STANDARD_HEADER_BYTES[0], ge=1, le=_MAX_HEADER_BYTE)
    """One-based byte position of the inline number in a SEG-Y trace header."""

    crossline_byte: int = Field(STANDARD_HEADER_BYTES[1], ge=1, le=_MAX_HEADER_BYTE)
    """One-based byte position of the crossline number in a SEG-Y trace header."""

    @property
    def header_bytes(self) -> HeaderBytes:
        return self.inline_byte, self.crossline_byte

    @property
    def survey_settings(self) -> dict[str, int]:
        """The keyword arguments for ``open_survey``, without the keys that subclasses add."""
        return {"inline_byte": self.inline_byte, "crossline_byte": self.crossline_byte}


class LineId(NamedTuple):
    """The axis of a line (0 for an inline, 1 for a crossline) and its line number."""

    axis: int
    number: int


def open_survey(path: str | Path, **settings: Any) -> Survey:
    """Open a survey without loading its traces.

    Args:
        path: A SEG-Y file, an npy volume (inline, crossline, sample), or a section
            (sample, trace) as an npy file or an image.
        **settings: ``inline_byte`` and ``crossline_byte``, the one-based positions of the line
            numbers in a SEG-Y trace header. The defaults are 189 and 193.

    Returns:
        The survey. Its ``read`` and ``blocks`` methods load amplitudes.

    Raises:
        InputError: If a setting is invalid, or the file is missing, damaged or not post-stack.
    """
    path = Path(path)
    options = SurveyReadOptions.parse(settings)
    if options.inline_byte == options.crossline_byte:
        raise InputError(
            f"inline_byte and crossline_byte are both {options.inline_byte}; expected two "
            "different header positions."
        )

    suffix = path.suffix.lower()
    with prefix_errors(path), translate_decode_errors():
        if path.is_dir():
            raise InputError("is a directory; expected a file.")
        if not path.is_file():
            raise InputError("no such file. Check the path.")
        if suffix not in SURVEY_SUFFIXES:
            raise InputError(
                f"unsupported file type; expected one of {', '.join(SURVEY_SUFFIXES)}."
            )
        if suffix in SEGY_SUFFIXES:
            return open_segy(path, options.header_bytes)
        return _open_array_file(path)


def open_sections(folder: str | Path, **settings: Any) -> dict[str, Survey]:
    """Open every section in a directory.

    Args:
        folder: A directory of files in any format that ``open_survey`` reads.
        **settings: As for ``open_survey``.

    Returns:
        A survey for each file, keyed by file name, in natural order.

    Raises:
        InputError: If the directory has no such files, or one cannot be opened.
    """
    paths = list_files(Path(folder), SURVEY_SUFFIXES, "sections")
    return {path.name: open_survey(path, **settings) for path in paths}


def parse_line_name(name: str) -> LineId | None:
    """Find an inline or crossline number in a name.

    >>> parse_line_name("F3_XL-380_mask"), parse_line_name("section 7")
    (LineId(axis=1, number=380), None)
    """
    match = _LINE_NAME_PATTERN.search(name.lower())
    if match is None:
        return None
    return LineId(axis=0 if match["inline"] else 1, number=int(match["number"]))


def _open_array_file(path: Path) -> Survey:
    """Open an npy file or an image. The file name of a section may give its axis and number."""
    array = _open_array(path)
    is_2d_array = array.ndim == 2
    line_id = parse_line_name(path.stem) if is_2d_array else None
    line_axis, line_number = line_id or LineId(axis=0, number=0)

    inline_count, crossline_count, sample_count = to_volume(array, line_axis).shape
    line_numbers = [np.arange(inline_count), np.arange(crossline_count)]
    line_numbers[line_axis] += line_number
    return Survey(
        path=path,
        inlines=line_numbers[0],
        crosslines=line_numbers[1],
        sample_count=sample_count,
        times_ms=None,
        format_description=f"{path.suffix.lower()[1:]}, {array.dtype.name}",
        load_traces=partial(_load_traces, path.absolute(), line_axis),
        is_2d_array=is_2d_array,
    )


def _open_array(path: Path) -> NDArray[Any]:
    return open_memmap(path, mode="r") if path.suffix.lower() == ".npy" else read_slice(path)


def _load_traces(path: Path, line_axis: int, rows: GridIndex, columns: GridIndex) -> NDArray[Any]:
    return to_volume(_open_array(path), line_axis)[rows, columns]
