"""Reading a testing machine's log as stress and strain, with compression positive."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import field_validator, model_validator
from scipy.ndimage import median_filter

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.tables.numbers import MISSING_VALUE_MARKERS, NULL_SENTINELS
from lithoflow.io.tables.reader import ENCODINGS, Table, normalise_header, read_tables
from lithoflow.io.tables.schema import HeaderMatch, Quantity, TableSchema
from lithoflow.settings import Settings, suggest_name
from lithoflow.units import Length, parse_length_um

MIN_READING_COUNT = 30

_STRAIN_UNITS = {
    **dict.fromkeys(("pct", "percent"), 0.01),
    **dict.fromkeys(("millistrain", "mm_m"), 1e-3),
    **dict.fromkeys(("", "mm_mm", "in_in"), 1),
    **dict.fromkeys(("microstrain", "uε", "ue", "um_m", "ustrain"), 1e-6),
}
# The internal units are seconds, MPa, newtons, millimetres and strain as a fraction.
_SCHEMA = TableSchema(
    {
        "time": Quantity(
            ("time", "elapsed_time", "running_time", "test_time", "时间"),
            {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3, "min": 60},
        ),
        "stress": Quantity(
            ("stress", "应力"), {"mpa": 1, "n_mm2": 1, "kpa": 1e-3, "pa": 1e-6, "psi": 0.00689476}
        ),
        "load": Quantity(
            ("load", "force", "载荷", "荷载", "试验力", "力"),
            {"n": 1, "kn": 1e3, "mn": 1e6, "lbf": 4.44822},
        ),
        "strain": Quantity(("strain", "strain_displacement", "应变"), _STRAIN_UNITS),
        "displacement": Quantity(
            (
                "displacement",
                "deformation",
                "shortening",
                "extension",
                "stroke",
                "lvdt",
                "位移",
                "变形",
            ),
            {"mm": 1, "um": 1e-3, "cm": 10, "m": 1000, "in": 25.4},
        ),
        "lateral_strain": Quantity(
            ("lateral_strain", "横向应变", "径向应变", "环向应变"), _STRAIN_UNITS
        ),
    }
)
_DERIVED_QUANTITY = {"load": "stress", "displacement": "strain"}

_AXIAL_PREFIX = r"^(?:(?:axial|compressive|vertical|total)_|轴向)"
_LATERAL_PREFIX = r"^(?:radial|transverse|circumferential|diametral|hoop)"
_GAUGE_NUMBER = r"_?\d(?=_|$)(?<!mm2)"  # the 1 of "strain_1_pct"
_CLOCK_TIME = r"\d+:\d\d:\d\d(?:[.,]\d+)?"

_MAX_STRAIN_AT_PEAK = 0.1
_MIN_SPIKE_RANGE_FRACTION = 0.1
_MIN_SPIKE_MEDIAN_STEPS = 8


class LoadCurveOptions(Settings):
    """The specimen's dimensions, and column headers that are not recognised automatically."""

    diameter: Length = None
    """The diameter of a cylindrical specimen, such as 50mm. Converts load to stress."""

    width: Length = None
    """The width of a prismatic specimen. With ``depth``, converts load to stress."""

    depth: Length = None
    """The depth of a prismatic specimen."""

    length: Length = None
    """The specimen's length along the loading axis. Converts displacement to strain."""

    columns: dict[str, str] = {}  # noqa: RUF012
    """The file's header for a quantity and unit, such as ``columns.load_kn=Kraft``."""

    @field_validator("columns")
    @classmethod
    def _validate_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for name in columns:
            if _has_unit(normalise_header(name)):
                continue
            valid_names = [
                f"{quantity_name}_{unit}".strip("_")
                for quantity_name, quantity in _SCHEMA.quantities.items()
                for unit in quantity.unit_factors
            ]
            raise ValueError(
                f"columns.{name} is not a quantity with a unit. {suggest_name(name, valid_names)}"
            )
        return columns

    @model_validator(mode="after")
    def _validate_cross_section(self) -> Self:
        if (self.diameter and self.width) or bool(self.width) != bool(self.depth):
            raise ValueError("Set either diameter (a cylinder), or both width and depth (a prism).")
        return self

    def compute_area_mm2(self) -> float:
        """Return the specimen's cross-sectional area, or raise an InputError if it is not set."""
        if self.diameter:
            return math.pi / 4 * (parse_length_um(self.diameter) / 1000) ** 2
        if self.width and self.depth:
            return parse_length_um(self.width) * parse_length_um(self.depth) / 1e6
        raise InputError("contains loads. Set the specimen's diameter, or its width and depth.")

    def get_length_mm(self) -> float:
        """Return the specimen's length, or raise an InputError if it is not set."""
        if not self.length:
            raise InputError("contains displacements. Set the specimen's length.")
        return parse_length_um(self.length) / 1000


class Curve(NamedTuple):
    """The readings of a compression test, in file order. A missing reading is NaN.

    Attributes:
        stress_mpa: Axial stress with shape (reading_count,), positive in compression.
        strain: Axial strain as a fraction, positive in compression.
        time_s: The testing machine's clock, if it was logged.
        lateral_strain: Lateral strain as a fraction, negative in expansion, if it was logged.
        notes: Warnings from reading the file.
    """

    stress_mpa: Float64Array
    strain: Float64Array
    time_s: Float64Array | None = None
    lateral_strain: Float64Array | None = None
    notes: tuple[str, ...] = ()


def read_curve(path: str | Path, **settings: Any) -> Curve:
    """Read the load curve of a uniaxial compression test.

    Args:
        path: A CSV or xlsx file with stress or load, and strain or displacement.
        **settings: ``diameter``, or ``width`` and ``depth``, for a file of loads; ``length`` for
            a file of displacements (each with a unit, such as ``"50mm"``); and ``columns``, which
            maps names such as ``load_kn`` to unrecognised headers.

    Returns:
        The readings in MPa, seconds and strain fractions, with compression positive.

    Raises:
        InputError: If the file is unreadable, a column, unit or dimension is missing, or there
            are fewer than 30 readings.
    """
    options = LoadCurveOptions.parse(settings)
    column_overrides = {normalise_header(header): name for name, header in options.columns.items()}

    with prefix_errors(path):
        table = _select_table(Path(path), column_overrides)
        readings, used_columns = _read_quantities(table, column_overrides)
        curve = _build_curve(readings, options)

    ignored_columns = [column for column in table.keys if column not in used_columns]
    if not ignored_columns:
        return curve
    note = f"Read the columns {', '.join(used_columns)}; ignored {', '.join(ignored_columns)}."
    return curve._replace(notes=(note,))


def mask_spikes(values: Float64Array) -> Float64Array:
    """Return a copy with NaN for each reading that differs sharply from both of its neighbours.

    >>> mask_spikes(np.r_[0:20, 99, 21:40.0])[19:22]
    array([19., nan, 21.])
    """
    values = values.astype(float)
    valid_rows = np.flatnonzero(np.isfinite(values))
    if len(valid_rows) < MIN_READING_COUNT:
        return values

    steps = np.diff(values[valid_rows])
    threshold = max(
        _MIN_SPIKE_RANGE_FRACTION * np.ptp(median_filter(values[valid_rows], 5)),
        _MIN_SPIKE_MEDIAN_STEPS * np.median(np.abs(steps)),
    )
    is_reversal = steps[:-1] * steps[1:] < 0
    is_large = np.minimum(abs(steps[:-1]), abs(steps[1:])) > threshold
    values[valid_rows[1:-1][is_reversal & is_large]] = np.nan
    return values


def _parse_header(header: str) -> HeaderMatch | None:
    """Recognise a header, ignoring words such as "axial" and the number of a gauge."""
    key = normalise_header(header.replace("%", " pct"))
    key = re.sub(_AXIAL_PREFIX, "", key)
    key = re.sub(_LATERAL_PREFIX, "lateral", key)
    key = re.sub(_GAUGE_NUMBER, "", key)
    return _SCHEMA.parse_header(key)


def _has_unit(header: str) -> bool:
    match = _parse_header(header)
    return match is not None and match.factor is not None


def _select_table(path: Path, column_overrides: Mapping[str, str]) -> Table:
    """Return the only sheet of the file that contains readings."""

    def count_quantities(columns: list[str]) -> int:
        matches = [_parse_header(column_overrides.get(column, column)) for column in columns]
        return len({match.name for match in matches if match})

    tables = read_tables(path, count_quantities, ENCODINGS)
    tables = [table for table in tables if count_quantities(table.keys) > 1]
    if not tables:
        raise InputError(
            "has no header with stress or load, and strain or displacement. Map the columns, "
            "for example columns.load_kn=Kraft."
        )

    long_tables = [table for table in tables if len(table.row_numbers) >= MIN_READING_COUNT]
    if len(long_tables) > 1:
        raise InputError(
            f"has {len(long_tables)} sheets of readings; expected 1. Save each test as a separate "
            "file."
        )
    return long_tables[0] if long_tables else tables[0]


def _merge_unit_row(table: Table) -> tuple[Table, dict[str, str]]:
    """Return the readings and each column's header, with a first row of units appended to it."""
    headers = dict(table.headers)
    first_row = dict(table.cells.iloc[0].items())
    if any(re.match(r"[-+.,]?\d", str(cell)) for cell in first_row.values()):
        return table, headers

    for column, header in table.headers.items():
        header_with_unit = f"{header} {first_row[column]}"
        if _parse_header(header_with_unit) or not _has_unit(column):
            headers[column] = header_with_unit
    return replace(table, cells=table.cells.iloc[1:]), headers


def _read_quantities(
    table: Table, column_overrides: Mapping[str, str]
) -> tuple[dict[str, Float64Array], list[str]]:
    """Return the readings of each quantity in internal units, and the columns that were used."""
    for column in column_overrides:
        if column not in table.keys:
            raise InputError(f"has no column {column}. {suggest_name(column, table.keys)}")

    table, headers = _merge_unit_row(table)
    matches: dict[str, HeaderMatch] = {}
    for column, header in headers.items():
        if match := _parse_header(column_overrides.get(column, header)):
            matches[column] = match

    readings: dict[str, Float64Array] = {}
    used_columns = []
    for name, quantity in _SCHEMA.quantities.items():
        columns = [column for column, match in matches.items() if match.name == name]
        mapped_columns = [column for column in columns if column in column_overrides]
        is_redundant = _DERIVED_QUANTITY.get(name) in readings and not mapped_columns
        if not columns or is_redundant:
            continue

        column, *other_columns = mapped_columns or columns
        example = f"columns.{name}_{next(iter(quantity.unit_factors))}={column}"
        if other_columns:
            raise InputError(
                f"the columns {column} and {other_columns[0]} both match the {name}. Select one, "
                f"for example {example}."
            )
        used_columns.append(column)

        if name == "time" and _has_clock_times(table, column):
            readings[name] = _parse_clock_times_s(table.get_text(column))
            continue
        factor = matches[column].factor
        if factor is None:
            raise InputError(f"the column {column} states no unit. Set it, for example {example}.")
        values = table.parse_numbers(column, list(matches), MISSING_VALUE_MARKERS)
        readings[name] = factor * np.where(np.isin(values, NULL_SENTINELS), np.nan, values)
    return readings, used_columns


def _has_clock_times(table: Table, column: str) -> bool:
    return bool(table.get_column(column).astype("str").str.fullmatch(_CLOCK_TIME).all())


def _parse_clock_times_s(cells: list[str]) -> Float64Array:
    """Convert ``h:mm:ss`` cells to seconds since the first cell."""
    components = np.array([cell.replace(",", ".").split(":") for cell in cells], float)
    return np.asarray((components - components[0]) @ [3600, 60, 1])


def _build_curve(readings: Mapping[str, Float64Array], options: LoadCurveOptions) -> Curve:
    """Convert readings to stress and strain, check them, and make compression positive."""
    for raw_name, derived_name in _DERIVED_QUANTITY.items():
        if raw_name not in readings and derived_name not in readings:
            raise InputError(
                f"has no column of {derived_name} or {raw_name} in a supported unit. Map it, for "
                "example columns.load_kn=Kraft or columns.displacement_mm=Weg."
            )

    if "load" in readings:
        stress_mpa = readings["load"] / options.compute_area_mm2()
    else:
        stress_mpa = readings["stress"]
    if "displacement" in readings:
        strain = readings["displacement"] / options.get_length_mm()
    else:
        strain = readings["strain"]

    valid_mask = np.isfinite(mask_spikes(stress_mpa) + mask_spikes(strain))
    if valid_mask.sum() < MIN_READING_COUNT:
        raise InputError(
            f"has {valid_mask.sum()} valid readings; a curve needs at least {MIN_READING_COUNT}."
        )

    peak_row = int(np.where(valid_mask, np.abs(stress_mpa), 0).argmax())
    peak_strain = abs(strain[peak_row] - strain[valid_mask.argmax()])
    if peak_strain > _MAX_STRAIN_AT_PEAK:
        raise InputError(
            f"has a strain of {peak_strain:.3g} at peak stress; expected at most "
            f"{_MAX_STRAIN_AT_PEAK} for rock. Check the unit, and set it, for example "
            "columns.strain_pct=HEADER."
        )

    lateral_strain = readings.get("lateral_strain")
    if lateral_strain is not None:
        lateral_strain = -_make_increasing(lateral_strain, peak_row)
    return Curve(
        stress_mpa * np.sign(stress_mpa[peak_row]),
        _make_increasing(strain, peak_row),
        readings.get("time"),
        lateral_strain,
    )


def _make_increasing(values: Float64Array, peak_row: int) -> Float64Array:
    """Negate ``values`` if they decrease between the first reading and ``peak_row``."""
    before_peak = values[: peak_row + 1]
    valid_values = before_peak[np.isfinite(before_peak)]
    if len(valid_values) and valid_values[-1] < valid_values[0]:
        return -values
    return values
