"""Reading post-stack SEG-Y files, and copying their headers to output files."""

from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import segyio

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.errors import InputError
from lithoflow.seismic.data.geometry import HeaderBytes, HeaderReader, infer_grid
from lithoflow.seismic.data.survey import GridIndex, Survey

ByteOrder = Literal["big", "little"]

SEGY_SUFFIXES = (".sgy", ".segy", ".seg")
TRACE_HEADER_SIZE = 240

_TEXT_HEADER_SIZE = 3200
_FILE_HEADER_SIZE = 3600
_FORMAT_CODE_OFFSET = 3224
_READABLE_FORMAT_CODES = {1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 16}  # those that segyio decodes
_FORMAT_CODE_BY_DTYPE = {"int16": 3, "float32": 5}

# One-based byte positions of trace header fields.
_TRACE_ID_BYTE = 29
_COORDINATE_SCALAR_BYTE = 71
_DELAY_BYTE = 109
_INTERVAL_BYTE = 117
_TIME_SCALAR_BYTE = 215
_CDP_XY_BYTES = (181, 185)
_SOURCE_XY_BYTES = (73, 77)
_STANDARD_FIELD_BYTES = {int(field) for field in segyio.TraceField.enums()}

_DEAD_TRACE_IDS = (2, 3)
_COPY_CHUNK_BYTES = 2**24
_MAX_MAPPED_BYTES = 2**26  # limits the resident memory of a header scan


class TraceLayout(NamedTuple):
    """The layout of the traces in a file.

    Attributes:
        offset: The byte offset of the first trace.
        record_dtype: The structured dtype of one trace, which has the field ``samples``.
    """

    offset: int
    record_dtype: np.dtype[Any]


def open_segy(path: Path, header_bytes: HeaderBytes, *, sparse: bool = False) -> Survey:
    """Read the headers of a SEG-Y file. Its traces are read on demand.

    Args:
        path: The file.
        header_bytes: The positions of the inline and the crossline number in a trace header.
        sparse: Accept a file with only a few lines, which may be far apart.

    Raises:
        InputError: If the file is not SEG-Y, its traces form no grid, or their start times differ.
    """
    byte_order = _detect_byte_order(path)
    with segyio.open(path, ignore_geometry=True, endian=byte_order) as file:
        read_header = _make_header_reader(path, file, byte_order)
        is_dead = np.isin(read_header(_TRACE_ID_BYTE), _DEAD_TRACE_IDS)
        is_numbered = np.any([read_header(byte) for byte in header_bytes], axis=0)
        # Dead traces whose line numbers are 0 would distort the grid of a numbered file.
        gridded_traces = np.flatnonzero(~is_dead | is_numbered | ~is_numbered.any())
        grid = infer_grid(
            lambda byte: read_header(byte)[gridded_traces], header_bytes, sparse=sparse
        )

        if len(np.unique(read_header(_DELAY_BYTE)[~is_dead])) > 1:
            raise InputError("its traces start at different times. Export them on one time axis.")
        times_ms = _read_times_ms(file, read_header, first_live_trace=int(is_dead.argmin()))
        sample_count = len(file.samples)
        format_description = f"SEG-Y, {file.format}, {byte_order}-endian"

    file_indices = np.where(is_dead[gridded_traces], -1, gridded_traces)
    trace_indices = np.append(file_indices, -1)[grid.trace_indices]  # an empty cell stays -1
    return Survey(
        path=path,
        inlines=grid.inlines,
        crosslines=grid.crosslines,
        sample_count=sample_count,
        times_ms=times_ms,
        format_description=format_description,
        load_traces=partial(_load_traces, path.absolute(), byte_order, trace_indices),
        trace_indices=trace_indices,
        oblique_line_numbers=grid.oblique_line_numbers,
    )


def read_coordinates(survey: Survey) -> Float64Array | None:
    """Read the CDP coordinates of a survey's traces, or else their source coordinates.

    Returns:
        X and Y with shape (inline, crossline, 2), and NaN in cells without a trace. None if the
        survey is not SEG-Y or its headers have no coordinates.
    """
    if survey.trace_indices is None:
        return None

    byte_order = _detect_byte_order(survey.path)
    with segyio.open(survey.path, ignore_geometry=True, endian=byte_order) as file:
        read_header = _make_header_reader(survey.path, file, byte_order)
        scalars = read_header(_COORDINATE_SCALAR_BYTE)
        for xy_bytes in _CDP_XY_BYTES, _SOURCE_XY_BYTES:
            raw_coordinates = np.stack([read_header(byte) for byte in xy_bytes], axis=1)
            if np.ptp(raw_coordinates, axis=0).any():
                coordinates = _apply_scalar(raw_coordinates, scalars[:, None])
                has_trace = survey.trace_indices[..., None] >= 0
                return np.where(has_trace, coordinates[survey.trace_indices], np.nan)
    return None


def write_constant_segy(source: Path, target: Path, fill_value: np.generic) -> TraceLayout:
    """Write a SEG-Y file with all the headers of another, and constant samples.

    Args:
        source: The SEG-Y file whose headers are copied. Only the sample format code changes.
        target: The file to write.
        fill_value: The value of every sample. Its dtype, int16 or float32, sets the format.

    Returns:
        The layout of the traces in ``target``.
    """
    byte_order = _detect_byte_order(source)
    with segyio.open(source, ignore_geometry=True, endian=byte_order) as file:
        offset = _get_first_trace_offset(file)
        trace_count = file.tracecount
        sample_count = len(file.samples)
        source_dtype = _make_trace_dtype(file.dtype, sample_count)
    target_dtype = _make_trace_dtype(fill_value.dtype.newbyteorder(byte_order), sample_count)
    format_code = _FORMAT_CODE_BY_DTYPE[fill_value.dtype.name].to_bytes(2, byte_order)

    traces_per_chunk = max(_COPY_CHUNK_BYTES // source_dtype.itemsize, 1)
    with source.open("rb") as source_file, target.open("wb") as target_file:
        file_header = bytearray(source_file.read(offset))
        file_header[_FORMAT_CODE_OFFSET : _FORMAT_CODE_OFFSET + 2] = format_code
        target_file.write(file_header)
        for start in range(0, trace_count, traces_per_chunk):
            traces = np.empty(min(traces_per_chunk, trace_count - start), target_dtype)
            traces["header"] = np.fromfile(source_file, source_dtype, len(traces))["header"]
            traces["samples"] = fill_value
            target_file.write(traces.data)
    return TraceLayout(offset, target_dtype)


def _get_first_trace_offset(file: segyio.SegyFile) -> int:
    return _FILE_HEADER_SIZE + _TEXT_HEADER_SIZE * file.ext_headers


def _make_trace_dtype(sample_dtype: np.dtype[Any], sample_count: int) -> np.dtype[Any]:
    return np.dtype(
        [("header", f"V{TRACE_HEADER_SIZE}"), ("samples", sample_dtype, (sample_count,))]
    )


def _apply_scalar(values: Any, scalar: Any) -> Float64Array:
    """Apply a SEG-Y scalar, which multiplies if positive and divides if negative."""
    return values * np.maximum(scalar, 1) / np.maximum(-scalar, 1)


def _read_times_ms(
    file: segyio.SegyFile, read_header: HeaderReader, first_live_trace: int
) -> Float64Array | None:
    """Return the time of each sample, or None if no header has a sample interval."""
    # segyio's time axis assumes 4 ms if the binary and trace headers disagree or are both 0.
    interval_us = (
        file.bin[segyio.BinField.Interval] or read_header(_INTERVAL_BYTE)[first_live_trace]
    )
    interval_ms = interval_us % 2**16 / 1000  # the field is unsigned, but is read as signed
    time_scalar = file.header[first_live_trace][_TIME_SCALAR_BYTE]
    start_ms = _apply_scalar(read_header(_DELAY_BYTE)[first_live_trace], time_scalar)
    if not interval_ms:
        return None
    return start_ms + interval_ms * np.arange(len(file.samples))


def _detect_byte_order(path: Path) -> ByteOrder:
    """Detect the byte order from the sample format code, which is small in only one order."""
    file_size = path.stat().st_size
    header_size = _FILE_HEADER_SIZE + TRACE_HEADER_SIZE
    if file_size <= header_size:
        raise InputError(
            f"contains no traces: it has {file_size} bytes; expected more than {header_size}. "
            "It may be truncated. Copy or export it again."
        )

    first_byte, second_byte = np.fromfile(path, np.uint8, 2, offset=_FORMAT_CODE_OFFSET).tolist()
    if min(first_byte, second_byte) or first_byte + second_byte not in _READABLE_FORMAT_CODES:
        raise InputError(
            "is not SEG-Y, or has an unsupported sample format. Export it as SEG-Y with IEEE or "
            "IBM floats."
        )
    return "little" if first_byte else "big"


def _make_header_reader(path: Path, file: segyio.SegyFile, byte_order: ByteOrder) -> HeaderReader:
    """Return a cached reader of the trace header field at any byte position.

    segyio reads only the standard fields, but workstations also write line numbers between them.
    """
    trace_size = TRACE_HEADER_SIZE + len(file.samples) * file.dtype.itemsize
    first_trace_offset = _get_first_trace_offset(file)
    traces_per_chunk = max(_MAX_MAPPED_BYTES // trace_size, 1)

    @cache
    def read_header(byte: int) -> Int64Array:
        field_size = 2 if {byte, byte + 2} <= _STANDARD_FIELD_BYTES else 4
        record_dtype = np.dtype(
            {
                "names": ["value"],
                "formats": [np.dtype(f"i{field_size}").newbyteorder(byte_order)],
                "offsets": [byte - 1],
                "itemsize": trace_size,
            }
        )
        chunks = []
        for start in range(0, file.tracecount, traces_per_chunk):
            offset = first_trace_offset + start * trace_size
            trace_count = min(traces_per_chunk, file.tracecount - start)
            records = np.memmap(path, record_dtype, "r", offset, trace_count)
            chunks.append(records["value"].astype(np.int64))
        return np.concatenate(chunks)

    return read_header


def _load_traces(
    path: Path,
    byte_order: ByteOrder,
    trace_indices: Int64Array,
    rows: GridIndex,
    columns: GridIndex,
) -> Float32Array:
    """Read the selected traces, with one call for each run of consecutive traces in the file."""
    requested = trace_indices[rows, columns]
    missing_count = np.count_nonzero(requested < 0)
    output_indices = np.argsort(requested, axis=None)[missing_count:]
    file_indices = requested.ravel()[output_indices]
    run_starts = np.flatnonzero(np.diff(file_indices, prepend=-2) > 1).tolist()

    with segyio.open(path, ignore_geometry=True, endian=byte_order) as file:
        sample_count = len(file.samples)
        amplitudes = np.zeros((requested.size, sample_count), np.float32)
        for start, stop in pairwise([*run_starts, len(file_indices)]):
            file_slice = slice(file_indices[start], file_indices[stop - 1] + 1)
            amplitudes[output_indices[start:stop]] = file.trace.raw[file_slice]
    return amplitudes.reshape(*requested.shape, sample_count)
