"""Reads AGS4 and earlier editions of the AGS format.

The parser is hand-written because it must also read AGS3 and keep line numbers.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.tables.reader import normalise_header, read_text
from lithoflow.strata.data.columns import SCHEMA
from lithoflow.strata.data.crs import CRS_BY_AGS_CODE
from lithoflow.strata.data.spreadsheets import SiteReadOptions, standardise_table

# For each group, maps a heading without its group prefix to "<quantity> <unit>". The unit is that
# of the AGS dictionary, and applies if the file declares none.
_HOLE_HEADINGS = {"NATE": "easting", "NATN": "northing", "GL": "ground_level m"}
_CONE_HEADINGS = {"DPTH": "depth m", "RES": "qc MPa", "PWP1": "u1 kPa", "PWP2": "u2 kPa"}
_TEST_GROUPS = {
    "LNMC": {"MC": "water_content"},
    "LLPL": {"LL": "liquid_limit", "PL": "plastic_limit", "PI": "plasticity_index"},
    "CLSS": {"NMC": "water_content", "LL": "liquid_limit", "PL": "plastic_limit"},
    "GRAG": {"GRAV": "gravel", "SAND": "sand", "SILT": "silt", "CLAY": "clay", "FINE": "fines"},
    "TRIT": {"CU": "cu_triaxial kPa"},
    "LVAN": {"VNPK": "cu_lab_vane kPa"},
    "IVAN": {"DPTH": "depth m", "IVAN": "vane_su kPa"},
    "SHBG": {"PCOH": "cohesion kPa", "PHI": "friction_angle"},
    "TREG": {"COH": "cohesion kPa", "PHI": "friction_angle"},
    "ISPT": {"TOP": "depth m", "NVAL": "spt_n"},
}
_SUPPORTED_GROUPS = {
    "LOCA": _HOLE_HEADINGS | {"GREF": "crs"},
    "HOLE": _HOLE_HEADINGS,
    "SCPT": _CONE_HEADINGS | {"FRES": "fs MPa", "PWP1": "u1 MPa", "PWP2": "u2 MPa"},
    "STCN": _CONE_HEADINGS | {"FRES": "fs kPa"},
    "GEOL": {"TOP": "top m", "BASE": "base m"},
    **_TEST_GROUPS,
}
_DESCRIPTION_TAG_PATTERN = re.compile(r"^(MADE GROUND)\b|\[([^][]+)\]")
_NUMBER_PATTERN = r"\s*[<>]?\s*-?[\d.,]+([eE][+-]?\d+)?\s*"


@dataclass
class _Group:
    """The text of one AGS group. ``rows`` is keyed by line number."""

    headings: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    rows: dict[int, list[str]] = field(default_factory=dict)


def read_ags(path: Path, options: SiteReadOptions) -> Iterator[pd.DataFrame]:
    """Yield the standardised tables of holes, readings, layers and samples.

    Repeated results for one sample are averaged.

    Raises:
        InputError: If the file has no supported group, or a group is invalid.
    """
    groups = _parse_groups(read_text(path))
    if not groups.keys() & _SUPPORTED_GROUPS.keys():
        raise InputError("has no AGS group of holes, cone tests, layers or samples.")

    test_tables = []
    for name in _SUPPORTED_GROUPS:
        if name not in groups or not groups[name].rows:
            continue
        with prefix_errors(f"group {name}"):
            frame = _convert_group(name, groups[name], options)
        if name in _TEST_GROUPS:
            test_tables.append(frame)
        else:
            yield frame

    if test_tables:
        yield _merge_test_results(test_tables)


def _merge_test_results(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Return one row of mean results for each hole and depth, indexed by its first line number."""
    key_columns = ["hole_id", "depth_m"]
    rows = pd.concat(tables).rename_axis("row").reset_index()
    samples = rows.groupby(key_columns, dropna=False, sort=False)
    means = samples.mean().assign(row=samples["row"].min()).reset_index().set_index("row")
    return means.dropna(how="all", subset=means.columns[len(key_columns) :])


def _convert_group(name: str, group: _Group, options: SiteReadOptions) -> pd.DataFrame:
    """Convert the group ``name`` to a standardised table."""
    for line_number, row in group.rows.items():
        if len(row) != len(group.headings):
            raise InputError(
                f"line {line_number} has {len(row)} values; expected {len(group.headings)}, one "
                "for each heading. Correct the line, or export the file again."
            )
    cells = pd.DataFrame(list(group.rows.values()), list(group.rows), group.headings, object)
    declared_units = dict(zip(group.headings, group.units, strict=False))

    quantities = {"SAMP_TOP": "depth m"}
    quantities |= {f"{name}_{suffix}": text for suffix, text in _SUPPORTED_GROUPS[name].items()}
    columns = {"hole_id": cells["LOCA_ID" if "LOCA_ID" in cells else "HOLE_ID"]}
    for heading, quantity in quantities.items():
        if heading not in cells:
            continue
        header = _build_header(heading, quantity, declared_units.get(heading))
        # Non-numeric test results, such as "NP" or "50/120mm", are common and count as missing.
        is_test = name in _TEST_GROUPS
        columns[header] = _clear_non_numeric_cells(cells[heading]) if is_test else cells[heading]

    if name == "GEOL":
        columns["label"] = _extract_labels(cells, options.label)
    if "crs" in columns:
        columns["crs"] = columns["crs"].replace(CRS_BY_AGS_CODE)
    if "LOCA_NATD" in cells:
        columns["datum"] = cells["LOCA_NATD"]

    frame = standardise_table(pd.DataFrame(columns), SiteReadOptions())
    if name == "GEOL":  # label= may refer to any heading of this group
        frame.attrs["headers"] += list(map(normalise_header, cells))
    if "spt_n" in frame:
        frame = frame.assign(spt_refusal=frame["spt_n"].isna().astype(float))
    return frame


def _build_header(heading: str, quantity: str, declared_unit: str | None) -> str:
    """Replace the default unit in ``quantity`` by the unit that the file declares."""
    name, _, default_unit = quantity.partition(" ")
    if not default_unit:
        return name

    unit = declared_unit or default_unit
    header = f"{name} {unit}"
    match = SCHEMA.parse_header(normalise_header(header))
    if not match or match.factor is None:
        raise InputError(f"{heading} has the unknown unit {unit}. Convert it to {default_unit}.")
    return header


def _clear_non_numeric_cells(cells: pd.Series) -> pd.Series:
    return cells.where(cells.str.fullmatch(_NUMBER_PATTERN), "")


def _extract_labels(geology: pd.DataFrame, label_heading: str | None) -> pd.Series:
    """Return the requested heading, or else the stratum codes, or else the description tags."""
    requested_heading = (label_heading or "").upper()
    if requested_heading in geology:
        return geology[requested_heading]
    if requested_heading.startswith("GEOL_"):
        raise InputError(f"has no heading {requested_heading}. Choose from {', '.join(geology)}.")

    for heading in "GEOL_GEOL", "GEOL_FORM":
        if heading in geology and geology[heading].str.strip().any():
            return geology[heading]

    descriptions = geology.get("GEOL_DESC", pd.Series("", geology.index))
    tags = descriptions.str.extract(_DESCRIPTION_TAG_PATTERN)
    return tags[0].fillna(tags[1]).str.lower()


def _parse_groups(text: str) -> dict[str, _Group]:
    """Split a file into groups.

    In AGS4, each line starts with a descriptor such as ``DATA``. Earlier editions prefix groups
    with ``**`` and headings with ``*``, and wrap long lines.
    """
    groups: dict[str, _Group] = {}
    group = _Group()
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    for row in reader:
        if not any(map(str.strip, row)):
            continue

        descriptor = row[0].strip().upper()
        values = row[1:] if descriptor in ("HEADING", "UNIT", "DATA") else row
        if descriptor == "GROUP" or descriptor.startswith("**"):
            name = _normalise_name(row[1] if descriptor == "GROUP" else descriptor)
            if name in groups:
                raise InputError(f"group {name} occurs twice. Merge them, or split the file.")
            group = _Group()
            groups[name] = group
        elif descriptor == "HEADING" or descriptor.startswith("*"):
            group.headings += [_normalise_name(value) for value in values if value]
        elif descriptor in ("UNIT", "<UNITS>"):
            group.units = values
        elif descriptor == "<CONT>":
            previous_row = group.rows[next(reversed(group.rows))]
            previous_row[1:] = map("".join, zip(previous_row[1:], row[1:], strict=True))
        elif descriptor == "TYPE":
            continue
        elif group.units and not group.rows and len(group.units) < len(group.headings):
            group.units = [*group.units[:-1], *row]  # the continuation of a wrapped unit line
        else:
            group.rows[reader.line_num] = values
    return groups


def _normalise_name(text: str) -> str:
    return text.strip("*? ").upper()
