"""Gridding of horizon picks, and conversion of horizons to facies labels.

A gridded horizon has shape (inline, crossline). It holds a fractional sample index, here called
the depth, or NaN where there is no pick.
"""

from collections.abc import Sequence
from functools import cached_property, cmp_to_key
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from lithoflow.array_types import Float32Array, Float64Array, Int16Array, Int64Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.seismic.data.horizon_files import AMBIGUOUS_COLUMNS, PickColumns, read_picks
from lithoflow.seismic.data.segy import read_coordinates
from lithoflow.seismic.data.survey import Survey, find_nearest_indices

DEPTH_TOLERANCE = 1e-3
"""A horizon up to this many samples below a sample is at that sample, to absorb rounding."""

# If no pick is deeper than this fraction of the trace, the times are probably in another unit.
_MIN_DEPTH_FRACTION = 0.01
_MAX_DEPTH_FRACTION = 2  # a deeper pick is a null value


class _TraceMatches(NamedTuple):
    """For each pick, the flat index of the nearest trace (-1 if none) and the distance to it."""

    flat_indices: Int64Array
    distances: Float64Array

    @property
    def has_match(self) -> bool:
        return bool(self.flat_indices.max() >= 0)


class _CoordinateIndex(NamedTuple):
    """A spatial index of trace coordinates. ``search_radius`` is half the diagonal of a bin."""

    tree: KDTree
    flat_indices: Int64Array
    search_radius: float


class HorizonGridder:
    """Assigns horizon picks to the traces of one survey."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def read_horizon(self, path: Path) -> Float32Array:
        """Read a horizon file and grid its picks.

        Picks outside the survey are dropped. Of several picks at one trace, the nearest is used.

        Returns:
            Depths in samples, with shape (inline, crossline), and NaN where there is no pick.

        Raises:
            InputError: If the file is invalid, or its positions or times do not match the survey.
        """
        picks = read_picks(path)
        with prefix_errors(path):
            matches = self._match_picks(picks)
            is_inside = matches.flat_indices >= 0
            depths = self._convert_times_to_depths(picks["time"][is_inside])

        is_valid = ~np.isnan(depths)
        depths = depths[is_valid]
        flat_indices = matches.flat_indices[is_inside][is_valid]
        distances = matches.distances[is_inside][is_valid]

        order = np.lexsort([distances, flat_indices])
        picked_traces, nearest_positions = np.unique(flat_indices[order], return_index=True)
        horizon = np.full(self._survey.grid_shape, np.nan, np.float32)
        horizon.flat[picked_traces] = depths[order[nearest_positions]]
        return horizon

    def _match_picks(self, picks: PickColumns) -> _TraceMatches:
        """Match picks to traces by line numbers or, failing that, by coordinates."""
        line_keys = ("inline", "crossline", *AMBIGUOUS_COLUMNS)
        coordinate_keys = ("x", "y", *AMBIGUOUS_COLUMNS)
        line_columns = [picks[key] for key in line_keys if key in picks]
        coordinate_columns = [picks[key] for key in coordinate_keys if key in picks]

        candidates = []
        if line_columns:
            candidates.append(self._match_by_line_numbers(line_columns))
        named_lines_match = "crossline" in picks and candidates[0].has_match
        if coordinate_columns and not named_lines_match:
            candidates.append(self._match_by_coordinates(*coordinate_columns))

        candidates = [matches for matches in candidates if matches.has_match]
        if len(candidates) > 1:
            raise InputError(
                "its first two columns are valid both as line numbers and as coordinates. Add a "
                "header row: inline, crossline and time, or x, y and time."
            )
        if not candidates:
            raise InputError(
                f"no pick is inside {self._survey.path.name}, which has "
                f"{self._describe_extent()}. Check the order of the columns."
            )
        return candidates[0]

    def _describe_extent(self) -> str:
        inlines, crosslines = self._survey.line_numbers
        lines = f"inlines {inlines[0]}-{inlines[-1]}, crosslines {crosslines[0]}-{crosslines[-1]}"
        if self._coordinate_index is None:
            return f"{lines}, and no coordinates"
        min_x, min_y = self._coordinate_index.tree.mins
        max_x, max_y = self._coordinate_index.tree.maxes
        return f"{lines}, X {min_x:.0f}-{max_x:.0f} and Y {min_y:.0f}-{max_y:.0f}"

    def _match_by_line_numbers(self, line_columns: list[Float64Array]) -> _TraceMatches:
        """Match by inline and crossline number or, for a section, by trace number alone."""
        survey = self._survey
        if len(line_columns) == 1:
            pick_numbers = line_columns[0]
            trace_numbers = survey.crosslines if survey.shape[0] == 1 else survey.inlines
            nearest_indices = find_nearest_indices(trace_numbers, pick_numbers)
            flat_indices = np.where(survey.is_section, nearest_indices, -1)
            return _TraceMatches(flat_indices, np.abs(trace_numbers[flat_indices] - pick_numbers))

        pick_numbers = np.transpose(line_columns)
        flat_indices = survey.find_nearest_traces(pick_numbers)
        trace_numbers = survey.get_line_numbers(np.maximum(flat_indices, 0))
        return _TraceMatches(flat_indices, np.linalg.norm(trace_numbers - pick_numbers, axis=1))

    def _match_by_coordinates(self, x: Float64Array, y: Float64Array) -> _TraceMatches:
        if self._coordinate_index is None:
            return _TraceMatches(np.full(len(x), -1), np.full(len(x), np.inf))

        tree, flat_indices, search_radius = self._coordinate_index
        distances, neighbours = tree.query(np.c_[x, y], distance_upper_bound=search_radius)
        # The tree returns its size as the index of a missing neighbour.
        return _TraceMatches(np.append(flat_indices, -1)[neighbours], distances)

    @cached_property
    def _coordinate_index(self) -> _CoordinateIndex | None:
        """The index of the trace coordinates, or None if the survey has none."""
        coordinates = read_coordinates(self._survey)
        if coordinates is None:
            return None

        median_spacings = []
        for axis in 0, 1:
            spacings = np.linalg.norm(np.diff(coordinates, axis=axis), axis=-1)
            if np.isfinite(spacings).any():
                median_spacings.append(np.nanmedian(spacings))
        bin_sizes = np.resize(median_spacings, 2)  # a section has a spacing along one axis only

        flat_indices = np.flatnonzero(np.isfinite(coordinates[..., 0]))
        tree = KDTree(coordinates.reshape(-1, 2)[flat_indices], balanced_tree=False)
        return _CoordinateIndex(tree, flat_indices, float(np.hypot(*bin_sizes)) / 2)

    def _convert_times_to_depths(self, times: Float64Array) -> Float64Array:
        """Convert times to samples. A time of 0, of the wrong sign or far too deep gives NaN."""
        sample_times = self._survey.times
        sample_count = len(sample_times)
        first_time = sample_times[0]
        last_time = sample_times[-1]

        inside_count = np.sum((times > first_time) & (times <= last_time))
        negated_inside_count = np.sum((-times > first_time) & (-times <= last_time))
        if negated_inside_count > inside_count:  # some workstations export negative times
            times = -times

        depths = (times - first_time) / (sample_times[1] - first_time)
        if not np.any((depths > _MIN_DEPTH_FRACTION * sample_count) & (depths < sample_count)):
            unit = self._survey.time_unit
            raise InputError(
                f"its times range from {times.min():g} to {times.max():g}; expected times within "
                f"the survey's {first_time:g} to {last_time:g} {unit}. Export them in {unit}."
            )
        is_valid = (times > min(first_time, 0)) & (depths < _MAX_DEPTH_FRACTION * sample_count)
        return np.where(is_valid, depths, np.nan)


def stack_by_depth(horizons: Sequence[Float32Array]) -> Float32Array:
    """Stack gridded horizons along a new last axis, from the shallowest to the deepest."""
    sort_key = cmp_to_key(_compare_depths)  # type: ignore[arg-type]
    return np.stack(sorted(horizons, key=sort_key), axis=-1)


def _compare_depths(first: Float32Array, second: Float32Array) -> float:
    """Return the mean depth difference where both horizons have picks, or else over all picks."""
    differences = first - second
    differences = differences[np.isfinite(differences)]
    if differences.any():
        return float(differences.mean())
    return float(np.nanmean(first) - np.nanmean(second))


@njit(cache=True, nogil=True)
def label_between_horizons(depths: Float32Array, sample_count: int) -> Int16Array:
    """Label each sample with the number of horizons above it.

    Samples next to a missing horizon, or between two horizons that cross, stay unlabelled.

    Args:
        depths: Horizon depths in samples, shallowest first, with shape (trace, horizon).
        sample_count: Samples per trace.

    Returns:
        Labels with shape (trace, sample).

    >>> label_between_horizons(np.array([[1, 3, 3.5], [1, np.nan, 4]], np.float32), 5)
    array([[ 0,  1,  1,  2,  3],
           [ 0, -1, -1, -1,  3]], dtype=int16)
    """
    trace_count, horizon_count = depths.shape
    labels = np.full((trace_count, sample_count), UNLABELLED, np.int16)
    for trace in range(trace_count):
        for sample in range(sample_count):
            min_class = 0
            max_class = horizon_count
            for horizon in range(horizon_count):
                if depths[trace, horizon] <= sample + DEPTH_TOLERANCE:
                    min_class = horizon + 1
                elif depths[trace, horizon] > sample:  # False for NaN
                    max_class = min(max_class, horizon)
            if min_class == max_class:
                labels[trace, sample] = min_class
    return labels
