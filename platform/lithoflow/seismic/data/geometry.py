"""Inference of the trace grid of a SEG-Y file from its trace headers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lithoflow.array_types import Int64Array
from lithoflow.errors import InputError

HeaderReader = Callable[[int], Int64Array]
"""Returns, for every trace, the header field that starts at a one-based byte position."""

HeaderBytes = tuple[int, int]
"""The one-based byte positions of the inline and the crossline number in a trace header."""

STANDARD_HEADER_BYTES = (189, 193)

_COMMON_HEADER_BYTES = (
    STANDARD_HEADER_BYTES,
    (9, 21),
    (5, 21),
    (221, 21),
    (17, 13),
    (9, 13),
    (17, 25),
    (181, 185),
)
_CDP_BYTE = 21
_OFFSET_BYTE = 37

# The fraction of grid cells that have a trace. An irregular outline stays above the minimum, and
# numbers read from the wrong header bytes fall far below it.
_MIN_FILL_FRACTION = 0.05
_MIN_SPARSE_FILL_FRACTION = _MIN_FILL_FRACTION / 50
_MIN_SUGGESTED_FILL_FRACTION = 0.5

_HEADER_BYTES_HINT = (
    "--inline-byte {} --crossline-byte {} (as settings, inline_byte= and crossline_byte=)"
)


class TraceGrid(NamedTuple):
    """The arrangement of a file's traces on a grid.

    Attributes:
        inlines: Inline numbers, increasing and evenly spaced.
        crosslines: Crossline numbers, increasing and evenly spaced.
        trace_indices: The index of the trace in each cell, or -1, with shape (inline, crossline).
        oblique_line_numbers: For an oblique line through a volume, which has a grid of one inline,
            the inline and crossline number of each trace in that volume, with shape (trace, 2).
    """

    inlines: Int64Array
    crosslines: Int64Array
    trace_indices: Int64Array
    oblique_line_numbers: Int64Array | None = None

    @property
    def is_volume(self) -> bool:
        return min(self.trace_indices.shape) > 1


def infer_grid(
    read_header: HeaderReader, header_bytes: HeaderBytes, *, sparse: bool = False
) -> TraceGrid:
    """Arrange the traces of a volume or a 2-D line on a grid, whatever their order in the file.

    Args:
        read_header: Reads one header field of all traces.
        header_bytes: The positions of the inline and the crossline number.
        sparse: Accept a file with only a few lines, which may be far apart.

    Raises:
        InputError: If the data are prestack, or if the numbers at ``header_bytes`` form no grid.
            The message suggests other header bytes if they form one.
    """
    inlines = read_header(header_bytes[0])
    crosslines = read_header(header_bytes[1])
    min_fill_fraction = _MIN_SPARSE_FILL_FRACTION if sparse else _MIN_FILL_FRACTION
    grid = _build_grid(inlines, crosslines, min_fill_fraction)
    if grid and grid.is_volume:
        return grid
    if _is_oblique_line(inlines, crosslines):
        return _build_oblique_grid(inlines, crosslines)

    has_line_numbers = bool(np.ptp(inlines) or np.ptp(crosslines))
    has_varying_offsets = np.ptp(read_header(_OFFSET_BYTE)) > 0
    cdp_grid = _build_grid(np.ones_like(inlines), read_header(_CDP_BYTE))
    if has_varying_offsets and not grid and not cdp_grid:
        raise InputError(
            "is prestack: several traces have the same position and different offsets. "
            "Stack it first."
        )
    if grid and (has_line_numbers or len(inlines) == 1) and not _is_trace_counter(grid):
        return grid

    problem = (
        f"has no grid of inlines and crosslines at header bytes {header_bytes[0]} and "
        f"{header_bytes[1]}"
    )
    _check_no_grid_at_other_bytes(read_header, problem)
    if grid:
        return grid
    if cdp_grid and not has_line_numbers:
        return cdp_grid

    cause = "are duplicated or scattered" if has_line_numbers else "are constant"
    raise InputError(
        f"{problem}, where the line numbers {cause}, and is not a stacked 2-D line. If its text "
        f"header specifies other bytes, pass {_HEADER_BYTES_HINT.format('N', 'N')}."
    )


def _check_no_grid_at_other_bytes(read_header: HeaderReader, problem: str) -> None:
    """Raise an InputError that suggests the first common header bytes that form a volume."""
    for inline_byte, crossline_byte in _COMMON_HEADER_BYTES:
        grid = _build_grid(read_header(inline_byte), read_header(crossline_byte))
        if not grid or not grid.is_volume:
            continue
        if np.mean(grid.trace_indices >= 0) > _MIN_SUGGESTED_FILL_FRACTION:
            inline_count, crossline_count = grid.trace_indices.shape
            raise InputError(
                f"{problem}. Bytes {inline_byte} and {crossline_byte} form a grid of "
                f"{inline_count}x{crossline_count}. If the text header confirms them, pass "
                f"{_HEADER_BYTES_HINT.format(inline_byte, crossline_byte)}."
            )


def _build_grid(
    inlines: Int64Array, crosslines: Int64Array, min_fill_fraction: float = _MIN_FILL_FRACTION
) -> TraceGrid | None:
    """Build a grid from each trace's line numbers, or None if they repeat or are too sparse."""
    inline_axis = _infer_axis(inlines)
    crossline_axis = _infer_axis(crosslines)
    trace_count = len(inlines)
    if len(inline_axis) * len(crossline_axis) * min_fill_fraction > trace_count:
        return None

    rows = (inlines - inline_axis.start) // inline_axis.step
    columns = (crosslines - crossline_axis.start) // crossline_axis.step
    trace_indices = np.full((len(inline_axis), len(crossline_axis)), -1)
    trace_indices[rows, columns] = np.arange(trace_count)
    if np.count_nonzero(trace_indices >= 0) < trace_count:
        return None
    return TraceGrid(np.array(inline_axis), np.array(crossline_axis), trace_indices)


def _build_oblique_grid(inlines: Int64Array, crosslines: Int64Array) -> TraceGrid:
    """Build a grid of one inline whose traces are numbered from 1, in file order."""
    trace_count = len(inlines)
    return TraceGrid(
        inlines=np.array([1]),
        crosslines=np.arange(1, trace_count + 1),
        trace_indices=np.arange(trace_count)[None],
        oblique_line_numbers=np.c_[inlines, crosslines],
    )


def _infer_axis(line_numbers: Int64Array) -> range:
    """Return the shortest evenly spaced range that contains all the line numbers."""
    first = int(line_numbers.min())
    step = int(np.gcd.reduce(line_numbers - first)) or 1
    return range(first, int(line_numbers.max()) + 1, step)


def _is_trace_counter(grid: TraceGrid) -> bool:
    """Detect a line numbered from 0 or 1, which may be a volume with numbers at other bytes."""
    longer_axis = max(grid.inlines, grid.crosslines, key=len)
    return len(longer_axis) > 1 and longer_axis[0] <= 1


def _is_oblique_line(inlines: Int64Array, crosslines: Int64Array) -> bool:
    """Detect a path through a volume: both numbers vary, and consecutive traces are adjacent."""
    cell_steps = np.abs(
        [np.diff(numbers) // _infer_axis(numbers).step for numbers in (inlines, crosslines)]
    )
    both_numbers_vary = cell_steps.any(axis=1).all()
    traces_are_adjacent = np.isin(cell_steps.max(axis=0), (1, 2)).all()
    return bool(both_numbers_vary and traces_are_adjacent)
