"""Removes invalid rows from a site, and records the reason for each.

The reasons are values of the ``reason`` column in ``dropped.csv`` and in JSON results.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from lithoflow.errors import InputError
from lithoflow.strata.data.columns import RESISTANCE_COLUMNS
from lithoflow.strata.data.site import (
    DEPTH_TOLERANCE_M,
    DROPPED_ROW_COLUMNS,
    LAYER_COLUMNS,
    MAX_DEPTH_M,
    PROVENANCE_COLUMNS,
    Site,
    compute_sort_keys,
    lookup_layer_values,
)

type Rejection = tuple[str, pd.Series]
"""A reason to drop rows, and the Boolean mask of the rows to which it applies."""

_VALID_RANGES = {
    **dict.fromkeys(RESISTANCE_COLUMNS, (-1, 200)),  # allows for the zero drift of a cone
    "fs_kpa": (-200, 10_000),
    **dict.fromkeys(("u1_kpa", "u2_kpa"), (-2000, 50_000)),
    **dict.fromkeys(("water_content_pct", "liquid_limit_pct", "plastic_limit_pct"), (0, 3000)),
    **dict.fromkeys(("gravel_pct", "sand_pct", "silt_pct", "clay_pct", "fines_pct"), (0, 101)),
    "friction_angle_deg": (0, 70),
    "spt_n": (0, 1000),
}
# A file that exceeds both limits in one column probably declares the wrong unit.
_MAX_OUT_OF_RANGE_FRACTION = 0.5
_MAX_OUT_OF_RANGE_COUNT = 5

_INVALID_DEPTH_REASON = f"with a depth outside 0 to {MAX_DEPTH_M} m"
_DUPLICATE_REASON = "repeating an earlier row"
_PREDICTED_REASON = (
    "of layers whose confidence marks them as predicted (clear it once they are checked)"
)


def clean(site: Site) -> Site:
    """Drop invalid rows, and sort the others by hole and depth. Gaps are not filled.

    Args:
        site: The site. One that is already cleaned is returned unchanged.

    Returns:
        The cleaned site, whose ``dropped`` table lists each removed row with its reason.

    Raises:
        InputError: If layers overlap, or most values of a column are out of range, which
            indicates a wrong unit.
    """
    if site.is_cleaned:
        return site

    readings, dropped_readings = partition_rows(site.readings, _iterate_reading_rejections(site))
    samples, dropped_samples = partition_rows(site.samples, _iterate_sample_rejections(site))
    layers, dropped_layers = partition_rows(site.layers, _iterate_layer_rejections(site))
    layers = layers.sort_values("top_m", kind="stable")
    _check_layer_overlap(layers)

    dropped_tables = [site.dropped, dropped_readings, dropped_samples, dropped_layers]
    dropped_tables = [table for table in dropped_tables if len(table)] or [site.dropped]
    return replace(
        site,
        readings=_sort_by_depth(site, readings, "depth_m"),
        samples=_sort_by_depth(site, samples, "depth_m"),
        layers=_sort_by_depth(site, layers, "top_m"),
        dropped=pd.concat(dropped_tables, ignore_index=True),
        is_cleaned=True,
    )


def partition_rows(
    rows: pd.DataFrame, rejections: Iterable[Rejection]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the valid rows, and the rejected rows with the first reason that applies to each."""
    reasons = [""]  # index 0 marks a valid row
    reason_indices = np.zeros(len(rows), int)
    for reason, mask in rejections:
        reason_indices[(reason_indices == 0) & np.asarray(mask)] = len(reasons)
        reasons.append(reason)

    is_rejected = reason_indices > 0
    dropped = rows[is_rejected].assign(reason=np.array(reasons)[reason_indices[is_rejected]])
    if "depth_m" not in dropped:
        dropped = dropped.rename(columns={"top_m": "depth_m"})
    return rows[~is_rejected], dropped[list(DROPPED_ROW_COLUMNS)]


def describe_dropped_rows(dropped: pd.DataFrame) -> list[str]:
    """Return a note that counts the dropped rows by reason, or no note if there are none."""
    counts = [f"{count} {reason}" for reason, count in dropped["reason"].value_counts().items()]
    return [f"Dropped rows: {', '.join(counts)}."] if counts else []


def describe_unused_columns(site: Site) -> list[str]:
    """Return a note that lists the unrecognised columns, or no note if there are none."""
    if not site.unused_columns:
        return []
    return [f"Unrecognised columns: {', '.join(site.unused_columns)}."]


def describe_unused_data(site: Site) -> list[str]:
    """Return the notes on dropped rows and unrecognised columns."""
    return describe_dropped_rows(site.dropped) + describe_unused_columns(site)


def drop_predicted_layers(site: Site) -> Site:
    """Remove the layers that have a confidence, and their labels, from a cleaned site.

    Otherwise a model would be trained and scored on its own predictions.
    """
    if "confidence" not in site.layers:
        return site
    is_predicted = site.layers["confidence"].notna()
    if not is_predicted.any():
        return site

    def clear_predicted_labels(rows: pd.DataFrame) -> pd.DataFrame:
        predicted_labels = lookup_layer_values(rows, site.layers[is_predicted])
        return rows.assign(label=rows["label"].where(pd.isna(predicted_labels)))

    layers, dropped_layers = partition_rows(site.layers, [(_PREDICTED_REASON, is_predicted)])
    return replace(
        site,
        readings=clear_predicted_labels(site.readings),
        samples=clear_predicted_labels(site.samples),
        layers=layers,
        dropped=pd.concat([site.dropped, dropped_layers], ignore_index=True),
    )


def _iterate_common_rejections(rows: pd.DataFrame, depth_column: str) -> Iterator[Rejection]:
    yield "without a hole", rows["hole_id"].isna()
    yield "without a depth", rows[depth_column].isna()
    yield _INVALID_DEPTH_REASON, ~rows[depth_column].between(0, MAX_DEPTH_M)

    for column, (low, high) in _VALID_RANGES.items():
        if column not in rows:
            continue
        is_out_of_range = (rows[column] < low) | (rows[column] > high)
        if is_out_of_range.any():
            _check_unit(rows, column, is_out_of_range)
        yield f"with {column} outside {low} to {high}", is_out_of_range


def _iterate_reading_rejections(site: Site) -> Iterator[Rejection]:
    rows = site.readings
    yield from _iterate_common_rejections(rows, "depth_m")

    predrilled_depths = site.holes["predrilled_m"].reindex(rows["hole_id"]).to_numpy()
    yield "above the pre-drilled depth", rows["depth_m"] < predrilled_depths

    resistance_columns = [column for column in RESISTANCE_COLUMNS if column in rows]
    yield "without a cone resistance", rows[resistance_columns].isna().all(axis=1)


def _iterate_sample_rejections(site: Site) -> Iterator[Rejection]:
    rows = site.samples
    yield from _iterate_common_rejections(rows, "depth_m")
    if "plastic_limit_pct" in rows and "liquid_limit_pct" in rows:
        is_swapped = rows["plastic_limit_pct"] > rows["liquid_limit_pct"]
        yield "with a plastic limit above the liquid limit", is_swapped
    yield _DUPLICATE_REASON, rows.drop(columns=list(PROVENANCE_COLUMNS)).duplicated()


def _iterate_layer_rejections(site: Site) -> Iterator[Rejection]:
    rows = site.layers
    yield from _iterate_common_rejections(rows, "top_m")
    yield "with no base below the top", ~(rows["base_m"] > rows["top_m"])
    yield _INVALID_DEPTH_REASON, rows["base_m"] > MAX_DEPTH_M
    yield "of layers without a label", rows["label"].isna()
    yield _DUPLICATE_REASON, rows.duplicated(list(LAYER_COLUMNS))


def _check_unit(rows: pd.DataFrame, column: str, is_out_of_range: pd.Series) -> None:
    """Raise an InputError if most values of ``column`` in any one file are out of range."""
    mask_by_file = is_out_of_range[rows[column].notna()].groupby(rows["file"])
    has_wrong_unit = (mask_by_file.mean() > _MAX_OUT_OF_RANGE_FRACTION) & (
        mask_by_file.sum() > _MAX_OUT_OF_RANGE_COUNT
    )
    if has_wrong_unit.any():
        low, high = _VALID_RANGES[column]
        raise InputError(
            f"{has_wrong_unit.idxmax()}: most values of {column} are outside {low} to {high}. "
            "Check the unit in its header."
        )


def _check_layer_overlap(layers: pd.DataFrame) -> None:
    """Raise an InputError if layers, which are sorted by top, overlap within a hole."""
    previous_bases = layers.groupby("hole_id")["base_m"].shift()
    overlapping_layers = layers[layers["top_m"] < previous_bases - DEPTH_TOLERANCE_M]
    if len(overlapping_layers):
        layer = overlapping_layers.iloc[0]
        raise InputError(
            f"{layer['file']}: the layer in row {layer['row']} starts at {layer['top_m']:g} m in "
            f"hole {layer['hole_id']}, and overlaps the layer above it. Correct the depths, and "
            "provide each hole's layers only once."
        )


def _sort_by_depth(site: Site, rows: pd.DataFrame, depth_column: str) -> pd.DataFrame:
    hole_indices = site.holes.index.get_indexer(rows["hole_id"])
    sort_keys = compute_sort_keys(hole_indices, rows[depth_column].to_numpy())
    return rows.iloc[np.argsort(sort_keys, kind="stable")].reset_index(drop=True)
