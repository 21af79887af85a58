"""Writing data frames as CSV, xlsx, Parquet or records."""

from pathlib import Path
from typing import Any

import pandas as pd

from lithoflow.errors import InputError
from lithoflow.io.atomic import WRITABLE_TABLE_SUFFIXES, check_suffix, write_atomically

_MAX_SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header.
_COLUMN_WIDTH = 16
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write CSV, xlsx or Parquet atomically. A spreadsheet evaluates no text as a formula."""
    check_suffix(path, WRITABLE_TABLE_SUFFIXES)
    with write_atomically(path) as temporary_path:
        match path.suffix.lower():
            case ".parquet":
                table.to_parquet(temporary_path, index=False)
            case ".xlsx":
                _write_workbook(temporary_path, table)
            case _:
                text = escape_formulas(table).to_csv(index=False)
                # Excel recognises UTF-8 only by its byte-order mark.
                temporary_path.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    escaped_columns = {}
    for name, column in table.select_dtypes(exclude="number").items():
        escaped_values = {value: _escape_formula(value) for value in column.dropna().unique()}
        escaped_columns[name] = column.map(escaped_values)
    return table.assign(**escaped_columns)


def to_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows as dictionaries, with None for missing values."""
    return list(_replace_missing(table).to_dict("records"))


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def _replace_missing(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(object).where(table.notna(), None)


def _write_workbook(path: Path, table: pd.DataFrame) -> None:
    from xlsxwriter import Workbook

    if len(table) > _MAX_SHEET_ROWS:
        raise InputError(
            f"The table has {len(table):,} rows; a sheet holds {_MAX_SHEET_ROWS:,}. Write CSV or "
            "Parquet."
        )
    options = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with Workbook(path, options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, table.shape[1] - 1, _COLUMN_WIDTH)
        sheet.write_row(0, 0, table.columns)
        for row_index, row in enumerate(_replace_missing(table).to_numpy(), 1):
            sheet.write_row(row_index, 0, row)
