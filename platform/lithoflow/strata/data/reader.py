"""Reads a site from any number of files, in any mix of the supported formats."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.paths import expand_globs, list_files
from lithoflow.io.tables.reader import TABLE_SUFFIXES, normalise_header
from lithoflow.settings import suggest_name
from lithoflow.strata.data.ags_reader import read_ags
from lithoflow.strata.data.assembly import SourceTable, assemble_site
from lithoflow.strata.data.columns import CONE_COLUMNS, DEPTH_COLUMNS, HOLE_COLUMNS, TEST_COLUMNS
from lithoflow.strata.data.crs import check_crs
from lithoflow.strata.data.gef_bro import read_bro, read_gef
from lithoflow.strata.data.site import LAYER_COLUMNS, Site
from lithoflow.strata.data.spreadsheets import SiteReadOptions, read_spreadsheet, standardise_table

SITE_SUFFIXES = (".gef", ".xml", ".ags", ".parquet", *TABLE_SUFFIXES)
MAX_PARQUET_ROWS = 50_000_000

_FOOTER_LABELS = {"total", "totals", "sum", "average", "mean", "合计", "总计", "平均", "平均值"}
_MAX_FOOTER_ROWS = 3

type SiteSource = str | Path | pd.DataFrame


def read_site(*sources: SiteSource, layers: Sequence[SiteSource] = (), **settings: Any) -> Site:
    """Read tables of holes, readings, samples and layers, and join them by ``hole_id``.

    No row is dropped; use ``clean`` for that.

    >>> cone = pd.DataFrame({"Depth (m)": [1.0, 1.1], "qc (kPa)": [800, 900]})
    >>> read_site(cone).readings["qc_mpa"].tolist()
    [0.8, 0.9]

    Args:
        *sources: Files, directories, glob patterns or data frames.
        layers: Sources of corrected layers. For each hole that they contain, they replace the
            layers in ``sources``.
        **settings: The keys of ``SiteReadOptions``: ``label``, ``columns``, ``features``, ``crs``.

    Returns:
        The site, with depths in metres and all other values in the units of their column names.

    Raises:
        InputError: If a source is missing, invalid or inconsistent with another. The message
            names the source.
    """
    options = SiteReadOptions.parse(settings)
    check_crs(options.crs)

    corrections = dict(_read_sources(layers, options, "layer table"))
    for name, frames in corrections.items():
        if not any(set(LAYER_COLUMNS) <= set(frame) for frame in frames):
            raise InputError(f"{name}: contains no layers; expected top_m, base_m and label.")

    frames_by_source = {
        name: frames
        for name, frames in _read_sources(sources, options, "table")
        if name not in corrections
    }
    frames_by_source |= corrections
    if not frames_by_source:
        raise InputError("No input files. Pass at least one file of soundings, samples or layers.")
    if not any(frames_by_source.values()):
        raise InputError(f"{next(iter(frames_by_source))}: contains no holes.")

    tables = []
    for name, frames in frames_by_source.items():
        tables += [SourceTable(name, frame) for frame in frames]
    _check_requested_headers(tables, options)
    return assemble_site(tables, options, list(corrections))


def list_site_files(patterns: Sequence[str]) -> list[Path]:
    """Expand glob patterns and directories. In a directory, ``.txt`` files are skipped as notes."""
    suffixes = [suffix for suffix in SITE_SUFFIXES if suffix != ".txt"]
    paths: list[Path] = []
    for path in expand_globs(patterns):
        if path.is_dir():
            paths += list_files(path, suffixes, "soundings, samples or layers")
        else:
            paths.append(path)
    return list(dict.fromkeys(paths))


def _read_sources(
    sources: Sequence[SiteSource], options: SiteReadOptions, frame_prefix: str
) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    """Yield the name and tables of each source. Data frames are named ``<frame_prefix> <n>``."""
    for number, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            name = f"{frame_prefix} {number}"
            with prefix_errors(name), translate_decode_errors():
                frames = [
                    _complete_table(standardise_table(_index_from_one(source), options), name)
                ]
            yield name, frames
            continue

        for path in list_site_files([str(source)]):
            with prefix_errors(path), translate_decode_errors():
                frames = [_complete_table(frame, path.stem) for frame in _read_file(path, options)]
            yield str(path), frames


def _read_file(path: Path, options: SiteReadOptions) -> Iterable[pd.DataFrame]:
    """Read the standardised tables of one file, with the reader that its suffix selects."""
    if not path.is_file():
        raise InputError("no such file. Check the path.")

    match path.suffix.lower():
        case ".ags":
            return read_ags(path, options)
        case ".gef":
            return [read_gef(path)]
        case ".xml":
            return read_bro(path)
        case ".parquet":
            return [_read_parquet(path, options)]
        case suffix if suffix in TABLE_SUFFIXES:
            return read_spreadsheet(path, options)
        case _:
            raise InputError(f"unsupported file type; expected one of {', '.join(SITE_SUFFIXES)}.")


def _read_parquet(path: Path, options: SiteReadOptions) -> pd.DataFrame:
    row_count = pq.read_metadata(path).num_rows
    if row_count > MAX_PARQUET_ROWS:
        raise InputError(
            f"has {row_count:,} rows; expected at most {MAX_PARQUET_ROWS:,}. Split the file."
        )
    cells = pq.read_table(path).to_pandas(ignore_metadata=True)
    return standardise_table(_index_from_one(cells), options)


def _index_from_one(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(range(1, len(frame) + 1))


def _check_requested_headers(tables: list[SourceTable], options: SiteReadOptions) -> None:
    """Reject a misspelt header, which would otherwise silently fall back to another column."""
    all_headers = (header for table in tables for header in table.rows.attrs.get("headers", ()))
    headers = list(dict.fromkeys(all_headers))
    for header in *options.header_overrides.values(), *options.features:
        if normalise_header(header) not in headers:
            raise InputError(f"No file has a column {header}. {suggest_name(header, headers)}")


def _complete_table(frame: pd.DataFrame, default_hole_id: str) -> pd.DataFrame:
    """Infer what a table leaves implicit: hole IDs, the sign of depths, and layer tops.

    Raises:
        InputError: If a required column is missing, or the table is ambiguous.
    """
    depth_columns = [name for name in DEPTH_COLUMNS if name in frame]
    has_measurements = any(name in frame for name in (*CONE_COLUMNS, *TEST_COLUMNS, "label"))
    has_hole_columns = any(name in frame for name in (*HOLE_COLUMNS, "hole_id"))
    if not depth_columns and (has_measurements or not has_hole_columns):
        raise InputError('has no depth column. Specify it, as in columns.depth_m="Tiefe".')

    for name in depth_columns:
        if frame[name].min() < 0 and not frame[name].max() > 0:
            frame[name] = frame[name].abs()

    if "hole_id" not in frame:
        if depth_columns:
            _check_single_hole(frame, depth_columns[0])
        frame["hole_id"] = default_hole_id
    elif len(frame) and frame["hole_id"].isna().all():
        raise InputError("the hole_id column is empty. Enter the name of each hole.")

    if set(frame) - {*HOLE_COLUMNS, "crs", "datum"} == {"hole_id", "depth_m", "label"}:
        _check_depths_are_points(frame)
    if depth_columns and frame["hole_id"].hasnans:
        frame["hole_id"] = _fill_merged_hole_ids(frame["hole_id"], frame[depth_columns[0]])
    if footer_rows := _find_footer_rows(frame["hole_id"]):
        frame.loc[footer_rows, "hole_id"] = None

    if depth_columns == ["base_m"]:
        bases = frame["base_m"].sort_values(kind="stable").groupby(frame["hole_id"])
        frame["top_m"] = bases.shift(fill_value=0)
    if depth_columns == ["top_m"]:
        raise InputError("has top_m but no base_m. Add a base_m column, or rename it to depth_m.")
    return frame


def _fill_merged_hole_ids(hole_ids: pd.Series, depths: pd.Series) -> pd.Series:
    """Forward-fill the IDs that merged cells give only once, until the depth decreases."""
    starts_hole = hole_ids.notna() | (depths.ffill().diff() < 0)
    return hole_ids.groupby(starts_hole.cumsum().to_numpy()).ffill()


def _find_footer_rows(hole_ids: pd.Series) -> list[int]:
    """Return the row numbers of trailing summary rows, such as "Total"."""
    footer_rows = []
    for row_number, hole_id in hole_ids.iloc[1:].tail(_MAX_FOOTER_ROWS).items():
        is_footer_label = str(hole_id).casefold().rstrip(": ") in _FOOTER_LABELS
        if is_footer_label and (hole_ids == hole_id).sum() == 1:
            footer_rows.append(row_number)
    return footer_rows


def _check_single_hole(frame: pd.DataFrame, depth_column: str) -> None:
    """Reject depths that restart when an unrecognised column may contain the hole IDs."""
    unused_headers = frame.attrs.get("unused_headers")
    increments = frame[depth_column].dropna().diff()
    has_restart = (increments < -frame[depth_column].max() / 10).any()
    if unused_headers and (increments > 0).any() and has_restart:
        raise InputError(
            f"{depth_column} restarts, but there is no hole_id column. Specify it, as in "
            f"columns.hole_id={unused_headers[0]}."
        )


def _check_depths_are_points(frame: pd.DataFrame) -> None:
    """Reject one row for each layer: its depth could be the top, the base or an interior point."""
    rows = frame[["hole_id", "label"]]
    has_repeated_label = (rows == rows.shift()).all(axis=1).any()
    if len(rows) > 1 and not has_repeated_label:
        raise InputError(
            "has one depth for each layer, which is ambiguous. If it is the base, set "
            "columns.base_m=HEADER. Otherwise provide top_m and base_m."
        )
