"""Converts holes to sequences of steps: 10 cm of a sounding, or one sampled depth of a borehole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.strata.data.columns import POSITION_COLUMNS, TEST_COLUMNS
from lithoflow.strata.data.site import Site, get_numeric_column
from lithoflow.strata.processing.descriptions import DESCRIPTION_COLUMNS, encode_descriptions

HoleKind = Literal["soundings", "samples"]
HOLE_KINDS: tuple[HoleKind, ...] = ("soundings", "samples")

STEP_M = 0.1
DEFAULT_MIN_THICKNESS_M = 0.2
PS_TO_QC_RATIO = 1.1  # Ps exceeds qc because a single-bridge cone includes a short sleeve

# Stored models refer to channels by index, so the order is fixed.
CHANNEL_NAMES = {
    "soundings": (
        *("qc_mpa", "qc_log", "qc_scatter", "qc_normalised"),
        *("fs_log", "fs_scatter", "fs_ratio", "fs_behaviour"),
        *("u2_log", "u2_scatter", "u2_ratio", "u1_log", "u1_scatter", "u1_ratio"),
    ),
    "samples": (*TEST_COLUMNS, *DESCRIPTION_COLUMNS),
}

_DEPTH_DECIMALS = 6
_MIN_SOUNDING_LENGTH_M = 0.01
_DEFAULT_LAST_SAMPLE_LENGTH_M = 0.3  # applies if the deepest sample of a hole has no base
_TOTAL_UNIT_WEIGHT_KN_M3 = 18
_SUBMERGED_UNIT_WEIGHT_KN_M3 = 8


@dataclass(frozen=True)
class HoleLog:
    """One hole as a sequence of steps.

    Attributes:
        hole_id: The name of the hole.
        position: Easting, northing and ground level, each NaN if unknown.
        edges_m: The depths that bound the steps, with shape (step_count + 1,).
        depths_m: The depth of each step.
        values: Shape (step_count, channel_count), with ``CHANNEL_NAMES`` first and then the extra
            features. Gaps are NaN.
        row_counts: The number of readings or samples in each step.
        labels: The class index of each step, or ``UNLABELLED``.
    """

    hole_id: str
    position: Float64Array
    edges_m: Float64Array
    depths_m: Float64Array
    values: Float32Array
    row_counts: NDArray[np.int32]
    labels: ClassIndices

    @property
    def step_count(self) -> int:
        return len(self.depths_m)

    @property
    def is_labelled(self) -> NDArray[np.bool_]:
        """The mask of the steps that have a label."""
        return self.labels != UNLABELLED

    def to_arrays(self) -> Arrays:
        """Return contiguous arrays under their stored names, which ``data_digest`` hashes."""
        arrays: Arrays = {
            "place": self.position,
            "edges_m": self.edges_m,
            "depths_m": self.depths_m,
            "values": self.values,
            "rows": self.row_counts,
            "labels": self.labels,
        }
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, hole_id: str, arrays: Arrays) -> Self:
        """Restore a log from the result of ``to_arrays``."""
        return cls(
            hole_id=hole_id,
            position=arrays["place"],
            edges_m=arrays["edges_m"],
            depths_m=arrays["depths_m"],
            values=arrays["values"],
            row_counts=arrays["rows"],
            labels=arrays["labels"],
        )


def select_rows(site: Site, kind: HoleKind) -> pd.DataFrame:
    """Return the rows of the holes of one kind. A hole with readings counts as a sounding."""
    if kind == "soundings":
        return site.readings
    return site.samples[~site.samples["hole_id"].isin(site.readings["hole_id"].unique())]


def build_logs(
    site: Site, kind: HoleKind, extra_features: Sequence[str] = (), strata: Sequence[str] = ()
) -> list[HoleLog]:
    """Build a log for each hole of one kind.

    Args:
        site: A cleaned site.
        kind: The kind of hole.
        extra_features: Columns to append as channels, after an arcsinh transform.
        strata: The class names. A step with any other label is unlabelled.
    """
    rows = select_rows(site, kind)
    if rows.empty:
        return []

    hole_indices, hole_ids = pd.factorize(rows["hole_id"])
    depths = rows["depth_m"].to_numpy()
    starts_hole = np.diff(hole_indices, prepend=-1) != 0
    first_rows = np.flatnonzero(starts_hole)
    last_rows = [*first_rows[1:] - 1, len(rows) - 1]

    # Steps are numbered consecutively through all holes, so that one pass aggregates them all.
    if kind == "soundings":
        depth_bins = _compute_depth_bins(depths)
        first_bins = depth_bins[first_rows]
        step_counts = np.maximum.reduceat(depth_bins, first_rows) - first_bins + 1
        step_offsets = np.cumsum(step_counts) - step_counts - first_bins
        step_indices = depth_bins + step_offsets[hole_indices]
        channels = _iterate_cone_channels(rows, step_indices)
    else:
        step_indices = np.cumsum(starts_hole | (np.diff(depths, prepend=0) != 0)) - 1
        channels = _iterate_test_channels(rows, step_indices)

    extra_channels = (
        _average_by_step(np.arcsinh(get_numeric_column(rows, name)), step_indices)
        for name in extra_features
    )
    values = np.stack(
        [channel.astype(np.float32) for channel in (*channels, *extra_channels)], axis=1
    )

    row_counts = np.bincount(step_indices).astype(np.int32)
    middle_rows = np.minimum(np.cumsum(row_counts) - row_counts + row_counts // 2, len(rows) - 1)
    class_indices = pd.Index(strata, dtype="str").get_indexer(rows["label"].iloc[middle_rows])
    labels = np.where(row_counts > 0, class_indices, UNLABELLED).astype(np.int8)

    intervals = np.stack([get_numeric_column(rows, name) for name in ("top_m", "base_m")], axis=1)
    positions = site.holes.loc[hole_ids, list(POSITION_COLUMNS)].to_numpy()
    logs = []
    for hole_index, (first_row, last_row) in enumerate(zip(first_rows, last_rows, strict=True)):
        steps = slice(step_indices[first_row], step_indices[last_row] + 1)
        if kind == "soundings":
            edges = np.arange(depth_bins[first_row], depth_bins[last_row] + 2) * STEP_M
            edges = np.round(edges, _DEPTH_DECIMALS)
            step_depths = edges[:-1] + STEP_M / 2
            edges[0] = depths[first_row]
            edges[-1] = max(depths[last_row], depths[first_row] + _MIN_SOUNDING_LENGTH_M)
        else:
            step_depths = depths[middle_rows[steps]]
            edges = _compute_sample_edges(step_depths, intervals[middle_rows[steps]])

        logs.append(
            HoleLog(
                hole_id=hole_ids[hole_index],
                position=positions[hole_index],
                edges_m=edges,
                depths_m=step_depths,
                values=values[steps],
                row_counts=row_counts[steps],
                labels=labels[steps],
            )
        )
    return logs


def concatenate_labels(logs: Sequence[HoleLog]) -> ClassIndices:
    """Return the labels of all steps, in the order of ``logs``."""
    return np.hstack([log.labels for log in logs])


def split_by_log(values: NDArray[Any], logs: Sequence[HoleLog]) -> list[NDArray[Any]]:
    """Split an array with one row for each step of ``logs`` into one array for each log."""
    return np.split(values, np.cumsum([log.step_count for log in logs])[:-1])


def compute_cone_resistance_mpa(rows: pd.DataFrame) -> Float64Array:
    """Return qc for each row, falling back to qt and then to the qc equivalent of Ps."""
    qc = get_numeric_column(rows, "qc_mpa")
    qt = get_numeric_column(rows, "qt_mpa")
    ps = get_numeric_column(rows, "ps_mpa")
    fallback = np.where(np.isnan(qt), ps / PS_TO_QC_RATIO, qt)
    return np.where(np.isnan(qc), fallback, qc)


def interpolate_gaps(depths_m: Float64Array, values: NDArray[Any]) -> NDArray[Any]:
    """Interpolate the NaNs in each column of ``values``. A column of only NaN is unchanged."""
    values = values.copy()
    is_finite = np.isfinite(values)
    for channel in np.flatnonzero(is_finite.any(axis=0) & ~is_finite.all(axis=0)):
        mask = is_finite[:, channel]
        values[:, channel] = np.interp(depths_m, depths_m[mask], values[mask, channel])
    return values


def _compute_depth_bins(depths_m: Float64Array) -> Int64Array:
    """Return floor(depth / STEP_M), with a tolerance for depths that are exact multiples."""
    return (depths_m / STEP_M + 1e-6).astype(int)


def _iterate_cone_channels(rows: pd.DataFrame, step_indices: Int64Array) -> Iterator[Float64Array]:
    """Yield ``CHANNEL_NAMES["soundings"]``. The offsets keep logarithms and ratios finite."""
    depths = rows["depth_m"].to_numpy()
    qc_kpa = 1000 * compute_cone_resistance_mpa(rows).clip(0)
    fs_kpa = get_numeric_column(rows, "fs_kpa").clip(0)
    net_kpa = np.maximum(qc_kpa - _TOTAL_UNIT_WEIGHT_KN_M3 * depths, 20)
    log_resistance = np.log10(net_kpa / (_SUBMERGED_UNIT_WEIGHT_KN_M3 * depths + 5))
    log_friction_ratio = np.log10((100 * fs_kpa / net_kpa).clip(0.1, 20))
    behaviour_index = np.hypot(3.47 - log_resistance, 1.22 + log_friction_ratio)  # Robertson's Ic

    yield _average_by_step(qc_kpa / 1000, step_indices)
    yield from _compute_mean_and_scatter(np.log(qc_kpa + 100), step_indices)
    yield _average_by_step(log_resistance, step_indices)

    yield from _compute_mean_and_scatter(np.log(fs_kpa + 3), step_indices)
    yield _average_by_step(np.log((fs_kpa + 1) / (qc_kpa + 50)), step_indices)
    yield _average_by_step(behaviour_index, step_indices)

    for column in "u2_kpa", "u1_kpa":
        pressure_kpa = get_numeric_column(rows, column)
        yield from _compute_mean_and_scatter(np.arcsinh(pressure_kpa / 200), step_indices)
        yield _average_by_step(np.arcsinh(3 * pressure_kpa / (qc_kpa + 200)), step_indices)


def _iterate_test_channels(rows: pd.DataFrame, step_indices: Int64Array) -> Iterator[Float64Array]:
    """Yield ``CHANNEL_NAMES["samples"]``."""
    for column in TEST_COLUMNS:
        yield _average_by_step(get_numeric_column(rows, column), step_indices)
    for codes in encode_descriptions(rows).values():
        yield _average_by_step(codes, step_indices)


def _average_by_step(values: Float64Array, step_indices: Int64Array) -> Float64Array:
    """Return the mean of the finite values in each step, or NaN if it has none."""
    is_finite = np.isfinite(values)
    step_count = step_indices[-1] + 1
    sums = np.bincount(step_indices[is_finite], values[is_finite], step_count)
    counts = np.bincount(step_indices[is_finite], minlength=step_count)
    return sums / np.where(counts, counts, np.nan)


def _compute_mean_and_scatter(
    values: Float64Array, step_indices: Int64Array
) -> tuple[Float64Array, Float64Array]:
    """Return each step's mean and log standard deviation, which is NaN below two readings."""
    means = _average_by_step(values, step_indices)
    deviations = np.sqrt(_average_by_step((values - means[step_indices]) ** 2, step_indices))
    return means, np.where(np.bincount(step_indices) > 1, np.log(deviations + 0.005), np.nan)


def _compute_sample_edges(depths_m: Float64Array, intervals_m: Float64Array) -> Float64Array:
    """Put each edge midway between the base of one sample and the top of the next.

    Args:
        depths_m: The depth of each sample.
        intervals_m: The top and base of each sample, or NaN, with shape (sample_count, 2).
    """
    tops, bases = np.where(np.isnan(intervals_m), depths_m[:, None], intervals_m).T
    gap_midpoints = (bases[:-1] + tops[1:]) / 2
    depth_midpoints = (depths_m[:-1] + depths_m[1:]) / 2
    is_between_samples = (gap_midpoints > depths_m[:-1]) & (gap_midpoints <= depths_m[1:])
    inner_edges = np.where(is_between_samples, gap_midpoints, depth_midpoints)

    has_last_base = bases[-1] > depths_m[-1]
    last_edge = bases[-1] if has_last_base else depths_m[-1] + _DEFAULT_LAST_SAMPLE_LENGTH_M
    return np.round([0, *inner_edges, last_edge], _DEPTH_DECIMALS)
