"""Reading and writing horizon picks as text: line numbers, coordinates, both, or Charisma."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.tables.numbers import MISSING_VALUE_MARKERS, NULL_SENTINELS, parse_numeric_column
from lithoflow.io.tables.reader import SEPARATORS, read_text, split_rows
from lithoflow.io.tables.schema import Quantity, SuffixPolicy, TableSchema

PickColumns = dict[str, Float64Array]
"""The columns of a pick table: ``time``, with ``inline`` and ``crossline``, ``x`` and ``y``, or
both pairs. Picks on a section need only ``crossline``, which is the trace number."""

HorizonFormat = Literal["lines", "xyz", "charisma"]

HORIZON_SUFFIXES = (".txt", ".csv", ".tsv", ".dat", ".xyz", ".asc", ".char", ".hor")

AMBIGUOUS_COLUMNS = ("first", "second")
"""The names of two columns without a header, which may be line numbers or coordinates."""

_SCHEMA = TableSchema(
    {
        "inline": Quantity(
            ["inline", "inlines", "in_line", "in_lines", "iline", "i_line", "inl", "il"]
        ),
        "crossline": Quantity(
            [
                *("crossline", "crosslines", "cross_line", "cross_lines", "xline", "x_line"),
                *("crl", "xl", "cdp", "trace"),
            ]
        ),
        "x": Quantity(["x", "cdpx", "cdp_x", "utmx", "utm_x", "easting"]),
        "y": Quantity(["y", "cdpy", "cdp_y", "utmy", "utm_y", "northing"]),
        "time": Quantity(
            ["time", "twt", "twtt", "z", "t", "sample", "depth"],
            unit_factors={"s": 1000, "sec": 1000, "secs": 1000, "seconds": 1000},
        ),
    },
    suffix_policy=SuffixPolicy.ANY,
)
_POSITION_COLUMN_GROUPS = (("inline", "crossline"), ("x", "y"), ("crossline",))
_DEFAULT_NAMES_BY_COLUMN_COUNT = {
    2: ("crossline", "time"),
    3: (*AMBIGUOUS_COLUMNS, "time"),
    5: ("inline", "crossline", "x", "y", "time"),
}

_NUMBER_PATTERN = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_CHARISMA_PATTERN = re.compile(r"INLINE\s*:\s*\d+\s+XLINE\s*:\s*\d+\s+[\d-]", re.IGNORECASE)
_CHARISMA_SEARCH_LENGTH = 100_000  # characters
_MAX_TITLE_ROWS = 200
_MAX_ABSOLUTE_TIME = 1e7  # larger values, such as 1e30, are null values

# For each format, the header and the cells of a row. A cell that names no column is a literal.
_OUTPUT_LAYOUTS = {
    "lines": ("# inline crossline {time}\n", ["inline", "crossline", "time"]),
    "xyz": ("# x y {time}\n", ["x", "y", "time"]),
    "charisma": ("", ["INLINE :", "inline", "XLINE :", "crossline", "x", "y", "time"]),
}
_OUTPUT_COLUMN_WIDTHS = {"inline": 6, "crossline": 6, "x": 15, "y": 15, "time": 15}
_OUTPUT_DECIMAL_TYPE = pa.decimal128(18, 3)


def read_picks(path: Path) -> PickColumns:
    """Read the picks of one horizon, and drop those whose time is a null value.

    Returns:
        The position columns and ``time``, which is converted to ms if its header states seconds.
        Three columns without a header are named ``first``, ``second`` and ``time``.

    Raises:
        InputError: If the file is missing or malformed, or has several horizons or no valid pick.
    """
    with prefix_errors(path), translate_decode_errors():
        if not path.is_file():
            raise InputError("no such file. Check the path.")
        table, headers = _read_table(path)
        column_indices = _identify_columns(table, headers)
        _check_single_horizon(table, set(table) - set(column_indices.values()))
        picks = {
            name: _parse_column(table[index].rename(name), table)
            for name, index in column_indices.items()
        }

        times = picks["time"]
        has_time = ~np.isin(times, NULL_SENTINELS) & (np.abs(times) < _MAX_ABSOLUTE_TIME)
        has_missing_value = np.isnan(list(picks.values())).any(axis=0)
        incomplete_rows = table.index[has_time & has_missing_value].tolist()
        if incomplete_rows:
            raise InputError(
                f"row {incomplete_rows[0]} has a time but no position. Complete or delete it."
            )
        if not has_time.any():
            raise InputError("all its times are null values. Export it again.")

        if headers:
            factor_to_ms = _SCHEMA.find_unit_factor("time", headers[column_indices["time"]])
            if factor_to_ms is not None:
                picks["time"] = factor_to_ms * times
        return {name: values[has_time] for name, values in picks.items()}


def write_picks(
    path: Path, horizon_format: HorizonFormat, chunks: Iterable[PickColumns], time_header: str
) -> None:
    """Write one horizon in fixed-width columns.

    Args:
        path: The file to write.
        horizon_format: The layout of the columns.
        chunks: Consecutive parts of the horizon, each with the columns that the format needs.
        time_header: The header of the time column, in formats that have a header.
    """
    header_template, cell_names = _OUTPUT_LAYOUTS[horizon_format]
    with path.open("wb") as file:
        file.write(header_template.format(time=time_header).encode())
        for picks in chunks:
            cells = [
                _format_column(picks[name], name) if name in picks else name for name in cell_names
            ]
            rows = pc.binary_join_element_wise(*cells, " ")
            file.write("".join(f"{row}\n" for row in rows.to_pylist()).encode())


def _format_column(values: NDArray[Any], name: str) -> pa.Array:
    cells = pa.array(values)
    if values.dtype.kind == "f":
        cells = cells.cast(_OUTPUT_DECIMAL_TYPE, safe=False)
    return pc.utf8_lpad(cells.cast(pa.string()), _OUTPUT_COLUMN_WIDTHS[name])


def _read_table(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return the data rows as text cells, and the normalised headers, if there are any."""
    text = unicodedata.normalize("NFKC", read_text(path))
    if _CHARISMA_PATTERN.search(text[:_CHARISMA_SEARCH_LENGTH]):
        text = text.upper().replace("INLINE", "").replace("XLINE", "").replace(":", " ")

    leading_rows = text.split("\n", _MAX_TITLE_ROWS)[:_MAX_TITLE_ROWS]
    first_data_index, separator = _find_first_data_row(leading_rows)
    table = split_rows(text, separator, first_data_index + 1)
    return table, _parse_headers(leading_rows[:first_data_index], separator)


def _split_cells(row: str, separator: str) -> list[str]:
    """Split a row into unquoted cells, without trailing empty ones."""
    raw_cells = row.split() if separator == " " else next(csv.reader([row], delimiter=separator))
    cells = [cell.strip().strip('"') for cell in raw_cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_first_data_row(rows: list[str]) -> tuple[int, str]:
    """Return the index and separator of the first row with a position, even if its time is bad."""
    # The comma is tried after the other separators, because it may be a decimal mark.
    separators = [*(separator for separator in SEPARATORS if separator != ","), ",", " "]
    for row_index, row in enumerate(rows):
        for separator in separators:
            cells = [cell for cell in _split_cells(row, separator) if cell]
            is_number = [bool(re.fullmatch(_NUMBER_PATTERN, cell)) for cell in cells]
            starts_with_position = len(cells) >= 2 and all(is_number[:2])
            if starts_with_position and is_number.count(False) <= 1:
                return row_index, separator
            if any(is_number) and _parse_headers(rows[:row_index], separator):
                return row_index, separator
    raise InputError(
        "contains no picks; expected one row per pick, with inline, crossline and time or with "
        "X, Y and time. Export one horizon in that form, or as Charisma."
    )


def _parse_headers(title_rows: list[str], separator: str) -> list[str]:
    """Return the normalised cells of the last title row with text, if they name a position."""
    row = next((row for row in reversed(title_rows) if re.search(r"\w", row)), "")
    row = row.strip(" ").lstrip("#!% ").casefold()
    row = re.sub(r" *[(\[](\w+)[)\]]", r"_\1", row)  # "time (s)" becomes "time_s"
    headers = [re.sub(r"[\s-]+", "_", cell) for cell in _split_cells(row, separator)]

    names = {_find_column_name(header) for header in headers}
    has_position = any(names.issuperset(group) for group in _POSITION_COLUMN_GROUPS)
    return headers if has_position else []


def _find_column_name(header: str) -> str | None:
    match = _SCHEMA.parse_header(header)
    return match.name if match else None


def _identify_columns(table: pd.DataFrame, headers: list[str]) -> dict[str, int]:
    """Return the index in the table of each position column and of the time column."""
    if not headers:
        return _identify_columns_by_count(table)

    names = [_find_column_name(header) for header in headers]
    unknown_indices = [index for index, header in enumerate(headers) if header and not names[index]]
    if "time" not in names and len(unknown_indices) == 1:
        names[unknown_indices[0]] = "time"  # its header is often the name of the horizon

    recognised_names = [name for name in names if name]
    has_duplicates = len(set(recognised_names)) < len(recognised_names)
    if has_duplicates or "time" not in names or len(headers) > table.shape[1]:
        raise InputError(
            f"has the headers {', '.join(headers)} for {table.shape[1]} columns; expected one "
            "time column, with inline and crossline or with x and y."
        )

    column_indices = {}
    for group in (*_POSITION_COLUMN_GROUPS, ("time",)):
        if set(group) <= set(recognised_names):
            column_indices.update({name: names.index(name) for name in group})
    return column_indices


def _identify_columns_by_count(table: pd.DataFrame) -> dict[str, int]:
    non_empty_indices = table.columns[(table != "").any()]
    names = _DEFAULT_NAMES_BY_COLUMN_COUNT.get(len(non_empty_indices))
    if names is None:
        raise InputError(
            f"has {len(non_empty_indices)} columns and no header; expected 2, 3 or 5 columns. "
            "Add a header row: inline, crossline and time, or x, y and time."
        )
    return dict(zip(names, non_empty_indices, strict=True))


def _check_single_horizon(table: pd.DataFrame, unused_indices: Iterable[int]) -> None:
    """Reject a table in which an unused column has several texts, which would name horizons."""
    for index in unused_indices:
        cells = table[index]
        texts = cells[cells.str.contains(r"\pL") & ~cells.str.fullmatch(_NUMBER_PATTERN)]
        horizon_names = texts[~texts.str.lower().isin(MISSING_VALUE_MARKERS)].unique()
        if len(horizon_names) > 1:
            raise InputError(
                f"contains several horizons, including {horizon_names[0]} and "
                f"{horizon_names[1]}. Provide one file per horizon."
            )


def _parse_column(column: pd.Series, table: pd.DataFrame) -> Float64Array:
    """Parse numbers. A comma or point is a decimal mark unless the table shows otherwise."""
    default_decimal_mark = "," if column.str.contains(",").any() else "."
    is_spreadsheet_error = column.str.startswith("#")  # such as #N/A
    values = parse_numeric_column(
        column.mask(is_spreadsheet_error, ""),
        (table[index] for index in table),
        default_decimal_mark,
        MISSING_VALUE_MARKERS,
    )
    _check_no_thousands_separator(pd.Series(np.abs(values), column.index))
    return values


def _check_no_thousands_separator(magnitudes: pd.Series) -> None:
    """Reject a column such as 980, 1.004: large integers mixed with fractions from 1 to 10."""
    fractional = magnitudes[magnitudes % 1 > 0]
    if 1 <= fractional.min() <= fractional.max() < 10 and magnitudes.max() >= 100:
        row_number = fractional.index[0]
        value = fractional[row_number]
        raise InputError(
            f"row {row_number}: {value:.3f} may mean {1000 * value:.0f}. Write the numbers "
            "without a thousands separator."
        )
