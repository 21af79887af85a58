"""Reading tables from delimited text and workbooks, as spreadsheets and people write them.

pandas' readers are not used, because this one finds a header below title rows and keeps each
row's number for error messages.
"""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, TooLargeError, prefix_errors, translate_decode_errors
from lithoflow.io.tables.numbers import parse_numeric_column

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_BYTES = 2**28  # Of a text file, or of a decompressed workbook.
WESTERN_ENCODINGS = ("utf_8", "utf_16", "cp1252")
ENCODINGS = (*WESTERN_ENCODINGS, "gb18030")
SEPARATORS = ",;\t|"

_HEADER_SEARCH_ROWS = 50
_HEADER_SEARCH_CHARACTERS = 2**20
_QUOTED_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Table:
    """A table whose cells are not yet parsed.

    Attributes:
        cells: Strings, or numbers where a workbook holds them. Columns are named by
            ``normalise_header``, and rows are indexed by their number in the file.
        separator: The delimiter of a text file, or None for a workbook.
        sheet: The name of a workbook's sheet.
        headers: The header of each column as it is written, by key.
    """

    cells: pd.DataFrame
    separator: str | None = ","
    sheet: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(self.cells.columns.unique())

    @property
    def row_numbers(self) -> pd.Index:
        return self.cells.index

    def find_column(self, keys: Sequence[str]) -> str:
        """Return the one key of ``keys`` that the table has, or raise an InputError."""
        matches = [key for key in keys if key in self.cells]
        if len(matches) > 1:
            raise InputError(f"has the columns {' and '.join(matches)}. Keep one.")
        if not matches:
            raise InputError(f"needs a column {' or '.join(keys)}. It has {', '.join(self.keys)}.")
        return matches[0]

    def get_column(self, key: str) -> pd.Series:
        """Return a column's cells, or raise an InputError if two columns have this key."""
        if (self.cells.columns == key).sum() > 1:
            raise InputError(f"has the column {key} twice. Keep one.")
        return self.cells[key]

    def get_text(self, key: str) -> list[str]:
        """Return a column's cells as strings."""
        return [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in self.get_column(key)]

    def parse_numbers(
        self,
        key: str,
        related_keys: Sequence[str] = (),
        missing_markers: Collection[str] = (),
        affixes: str = "",
    ) -> Float64Array:
        """Parse a column with ``parse_numeric_column``, given the keys of other numeric columns."""
        cells = self.get_column(key)
        other_columns = (column for name, column in self.cells.items() if name in related_keys)
        default_mark = None
        if self.separator == ",":
            is_text = cells.dtype in ("str", object)
            if not (is_text and cells.astype("str").str.contains(",").any()):
                default_mark = "."
        return parse_numeric_column(cells, other_columns, default_mark, missing_markers, affixes)


class _Sheet(NamedTuple):
    """A workbook's sheet, or a text file as split by one separator.

    Attributes:
        first_rows: The rows that are searched for the header.
        read_rows: Reads the non-empty rows, given the number of the first.
    """

    name: str
    separator: str | None
    first_rows: list[list[str]]
    read_rows: Callable[[int], pd.DataFrame]


class _HeaderMatch(NamedTuple):
    score: int
    sheet: _Sheet
    row_number: int


def normalise_header(header: str) -> str:
    """Reduce a header to lower-case words joined by underscores.

    >>> normalise_header(" Permeability (µm²)"), normalise_header("k [m^2]")
    ('permeability_um2', 'k_m2')
    """
    folded = unicodedata.normalize("NFKC", header).casefold().replace("μ", "u").replace("^", "")
    return "_".join(re.findall(r"[^\W_]+", folded))


def read_table(path: Path, expected_keys: Sequence[str]) -> Table:
    """Read the table whose header row contains the most of ``expected_keys``.

    Raises:
        InputError: If the file is unreadable or has no such row. It names the file.
    """
    with prefix_errors(path):
        tables = read_tables(path, lambda keys: len(set(keys) & set(expected_keys)), only_best=True)
        if not tables:
            raise InputError(f"has no header row with a column {expected_keys[0]}, among others.")
        return tables[0]


def read_tables(
    path: Path,
    score_header: Callable[[list[str]], int],
    encodings: Sequence[str] = WESTERN_ENCODINGS,
    only_best: bool = False,
) -> list[Table]:
    """Read each sheet that has a header row.

    Args:
        path: Delimited text, or an .xlsx workbook.
        score_header: Scores a row's normalised cells. The highest positive score marks the header.
        encodings: The encodings that a text file may have.
        only_best: Whether to read only the sheet with the highest score.
    """
    with translate_decode_errors():
        if not path.is_file():
            raise InputError("no such file. Check the path.")
        if path.suffix.lower() == ".xlsx":
            sheets = _iterate_workbook_sheets(path)
        else:
            sheets = _iterate_separators(read_text(path, encodings))

        best_matches: dict[str, _HeaderMatch] = {}
        for sheet in sheets:
            group = "" if only_best else sheet.name
            for row_number, row in enumerate(sheet.first_rows, 1):
                keys = [normalise_header(cell) for cell in row]
                if sum(map(bool, keys)) < 2:
                    continue
                score = score_header(keys)
                best_score = best_matches[group].score if group in best_matches else 0
                if score > best_score:
                    best_matches[group] = _HeaderMatch(score, sheet, row_number)
        return [_build_table(match.sheet, match.row_number) for match in best_matches.values()]


def read_text(path: Path, encodings: Sequence[str] = WESTERN_ENCODINGS) -> str:
    """Decode a text file and normalise its line endings. It may hold up to ``MAX_BYTES``."""
    from charset_normalizer import from_path

    _check_size(path.stat().st_size)
    # Accented UTF-8 is also valid GB18030, so UTF-8 wins whenever it decodes the file.
    matches = from_path(path, cp_isolation=list(encodings), threshold=math.inf)
    text = str(max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=""))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_rows(text: str, separator: str, first_row_number: int = 1) -> pd.DataFrame:
    """Split text into stripped cells, omitting empty rows and those before ``first_row_number``.

    A space as the ``separator`` matches any run of whitespace.

    >>> split_rows('title\\n 007; "a;b"\\n;\\n8', ";", 2).to_dict("index")
    {2: {0: '007', 1: 'a;b'}, 4: {0: '8', 1: ''}}
    """
    rows = _split_into_lists(text, separator)[first_row_number - 1 :]
    cells = pc.utf8_trim_whitespace(rows.flatten())
    offsets = rows.offsets.to_numpy()
    row_starts = offsets[:-1] - offsets[0]
    row_lengths = np.diff(offsets)

    filled_cells = np.flatnonzero(pc.binary_length(cells))
    filled_cell_rows = np.repeat(np.arange(len(rows), dtype=np.int32), row_lengths)[filled_cells]
    filled_rows = np.flatnonzero(np.bincount(filled_cell_rows))
    column_count = int((filled_cells - row_starts[filled_cell_rows]).max(initial=-1)) + 1
    _check_size(column_count * len(filled_rows))

    columns = {}
    for column in range(column_count):
        is_absent = row_lengths[filled_rows] <= column
        values = cells.take(pa.array(row_starts[filled_rows] + column, mask=is_absent))
        columns[column] = pd.array(values.fill_null(""), "str")
    return pd.DataFrame(columns, filled_rows + first_row_number)


def _split_into_lists(text: str, separator: str) -> pa.Array:
    """Return a list of cells for each row. Only text with quotes needs the slower csv module."""
    if '"' in text:
        batches = batched(_parse_csv(text, separator), _QUOTED_BATCH_ROWS, strict=False)
        return pa.concat_arrays([pa.array(rows, pa.list_(pa.large_string())) for rows in batches])
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    if separator == " ":
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    return pc.split_pattern(lines, separator)


def _parse_csv(text: str, separator: str) -> Iterator[list[str]]:
    if separator == " ":
        text = text.replace("\t", " ")
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _iterate_separators(text: str) -> Iterator[_Sheet]:
    for separator in SEPARATORS:
        rows = _parse_csv(text[:_HEADER_SEARCH_CHARACTERS], separator)
        first_rows = list(islice(rows, _HEADER_SEARCH_ROWS))
        yield _Sheet("", separator, first_rows, partial(split_rows, text, separator))


def _iterate_workbook_sheets(path: Path) -> Iterator[_Sheet]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    for sheet in load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True):
        sheet.reset_dimensions()
        first_rows = [
            [str(_convert_cell(value)) for value in row]
            for row in islice(sheet.values, _HEADER_SEARCH_ROWS)
        ]
        yield _Sheet(sheet.title, None, first_rows, partial(_read_worksheet_rows, sheet))


def _read_worksheet_rows(sheet: Any, first_row_number: int) -> pd.DataFrame:
    rows = {}
    for row_number, values in enumerate(sheet.values, 1):
        if row_number >= first_row_number:
            row = [_convert_cell(value) for value in values]
            if row.count("") < len(row):
                rows[row_number] = row
    _check_size(len(rows) * max(map(len, rows.values()), default=0))
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object).fillna("")


def _convert_cell(value: object) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return "" if value is None else str(value).strip()


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise TooLargeError(f"a table may hold {MAX_BYTES // 2**20} MiB. Split it.")


def _build_table(sheet: _Sheet, header_row_number: int) -> Table:
    header = sheet.first_rows[header_row_number - 1]
    cells = sheet.read_rows(header_row_number + 1)
    if cells.empty:
        subject = f"the sheet {sheet.name} " if sheet.name else ""
        raise InputError(f"{subject}has no rows under its header.")
    if sheet.separator:
        _check_row_widths(cells, len(header), sheet.separator)

    keys = {index: key for index, key in enumerate(map(normalise_header, header)) if key}
    cells = cells.reindex(columns=list(keys), fill_value="").set_axis(list(keys.values()), axis=1)
    headers = {key: header[index] for index, key in keys.items()}
    return Table(cells, sheet.separator, sheet.name, headers)


def _check_row_widths(cells: pd.DataFrame, column_count: int, separator: str) -> None:
    """Raise an InputError for an unquoted separator in a value, or an unclosed quote."""
    wide_rows = cells.index[(cells.iloc[:, column_count:] != "").any(axis=1)]
    if len(wide_rows):
        raise InputError(
            f"row {wide_rows[0]} has more cells than the header. Put quotes around values that "
            f"hold a {separator!r}."
        )
    for _, column in cells.items():
        for row_number, text in column[column.str.contains("\n", regex=False)].items():
            if text.count(separator) >= column_count - 1:
                raise InputError(
                    f"row {row_number} opens a quote that continues into later rows. Close it."
                )
