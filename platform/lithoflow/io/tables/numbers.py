"""Parsing of numeric columns, with either decimal mark and any thousands separator."""

from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np
import pandas as pd

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import InputError

MISSING_VALUE_MARKERS = {
    "-", "--", "\u2013", "\u2014", "/", "na", "n/a", "#n/a", "nan", "null", "none", "np",
}  # fmt: skip
NULL_SENTINELS = (
    -999999, -99999, -32768, -9999.25, -9999, -999.25, -999, 9999, 99999, 999999, 9999999,
)  # fmt: skip
_DECIMAL_MARKS = ".,"
_GROUPING_SPACES = " '\xa0\u202f"
# The Unicode minus sign, and the full-width forms of digits and signs.
_TO_ASCII = {0x2212: "-"} | {0xFEE0 + code: chr(code) for code in b"+,-.0123456789"}


def parse_numeric_column(
    cells: pd.Series,
    related_columns: Iterable[pd.Series] = (),
    default_mark: str | None = None,
    missing_markers: Collection[str] = (),
    affixes: str = "",
) -> Float64Array:
    """Parse a column of numbers.

    The decimal mark of an ambiguous value, such as ``1,250``, is inferred from the other cells of
    the column, then from ``related_columns``, and last from ``default_mark``.

    >>> parse_numeric_column(pd.Series(["1.250", "2,5", "", 7.5])).tolist()
    [1250.0, 2.5, nan, 7.5]

    Args:
        cells: Strings or numbers, indexed by their row number in the file.
        related_columns: Other numeric columns of the same table.
        default_mark: The decimal mark to assume if no cell determines it.
        missing_markers: Lower-case strings that mean a missing value, as an empty cell does.
        affixes: Characters that may precede or follow a number.

    Returns:
        The values, with NaN for missing ones.

    Raises:
        InputError: If a cell is not a number or is ambiguous. It names the first such row.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return _mask_non_finite(cells.to_numpy(float, na_value=np.nan))

    codes, distinct_cells = pd.factorize(cells, use_na_sentinel=False)
    texts, numeric_values = _split_texts_and_numbers(pd.Series(distinct_cells))
    texts = texts.str.strip().str.strip(f" {affixes}")
    interpretations = _parse_with_both_marks(texts)
    with_point, with_comma = interpretations

    def find_first(mask: BoolArray) -> tuple[int, str]:
        index = int(mask.argmax())
        return index, f"row {cells.index[codes == index][0]}, column {cells.name}"

    is_invalid = np.isnan(with_point) & np.isnan(with_comma)
    is_invalid[is_invalid] = ~texts[is_invalid].str.lower().isin(["", *missing_markers])
    if is_invalid.any():
        index, location = find_first(is_invalid)
        raise InputError(f"{location}: {texts[index]!r} is not a number.")

    decimal_mark = default_mark
    is_ambiguous = np.abs(with_point - with_comma) > 0
    if is_ambiguous.any():
        other_interpretations = map(_interpret_column, related_columns)
        decimal_mark = (
            _infer_decimal_mark([interpretations])
            or _infer_decimal_mark(chain([interpretations], other_interpretations))
            or default_mark
        )
        if not decimal_mark:
            index, location = find_first(is_ambiguous)
            raise InputError(
                f"{location}: {texts[index]} may mean {with_point[index]:g} or "
                f"{with_comma[index]:g}. Write it without a thousands separator, or with a fourth "
                "decimal."
            )

    preferred, fallback = interpretations[::-1] if decimal_mark == "," else interpretations
    values = np.where(np.isnan(preferred), fallback, preferred)
    return np.fmax(values, numeric_values)[codes]


def _split_texts_and_numbers(cells: pd.Series) -> tuple[pd.Series, Float64Array]:
    """Separate strings from the cells that a workbook or a data frame already holds as numbers."""
    if cells.dtype == "str":
        return cells.fillna(""), np.full(len(cells), np.nan)
    cells = cells.astype(object)
    is_text = np.array([isinstance(cell, str) for cell in cells], bool)
    numeric_values = cells.mask(is_text).to_numpy(float, na_value=np.nan)
    return cells.where(is_text, "").astype("str"), _mask_non_finite(numeric_values)


def _interpret_column(cells: pd.Series) -> Float64Array:
    texts, _ = _split_texts_and_numbers(cells.drop_duplicates())
    return _parse_with_both_marks(texts)


def _parse_with_both_marks(texts: pd.Series) -> Float64Array:
    """Return two rows: the values with a decimal point, and with a decimal comma, or NaN."""
    if not texts.str.isascii().all():
        texts = texts.str.translate(_TO_ASCII)
    values = np.full((2, len(texts)), np.nan)
    for row, mark, other_mark in zip(values, _DECIMAL_MARKS, _DECIMAL_MARKS[::-1], strict=True):
        separator = f"[{other_mark}{_GROUPING_SPACES}]"
        integer = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d+"
        number = rf"[+-]?(?:(?:{integer})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        is_number = texts.str.fullmatch(number).to_numpy()
        normalised = texts[is_number].str.replace(separator, "", regex=True).str.replace(mark, ".")
        row[is_number] = normalised.astype("double[pyarrow]")
    return _mask_non_finite(values)


def _infer_decimal_mark(interpretations: Iterable[Float64Array]) -> str | None:
    """Return the mark of the numbers that are valid with only one mark, if they all agree."""
    is_required = np.zeros(len(_DECIMAL_MARKS), bool)
    for values in interpretations:
        is_valid = ~np.isnan(values)
        is_required |= (is_valid & ~is_valid[::-1]).any(axis=1)
    return _DECIMAL_MARKS[is_required.argmax()] if is_required.sum() == 1 else None


def _mask_non_finite(values: Float64Array) -> Float64Array:
    return np.where(np.isfinite(values), values, np.nan)
