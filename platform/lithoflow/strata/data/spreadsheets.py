"""Conversion of user tables to standard column names and units, and the options that control it."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import field_validator, model_validator

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.tables.numbers import MISSING_VALUE_MARKERS, NULL_SENTINELS
from lithoflow.io.tables.reader import ENCODINGS, Table, normalise_header, read_tables
from lithoflow.io.tables.schema import HeaderMatch
from lithoflow.settings import CommaSeparatedStrings, Settings, suggest_name
from lithoflow.strata.data.columns import PLAN_COLUMNS, SCHEMA, TEXT_COLUMNS, match_columns

_RANGE_LIMIT_MARKERS = "<>≤≥%"  # written before a value at the limit of an instrument's range
_COLUMNS_PREFIX = "columns."
_CONVERSION_DECIMALS = 9  # removes the floating-point error of a unit conversion


class SiteReadOptions(Settings):
    """Options for reading a site's files."""

    label: str | None = None
    """The column, or the heading of the AGS ``GEOL`` group, that contains the stratum names."""

    columns: dict[str, str] = {}  # noqa: RUF012
    """Headers that are not recognised, keyed by standard name and unit: ``{qc_kpa: Spitze}``."""

    features: CommaSeparatedStrings = ()
    """Additional numeric columns to use as model inputs."""

    crs: str | None = None
    """The coordinate reference system, such as ``EPSG:2326``."""

    @property
    def header_overrides(self) -> dict[str, str]:
        """The user's header for each standard name, including ``label``."""
        if self.label:
            return self.columns | {"label": self.label}
        return self.columns

    @property
    def extra_features(self) -> list[str]:
        """The normalised ``features`` that are not standard columns."""
        headers = dict.fromkeys(map(normalise_header, self.features))
        return [header for header in headers if not SCHEMA.parse_header(header)]

    @model_validator(mode="before")
    @classmethod
    def _nest_column_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Accept ``columns.<name>`` keys, because HTTP forms and queries have only flat keys."""
        nested_values = {}
        columns = {}
        for key, value in values.items():
            if key.startswith(_COLUMNS_PREFIX):
                columns[key.removeprefix(_COLUMNS_PREFIX)] = value
            else:
                nested_values[key] = value

        if columns:
            nested_values["columns"] = columns
        return nested_values

    @field_validator("columns")
    @classmethod
    def _validate_column_names(cls, columns: dict[str, str]) -> dict[str, str]:
        for name in columns:
            match = SCHEMA.parse_header(normalise_header(name))
            if not match or match.factor is None:
                hint = suggest_name(match.name if match else name, list(SCHEMA.quantities))
                raise ValueError(f"columns.{name} is not a known quantity with a unit. {hint}")
        return columns


def read_spreadsheet(path: Path, options: SiteReadOptions) -> Iterator[pd.DataFrame]:
    """Yield each sheet of a workbook, or the table of a text file, indexed by row number.

    Raises:
        InputError: If no row has two recognised headers, or a table is invalid.
    """
    override_headers = set(map(normalise_header, options.header_overrides.values()))

    def score_header_row(headers: list[str]) -> int:
        names = {match.name for header in headers if (match := SCHEMA.parse_header(header))}
        names |= override_headers & set(headers)
        return len(names) if len(names) > 1 else 0

    tables = read_tables(path, score_header_row, ENCODINGS)
    if not tables:
        raise InputError(
            "has no header row with two recognised columns, such as depth_m and qc_mpa. Specify "
            'them, as in columns.depth_m="Tiefe".'
        )

    has_several_sheets = len(tables) > 1
    for table in tables:
        with prefix_errors(f"sheet {table.sheet}") if has_several_sheets else nullcontext():
            frame = standardise_table(_merge_unit_row(table.cells), options, table.separator)
        if has_several_sheets and "hole_id" not in frame:
            frame["hole_id"] = table.sheet
        yield frame


def standardise_table(
    cells: pd.DataFrame, options: SiteReadOptions, separator: str | None = ","
) -> pd.DataFrame:
    """Select the recognised columns, and convert them to standard names and units.

    Args:
        cells: A table with the user's headers, indexed by row number.
        options: The header overrides and additional features.
        separator: The file's field separator, which helps to infer the decimal mark.

    Returns:
        The standardised table. ``attrs["headers"]`` lists all normalised headers, and
        ``attrs["unused_headers"]`` those that were not selected.

    Raises:
        InputError: If a selected header is duplicated or ambiguous, or a number is invalid.
    """
    cells = cells.rename(columns=lambda header: normalise_header(str(header)))
    matches = match_columns(list(cells), options.header_overrides)
    matches |= {name: HeaderMatch(name, 1) for name in options.extra_features if name in cells}

    duplicate_headers = set(cells.columns[cells.columns.duplicated()]) & set(matches)
    if duplicate_headers:
        raise InputError(f"column {min(duplicate_headers)} occurs twice. Remove one.")

    table = Table(cells, separator)
    numeric_headers = [header for header in matches if matches[header].name not in TEXT_COLUMNS]
    columns = {}
    for header, match in matches.items():
        if match.name in TEXT_COLUMNS:
            codes, distinct_cells = pd.factorize(cells[header], use_na_sentinel=False)
            distinct_texts = pd.array([_format_text_cell(cell) for cell in distinct_cells], "str")
            columns[match.name] = distinct_texts.take(codes)
            continue

        values = table.parse_numbers(
            header, numeric_headers, MISSING_VALUE_MARKERS, _RANGE_LIMIT_MARKERS
        )
        is_coordinate = match.name in PLAN_COLUMNS  # for which a null sentinel is a valid value
        columns[match.name] = values if is_coordinate else convert_unit(values, match.factor)

    frame = pd.DataFrame(columns, cells.index)
    frame.attrs = {
        "headers": list(cells),
        "unused_headers": [header for header in cells if header not in matches],
    }
    return frame


def convert_unit(values: ArrayLike, factor: float | None = 1) -> Float64Array:
    """Multiply ``values`` by ``factor``, and replace null sentinels such as -9999 with NaN."""
    is_missing = np.isin(values, NULL_SENTINELS) | np.isinf(values)
    masked_values = np.where(is_missing, np.nan, values)
    if factor == 1:
        return masked_values
    return np.round(masked_values * (factor or 1), _CONVERSION_DECIMALS)


def _merge_unit_row(cells: pd.DataFrame) -> pd.DataFrame:
    """If the first row contains units, append them to the headers and remove the row."""
    first_row = {header: normalise_header(str(cell)) for header, cell in cells.iloc[0].items()}
    units = {header: text for header, text in first_row.items() if SCHEMA.is_unit(text)}
    merged_headers = {header: f"{header}_{unit}" for header, unit in units.items()}
    if not any(map(_is_numeric_header, [*units, *merged_headers.values()])):
        return cells
    return cells.iloc[1:].rename(columns=merged_headers)


def _is_numeric_header(header: str) -> bool:
    match = SCHEMA.parse_header(header)
    return match is not None and match.name not in TEXT_COLUMNS


def _format_text_cell(cell: Any) -> str | None:
    """Convert a cell to text with normalised whitespace, or to None if it is empty."""
    if pd.isna(cell):
        return None
    text = f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split())
    return re.sub("^'(?=[=+@-])", "", text) or None  # removes the quote that escapes a formula
