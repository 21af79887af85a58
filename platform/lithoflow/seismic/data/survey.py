"""The grid of a seismic survey, and block-wise access to its traces.

A *line number* is the inline or crossline number that the data provider assigned. A *row* or
*column* is a zero-based index into the grid, and a *flat index* is ``row * column_count + column``.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.memory import require_memory

GridIndex = slice | Int64Array
"""A NumPy index into one axis of the grid."""

TimeRange = tuple[float, float]
"""The times of the first and the last sample of a trace, in ms."""

SAMPLES_PER_BLOCK = 2**24

_ALL = slice(None)
_READ_BYTES_PER_SAMPLE = 10
_MAX_OBLIQUE_DISTANCE = 0.75  # in line numbers, between a pick and the trace of an oblique line


class Block(NamedTuple):
    """A rectangle of traces, given by row and column indices."""

    rows: range
    columns: range

    @classmethod
    def from_mask(cls, mask: BoolArray) -> Self:
        """Return the bounding box of the True elements of a 2-D mask that has at least one."""
        rows = np.flatnonzero(mask.any(axis=1)).tolist()
        columns = np.flatnonzero(mask.any(axis=0)).tolist()
        return cls(range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)

    def to_absolute(self, parent: Block) -> Block:
        """Convert indices that are relative to the corner of ``parent`` to survey indices."""
        return self._translate(parent.rows.start, parent.columns.start)

    def to_relative(self, parent: Block) -> Block:
        """Convert survey indices to indices that are relative to the corner of ``parent``."""
        return self._translate(-parent.rows.start, -parent.columns.start)

    def _translate(self, row_offset: int, column_offset: int) -> Block:
        return Block(
            range(self.rows.start + row_offset, self.rows.stop + row_offset),
            range(self.columns.start + column_offset, self.columns.stop + column_offset),
        )


@dataclass(frozen=True)
class Survey:
    """A post-stack volume, or a 2-D line represented as a volume with one line.

    Traces are read on demand. A survey holds no open file, so it can be sent to other processes.

    Attributes:
        path: The source file, or a placeholder name for in-memory and generated data.
        inlines: Inline numbers, increasing and evenly spaced.
        crosslines: Crossline numbers, increasing and evenly spaced.
        sample_count: Samples per trace.
        times_ms: The time of each sample, or None if the file has no time axis.
        format_description: The file format and sample type, for display.
        load_traces: Returns the traces at a row index and a column index, in the stored dtype.
        trace_indices: For SEG-Y, the index in the file of the trace in each grid cell, with shape
            (inline, crossline). It is -1 where the trace is missing or flagged as dead.
        oblique_line_numbers: For an oblique line through a volume, the inline and crossline
            number of each trace in that volume, with shape (trace, 2).
        is_2d_array: Whether the source is a 2-D array with shape (sample, trace).
    """

    path: Path
    inlines: Int64Array
    crosslines: Int64Array
    sample_count: int
    times_ms: Float64Array | None
    format_description: str
    load_traces: Callable[[GridIndex, GridIndex], NDArray[Any]] = field(repr=False)
    trace_indices: Int64Array | None = field(default=None, repr=False)
    oblique_line_numbers: Int64Array | None = field(default=None, repr=False)
    is_2d_array: bool = False

    @classmethod
    def from_array(cls, array: ArrayLike) -> Self:
        """Wrap an in-memory array, without copying it.

        Args:
            array: A volume (inline, crossline, sample) or a section (sample, trace).

        Returns:
            A survey whose lines are numbered from 0, without a time axis.

        Raises:
            InputError: If the array is empty, not numeric, or neither 2-D nor 3-D.
        """
        volume = to_volume(np.asarray(array))
        return cls(
            path=Path("array"),
            inlines=np.arange(volume.shape[0]),
            crosslines=np.arange(volume.shape[1]),
            sample_count=volume.shape[2],
            times_ms=None,
            format_description="array",
            load_traces=partial(_select_traces, volume),
            is_2d_array=np.ndim(array) == 2,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of inlines, crosslines and samples."""
        return len(self.inlines), len(self.crosslines), self.sample_count

    @property
    def grid_shape(self) -> tuple[int, int]:
        """The numbers of inlines and crosslines."""
        return len(self.inlines), len(self.crosslines)

    @property
    def line_numbers(self) -> tuple[Int64Array, Int64Array]:
        """The inline and the crossline numbers, indexed by axis."""
        return self.inlines, self.crosslines

    @property
    def is_section(self) -> bool:
        """Whether the survey consists of a single line."""
        return 1 in self.grid_shape

    @property
    def times(self) -> Float64Array:
        """The time of each sample in ms, or its index if the file has no time axis."""
        if self.times_ms is None:
            return np.arange(self.sample_count, dtype=float)
        return self.times_ms

    @property
    def time_unit(self) -> str:
        """The unit of ``times``: "ms" or "samples"."""
        return "samples" if self.times_ms is None else "ms"

    @property
    def time_range_ms(self) -> TimeRange | None:
        """The times of the first and the last sample, or None if the file has no time axis."""
        if self.times_ms is None:
            return None
        return self.times_ms[0].item(), self.times_ms[-1].item()

    @property
    def full_block(self) -> Block:
        """The block that covers the whole grid."""
        return Block(range(len(self.inlines)), range(len(self.crosslines)))

    def get_line_numbers(self, flat_indices: Int64Array) -> Int64Array:
        """Return the inline and crossline number at each flat index, with shape (trace, 2)."""
        if self.oblique_line_numbers is not None:
            return self.oblique_line_numbers[flat_indices]
        rows, columns = np.divmod(flat_indices, len(self.crosslines))
        return np.c_[self.inlines[rows], self.crosslines[columns]]

    def find_nearest_traces(self, line_numbers: NDArray[Any]) -> Int64Array:
        """Find the trace nearest to each pair of line numbers.

        Args:
            line_numbers: Inline and crossline numbers, which may be fractional, with shape
                (point, 2).

        Returns:
            The flat index of each nearest trace, or -1 for a point outside the survey.
        """
        if self.oblique_line_numbers is not None:
            from scipy.spatial import KDTree

            distances, flat_indices = KDTree(self.oblique_line_numbers).query(line_numbers)
            return np.where(distances < _MAX_OBLIQUE_DISTANCE, flat_indices, -1)

        rows = find_nearest_indices(self.inlines, line_numbers[:, 0])
        columns = find_nearest_indices(self.crosslines, line_numbers[:, 1])
        return np.where((rows >= 0) & (columns >= 0), rows * len(self.crosslines) + columns, -1)

    def check_time_axis(
        self, sample_count: int, time_range_ms: TimeRange | None, reference_name: str
    ) -> None:
        """Check that the survey has the expected time axis.

        Args:
            sample_count: The expected number of samples per trace.
            time_range_ms: The expected time range. It is compared only if both ranges are known.
            reference_name: The source of the expected values, for the error message.

        Raises:
            InputError: If the sample count or the time range differs.
        """
        actual_range_ms = self.time_range_ms
        ranges_differ = (
            actual_range_ms is not None
            and time_range_ms is not None
            and not np.allclose(actual_range_ms, time_range_ms)
        )
        if self.sample_count != sample_count or ranges_differ:
            raise InputError(
                f"{self.path}: has {_format_time_axis(self.sample_count, actual_range_ms)}; "
                f"expected {_format_time_axis(sample_count, time_range_ms)}, as in "
                f"{reference_name}. Export it on that time axis."
            )

    def read(self, inlines: GridIndex = _ALL, crosslines: GridIndex = _ALL) -> Float32Array:
        """Read amplitudes into memory.

        Args:
            inlines: Row indices (not line numbers), as a slice or an integer array.
            crosslines: Column indices. Two arrays are paired element-wise, as in NumPy.

        Returns:
            Amplitudes with shape (inline, crossline, sample) for slices, or (trace, sample) for
            two 1-D arrays. Missing traces and NaN samples are 0.

        Raises:
            InputError: If the file is damaged or has infinite amplitudes, or if the selection
                does not fit in memory.
        """
        trace_count = np.broadcast_to(False, self.grid_shape)[inlines, crosslines].size
        required_bytes = _READ_BYTES_PER_SAMPLE * trace_count * self.sample_count
        with prefix_errors(self.path), translate_decode_errors():
            require_memory(required_bytes, "Reading the traces", "Read fewer lines at a time.")
            amplitudes = np.array(self.load_traces(inlines, crosslines), np.float32, order="C")
            if not np.isfinite(amplitudes).all():
                if np.isinf(amplitudes).any():
                    raise InputError("contains infinite amplitudes. Export it again.")
                amplitudes[np.isnan(amplitudes)] = 0
        return amplitudes

    def blocks(self) -> Iterator[Float32Array]:
        """Read the whole survey in bounded memory, a few inlines at a time.

        Returns:
            An iterator over arrays with shape (inline, crossline, sample), in inline order.

        Raises:
            InputError: During iteration, as for ``read``.
        """
        samples_per_inline = len(self.crosslines) * self.sample_count
        inlines_per_block = max(SAMPLES_PER_BLOCK // samples_per_inline, 1)
        return (
            self.read(slice(start, start + inlines_per_block))
            for start in range(0, len(self.inlines), inlines_per_block)
        )

    def summary(self) -> dict[str, Any]:
        """Read every trace, and describe the grid and the amplitudes.

        Returns:
            The JSON object that ``lithoflow seismic info`` prints.

        Raises:
            InputError: As for ``read``.
        """
        block_statistics = []
        for block in self.blocks():
            dead_count = np.count_nonzero(~find_live_traces(block))
            block_statistics.append((block.sum(dtype=float), block.min(), block.max(), dead_count))
        sums, minima, maxima, dead_counts = np.array(block_statistics, float).T

        return {
            "shape": list(self.shape),
            "inlines": _describe_axis(self.inlines),
            "crosslines": _describe_axis(self.crosslines),
            "times_ms": None if self.times_ms is None else _describe_axis(self.times_ms),
            "format": self.format_description,
            "dead_traces": int(dead_counts.sum()),
            "amplitude_range": [float(minima.min()), float(maxima.max())],
            "amplitude_sum": float(sums.sum()),
        }


def to_volume(array: NDArray[Any], line_axis: int = 0) -> NDArray[Any]:
    """Validate an array, and return a view of it with shape (inline, crossline, sample).

    Args:
        array: A volume (inline, crossline, sample) or a section (sample, trace).
        line_axis: For a section, 0 if it is an inline and 1 if it is a crossline.

    Raises:
        InputError: If the array is empty, not numeric, or neither 2-D nor 3-D.
    """
    if array.ndim not in (2, 3) or array.dtype.kind not in "buif" or not array.size:
        raise InputError(
            f"has dtype {array.dtype} and shape {array.shape}; expected a numeric volume "
            "(inline, crossline, sample) or section (sample, trace)."
        )
    return np.expand_dims(array.T, line_axis) if array.ndim == 2 else array


def find_nearest_indices(axis_values: NDArray[Any], queries: NDArray[Any]) -> Int64Array:
    """Return the index of the evenly spaced axis value nearest to each query, or -1 if outside.

    >>> find_nearest_indices(np.array([10, 12, 14]), np.array([8, 10.4, 14, 16]))
    array([-1,  0,  2, -1])
    """
    step = axis_values[1] - axis_values[0] if len(axis_values) > 1 else 1
    indices = np.rint((queries - axis_values[0]) / step)
    return np.where((indices >= 0) & (indices < len(axis_values)), indices, -1).astype(int)


def find_live_traces(amplitudes: Float32Array) -> BoolArray:
    """Return a mask of the traces that have a signal. A dead or missing trace is constant.

    >>> find_live_traces(np.array([[0, 1, -1], [128, 128, 128]]))
    array([ True, False])
    """
    return np.ptp(amplitudes, axis=-1) > 0


def _select_traces(volume: NDArray[Any], rows: GridIndex, columns: GridIndex) -> NDArray[Any]:
    return volume[rows, columns]


def _format_time_axis(sample_count: int, time_range_ms: TimeRange | None) -> str:
    if time_range_ms is None:
        return f"{sample_count} samples"
    first_ms, last_ms = time_range_ms
    return f"{sample_count} samples from {first_ms:g} to {last_ms:g} ms"


def _describe_axis(values: NDArray[Any]) -> dict[str, Any]:
    step = round((values[1] - values[0]).item(), 6) if len(values) > 1 else None
    return {"first": values[0].item(), "last": values[-1].item(), "step": step}
