"""Reads cone tests from GEF files, and from the XML of the Dutch subsurface register (BRO).

The parsers are hand-written because they keep every record at its penetration length, with its
record number, and leave void values missing.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError
from lithoflow.io.tables.reader import normalise_header, read_text
from lithoflow.strata.data.columns import SCHEMA
from lithoflow.strata.data.spreadsheets import convert_unit

# The header of each GEF quantity number, with the unit that applies if the file declares none.
_GEF_HEADERS = {1: "depth_m", 2: "qc_mpa", 3: "fs_mpa", 5: "u1_mpa", 6: "u2_mpa"}
_REQUIRED_GEF_QUANTITIES = {1, 2}
_GEF_PREDRILLED_VARIABLE = "13"
_CRS_BY_GEF_CODE = {31000: "EPSG:28992", 31001: "EPSG:23031", 32000: "EPSG:31370"}
_DATUM_BY_GEF_CODE = {31000: "NAP", 32000: "Ostend level", 32001: "TAW", 49000: "NN"}

# The order of these entries is the order of the columns in the result.
_BRO_HEADERS = {
    "porePressureU2": "u2_mpa",
    "porePressureU1": "u1_mpa",
    "localFriction": "fs_mpa",
    "coneResistance": "qc_mpa",
    "penetrationLength": "depth_m",
}
_LATITUDE_FIRST_CRS = ("EPSG:4258", "EPSG:4326")
_TRUNCATION_HINT = "The file may be truncated. Copy or export it again."

type _GefHeader = dict[str, list[list[str]]]
"""For each keyword, the comma-separated values of each line on which it occurs."""


def read_gef(path: Path) -> pd.DataFrame:
    """Read a GEF cone test as a standardised table, indexed by record number from 1.

    Raises:
        InputError: If the file is not a cone test, or is truncated.
    """
    header_text, *body = re.split(r"(?im)^#EOH.*$", read_text(path), maxsplit=1)
    header = _parse_gef_header(header_text)
    column_infos = {int(info[-1]): info for info in header.get("COLUMNINFO", [])}
    is_borehole_log = re.search("(?i)GEF-BORE", header_text)
    if not body or not column_infos.keys() >= _REQUIRED_GEF_QUANTITIES or is_borehole_log:
        raise InputError(
            "is not a GEF cone test; expected columns of penetration length and cone resistance."
        )

    records = _parse_gef_records(body[0], header)
    void_values = {int(entry[0]): float(entry[1]) for entry in header.get("COLUMNVOID", [])}
    columns: dict[str, object] = {}
    for quantity_number in _GEF_HEADERS.keys() & column_infos.keys():
        column_number = int(column_infos[quantity_number][0])
        values = records[:, column_number - 1]
        values[values == void_values.get(column_number, np.nan)] = np.nan

        default_header = _GEF_HEADERS[quantity_number]
        symbol = default_header.split("_")[0]
        declared_unit = normalise_header(column_infos[quantity_number][1])
        columns |= _convert_column(values, f"{symbol}_{declared_unit}", default_header)

    columns |= _parse_gef_hole_attributes(header)
    columns["hole_id"] = " ".join((_get_last_value(header, "TESTID") or path.stem).split())
    return pd.DataFrame(columns, range(1, len(records) + 1))


def read_bro(path: Path) -> Iterator[pd.DataFrame]:
    """Yield a standardised table for each cone test. Dissipation tests are skipped.

    Raises:
        InputError: If the file contains no cone test, or is truncated.
    """
    root = ElementTree.fromstring(read_text(path).lstrip())
    cone_tests = root.findall(".//{*}conePenetrometerSurvey/..")
    if not cone_tests:
        raise InputError("is not a BRO-XML file of cone tests.")

    for cone_test in cone_tests:
        parameters = cone_test.iterfind(".//{*}parameters/*")
        parameter_names = [element.tag.split("}")[-1] for element in parameters]
        records = _parse_records(cone_test.findtext(".//{*}cptResult/{*}values", ""), ",", ";")
        values = pd.DataFrame(records, range(1, len(records) + 1), parameter_names)

        columns: dict[str, Float64Array] = {}
        for parameter_name, header in _BRO_HEADERS.items():
            columns |= _convert_column(values[parameter_name].to_numpy(), header)
        frame = pd.DataFrame(columns, values.index)

        for location in cone_test.iterfind("{*}deliveredLocation/{*}location"):
            easting, northing = map(float, location.findtext("{*}pos", "").split())
            crs = f"EPSG:{location.get('srsName', '').split(':')[-1]}"
            if crs in _LATITUDE_FIRST_CRS:
                easting, northing = northing, easting
            frame = frame.assign(easting=easting, northing=northing, crs=crs)

        yield frame.assign(
            hole_id=cone_test.findtext("{*}broId") or path.stem,
            ground_level_m=float(cone_test.findtext(".//{*}offset") or "nan"),
            datum=cone_test.findtext(".//{*}verticalDatum"),
            predrilled_m=float(cone_test.findtext(".//{*}predrilledDepth") or "nan"),
        )


def _parse_gef_header(text: str) -> _GefHeader:
    header: _GefHeader = {}
    for keyword, line in re.findall(r"(?m)^#(\w+)[ \t]*=(.*)$", text):
        values = [value.strip() for value in line.split(",")]
        header.setdefault(keyword.upper(), []).append(values)
    return header


def _get_last_value(header: _GefHeader, keyword: str) -> str:
    """Return the text of the last line with ``keyword``, or an empty string."""
    return ",".join(header[keyword][-1]) if keyword in header else ""


def _parse_gef_records(text: str, header: _GefHeader) -> Float64Array:
    """Parse the data block into an array of shape (record_count, column_count)."""
    column_separator = _get_last_value(header, "COLUMNSEPARATOR")
    record_separator = _get_last_value(header, "RECORDSEPARATOR")
    if "," not in (column_separator, record_separator):
        text = text.replace(",", ".")  # any comma is a decimal mark

    column_count = len(header["COLUMNINFO"])
    numeric_columns = range(column_count) if "COLUMNTEXT" in header else None
    records = _parse_records(text, column_separator, record_separator, numeric_columns)
    if records.shape[1] < column_count:
        raise InputError(
            f"has {records.shape[1]} values in a record; expected {column_count}. "
            f"{_TRUNCATION_HINT}"
        )
    return records


def _parse_gef_hole_attributes(header: _GefHeader) -> dict[str, object]:
    """Return the position, CRS, datum and pre-drilled depth, where the header declares them."""
    attributes: dict[str, object] = {}
    if "XYID" in header:
        code, easting, northing = map(float, header["XYID"][-1][:3])
        attributes["easting"] = easting
        attributes["northing"] = northing
        attributes["crs"] = _CRS_BY_GEF_CODE.get(int(code), f"GEF grid {code:g}" if code else None)

    if "ZID" in header:
        code, ground_level = map(float, header["ZID"][-1][:2])
        unknown_datum = f"GEF datum {code:g}" if code else None
        attributes["ground_level_m"] = float(convert_unit(ground_level))
        attributes["datum"] = _DATUM_BY_GEF_CODE.get(int(code), unknown_datum)

    for variable in header.get("MEASUREMENTVAR", []):
        if variable[0] == _GEF_PREDRILLED_VARIABLE and variable[1].strip("-"):
            attributes["predrilled_m"] = abs(float(convert_unit(float(variable[1]))))
    return attributes


def _convert_column(values: Float64Array, *headers: str) -> dict[str, Float64Array]:
    """Name and scale ``values`` according to the first of ``headers`` that has a valid unit."""
    match = next(match for match in map(SCHEMA.parse_header, headers) if match and match.factor)
    return {match.name: convert_unit(values, match.factor)}


def _parse_records(
    text: str, column_separator: str, record_separator: str, columns: range | None = None
) -> Float64Array:
    """Parse delimited numbers. Empty separators mean whitespace and line breaks."""
    if record_separator:
        text = text.replace(record_separator, "\n")
    padding = f" \t\x1a{column_separator}"  # \x1a is the DOS end-of-file character
    lines = [stripped for line in text.split("\n") if (stripped := line.strip(padding))]
    if not lines:
        raise InputError("contains no readings.")

    try:
        return np.loadtxt(lines, delimiter=column_separator or None, usecols=columns, ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(f"{cause}. {_TRUNCATION_HINT}") from None
