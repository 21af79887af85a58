"""Joins the standardised tables of several sources into one site."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from lithoflow.errors import InputError
from lithoflow.strata.data.columns import (
    CONE_COLUMNS,
    HOLE_COLUMNS,
    RESISTANCE_COLUMNS,
    TEST_COLUMNS,
)
from lithoflow.strata.data.crs import resolve_crs, resolve_datum
from lithoflow.strata.data.site import (
    DROPPED_ROW_COLUMNS,
    Site,
    compute_mid_depths,
    lookup_layer_values,
)
from lithoflow.strata.data.spreadsheets import SiteReadOptions

_KEY_COLUMNS = ("file", "row", "hole_id")
_HOLE_ATTRIBUTE_COLUMNS = (*HOLE_COLUMNS, "crs", "datum")
_LAYER_VALUE_COLUMNS = ("top_m", "base_m", "label")
_STRING_COLUMNS = ("file", "hole_id", "label", "crs", "datum")
_POSITION_TOLERANCES_M = {"easting": 1, "northing": 1, "ground_level_m": 0.05}
_MAX_SOUNDING_OVERLAP_M = 0.5
# The layer writer adds these columns, so they are not reported as unrecognised.
_DERIVED_LAYER_COLUMNS = ("or_else", "share", "top_elevation_m", "base_elevation_m")


class SourceTable(NamedTuple):
    """A standardised table, with the name of the file or data frame that it was read from."""

    source: str
    rows: pd.DataFrame


def assemble_site(
    tables: list[SourceTable], options: SiteReadOptions, correction_sources: list[str]
) -> Site:
    """Split the tables into holes, readings, samples and layers, and join them by ``hole_id``.

    Args:
        tables: The tables of all sources.
        options: The read options.
        correction_sources: The sources whose layers replace all other layers of the same hole.

    Raises:
        InputError: If the tables contain no hole, or contradict each other.
    """
    parts: dict[str, list[pd.DataFrame]] = {
        table_name: [] for table_name in ("holes", "readings", "samples", "layers")
    }
    for frame in _concatenate_similar_tables(tables):
        for table_name, rows in _split_table(frame, options):
            parts[table_name].append(rows)
    holes = _concatenate_parts(parts["holes"], _HOLE_ATTRIBUTE_COLUMNS)
    readings = _concatenate_parts(parts["readings"], ("depth_m", "label"))
    samples = _concatenate_parts(parts["samples"], ("depth_m", "label"))
    layers = _concatenate_parts(parts["layers"], _LAYER_VALUE_COLUMNS)

    _normalise_letter_case([holes, readings, samples, layers], "hole_id")
    _check_duplicate_soundings(readings)
    layers = _apply_corrections(layers, correction_sources)
    _normalise_letter_case([readings, samples, layers], "label")
    _assign_layer_labels([readings, samples], layers)

    crs_declarations = _list_declarations(holes, "crs")
    if options.crs:
        crs_declarations.insert(0, ("crs=", options.crs))
    crs = resolve_crs(crs_declarations)

    site = Site(
        holes=_merge_hole_rows(holes),
        readings=readings,
        samples=samples,
        layers=layers,
        dropped=pd.DataFrame(columns=DROPPED_ROW_COLUMNS),
        crs=crs,
        datum=resolve_datum(_list_declarations(holes, "datum")),
        unused_columns=_list_unused_headers(tables),
        extra_features=tuple(options.extra_features),
    )
    if site.holes.empty:
        raise InputError(f"{tables[0].source}: contains no holes.")
    return site


def _concatenate_similar_tables(tables: list[SourceTable]) -> Iterator[pd.DataFrame]:
    """Add ``file`` and ``row``, and concatenate consecutive soundings with the same columns.

    pandas is slow on thousands of small tables.
    """

    def get_group_key(index: int) -> object:
        columns = frozenset(tables[index].rows)
        is_sounding = columns & {*RESISTANCE_COLUMNS} and not columns & {"top_m", *TEST_COLUMNS}
        return columns if is_sounding else index

    for _, indices in groupby(range(len(tables)), get_group_key):
        group = [tables[index] for index in indices]
        rows = pd.concat([table.rows for table in group])
        rows.attrs = {}
        sources = pd.array([table.source for table in group], "str")
        row_sources = sources.repeat([len(table.rows) for table in group])
        yield rows.assign(file=row_sources, row=rows.index).reset_index(drop=True)


def _split_table(
    frame: pd.DataFrame, options: SiteReadOptions
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the parts of ``frame``, each with the name of the site table that it belongs to."""

    def filter_columns(*names: str) -> list[str]:
        return [name for name in names if name in frame]

    hole_rows = frame[filter_columns(*_KEY_COLUMNS, *_HOLE_ATTRIBUTE_COLUMNS)]
    yield "holes", hole_rows.drop_duplicates(filter_columns("hole_id", *_HOLE_ATTRIBUTE_COLUMNS))

    has_results = bool(filter_columns(*CONE_COLUMNS, *TEST_COLUMNS, *options.extra_features))
    if "base_m" in frame and "top_m" in frame:
        # Sample intervals may overlap, unlike layers that carry test results.
        if "label" in frame and not (has_results and _has_overlapping_intervals(frame)):
            yield (
                "layers",
                frame[filter_columns(*_KEY_COLUMNS, *_LAYER_VALUE_COLUMNS, "confidence")],
            )
        if "depth_m" not in frame and (has_results or "label" not in frame):
            frame["depth_m"] = compute_mid_depths(frame)
    if "depth_m" not in frame:
        return

    common_columns = filter_columns(*_KEY_COLUMNS, "depth_m", "label", *options.extra_features)
    is_reading = frame[filter_columns(*RESISTANCE_COLUMNS)].notna().any(axis=1)
    if is_reading.any():
        has_test = frame[filter_columns(*TEST_COLUMNS)].notna().any(axis=1)
        is_in_sounding = frame["hole_id"].isin(frame["hole_id"][is_reading].unique())
        is_reading |= is_in_sounding & ~has_test
        yield "readings", frame.loc[is_reading, common_columns + filter_columns(*CONE_COLUMNS)]
        is_reading &= ~has_test  # a reading with test results is also a sample

    sample_columns = filter_columns("top_m", "base_m", *TEST_COLUMNS, "colour", "soil_name")
    yield "samples", frame.loc[~is_reading, common_columns + sample_columns]


def _has_overlapping_intervals(frame: pd.DataFrame) -> bool:
    rows = frame.sort_values("top_m")
    return bool((rows["top_m"] < rows.groupby("hole_id")["base_m"].shift()).any())


def _concatenate_parts(parts: list[pd.DataFrame], required_columns: Sequence[str]) -> pd.DataFrame:
    """Concatenate tables. The key columns and ``required_columns`` always exist, and come first."""
    parts = [part for part in parts if len(part)]
    rows = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    rows = rows.reindex(columns=list(dict.fromkeys([*_KEY_COLUMNS, *required_columns, *rows])))
    return rows.astype({name: "str" for name in _STRING_COLUMNS if name in rows})


def _apply_corrections(layers: pd.DataFrame, correction_sources: list[str]) -> pd.DataFrame:
    """For each hole with corrected layers, remove its layers from all other sources."""
    is_correction = layers["file"].isin(correction_sources)
    has_correction = layers["hole_id"].isin(layers["hole_id"][is_correction].unique())
    return layers[is_correction | ~has_correction].copy()


def _assign_layer_labels(tables: list[pd.DataFrame], layers: pd.DataFrame) -> None:
    """Overwrite row labels in place: a layer table takes precedence within its depth ranges."""
    valid_layers = layers[layers["label"].notna() & (layers["base_m"] > layers["top_m"])]
    if valid_layers.empty:
        return
    for rows in tables:
        layer_labels = pd.Series(lookup_layer_values(rows, valid_layers), dtype="str")
        rows["label"] = layer_labels.fillna(rows["label"])


def _list_declarations(holes: pd.DataFrame, column: str) -> list[tuple[str, str]]:
    """Return (file, value) for the first occurrence of each value of ``column``."""
    return list(holes[["file", column]].dropna().drop_duplicates(column).itertuples(index=False))


def _list_unused_headers(tables: list[SourceTable]) -> tuple[str, ...]:
    headers: dict[str, None] = {}
    for table in tables:
        headers |= dict.fromkeys(table.rows.attrs.get("unused_headers", ()))
    return tuple(header for header in headers if header not in _DERIVED_LAYER_COLUMNS)


def _merge_hole_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Reduce the rows to one for each hole, after checking that their positions agree."""
    rows_by_hole = rows.groupby("hole_id", sort=False)
    for column, tolerance in _POSITION_TOLERANCES_M.items():
        value_ranges = rows_by_hole[column].max() - rows_by_hole[column].min()
        conflicting_ids = value_ranges.index[value_ranges > tolerance]
        if len(conflicting_ids):
            hole_id = conflicting_ids[0]
            values = rows_by_hole.get_group(hole_id)[column]
            low = rows.loc[values.idxmin()]
            high = rows.loc[values.idxmax()]
            raise InputError(
                f"Hole {hole_id} has {column} {low[column]:.10g} in {low['file']}, row "
                f"{low['row']}, and {high[column]:.10g} in {high['file']}, row {high['row']}. "
                "Correct one, or give each hole a unique name."
            )
    return rows_by_hole[list(HOLE_COLUMNS)].first().astype(float)


def _check_duplicate_soundings(readings: pd.DataFrame) -> None:
    """Allow a file to continue a sounding, but not to repeat its depths."""
    depth_ranges = readings.groupby(["hole_id", "file"])["depth_m"].agg(["min", "max"])
    depth_ranges = depth_ranges.sort_values("min").reset_index()
    previous_ranges = depth_ranges.groupby("hole_id").shift()
    overlaps = np.flatnonzero(
        depth_ranges["min"] < previous_ranges["max"] - _MAX_SOUNDING_OVERLAP_M
    )
    if len(overlaps):
        index = overlaps[0]
        raise InputError(
            f"{previous_ranges['file'][index]} and {depth_ranges['file'][index]} both contain "
            f"sounding {depth_ranges['hole_id'][index]}. Remove one, or give each sounding a "
            "unique name."
        )


def _normalise_letter_case(tables: list[pd.DataFrame], column: str) -> None:
    """Replace, in place, values that differ only in letter case by their most frequent spelling."""
    counts = pd.concat([rows[column].value_counts() for rows in tables]).groupby(level=0).sum()
    spellings = {name.casefold(): name for name in counts.sort_values(kind="stable").index}
    if len(spellings) == len(counts):
        return

    replacements = {name: spellings[name.casefold()] for name in counts.index}
    for rows in tables:
        rows[column] = rows[column].replace(replacements)
