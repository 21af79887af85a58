"""Formats layers as AGS 4.1."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

import pandas as pd

from lithoflow.errors import InputError
from lithoflow.strata.data.columns import POSITION_COLUMNS
from lithoflow.strata.data.crs import CRS_BY_AGS_CODE, find_crs
from lithoflow.strata.data.site import Site, get_numeric_column

_DATA_TYPES = {
    "ID": "Unique identifier",
    "X": "Text",
    "PA": "Text listed in the ABBR group",
    "DT": "Date and time",
    "2DP": "Value with 2 decimal places",
    "7DP": "Value with 7 decimal places",
}
_UNITS = {"m": "metre", "deg": "degree", "ft": "foot", "yyyy-mm-dd": "year, month and day"}
_AGS_CODE_BY_CRS = {crs: code for code, crs in CRS_BY_AGS_CODE.items()}
_CONCATENATORS = ("+", "&", "~", "^", "+++")  # candidates for TRAN_RCON, which joins two codes


class _Heading(NamedTuple):
    """One column of an AGS group."""

    name: str
    data_type: str = "X"
    unit: str = ""


def format_ags4(site: Site, layers: pd.DataFrame) -> str:
    """Format the holes as LOCA and the layers as GEOL, with the groups that define their codes.

    Raises:
        InputError: If a hole ID, label or datum contains non-ASCII characters.
    """
    holes = site.holes.loc[layers["hole_id"].unique()]
    labels = layers["label"].unique()
    for name in *holes.index, *labels, site.datum or "":
        if not name.isascii():
            raise InputError(f"AGS4 allows only ASCII characters; got {name}. Use ASCII codes.")

    crs = find_crs(site.crs)
    crs_code = _AGS_CODE_BY_CRS.get(site.crs or "", site.crs)
    abbreviations = [("GEOL_GEOL", label, label) for label in labels]
    abbreviations.append(("LOCA_GREF", crs_code, crs.name if crs else "Local grid"))

    groups = [
        _format_group(
            "PROJ", [_Heading("PROJ_ID", "ID"), _Heading("PROJ_NAME")], [("1", "Soil layering")]
        ),
        _format_transmission_group(labels),
        _format_group(
            "ABBR",
            [_Heading("ABBR_HDNG"), _Heading("ABBR_CODE"), _Heading("ABBR_DESC")],
            abbreviations,
        ),
        _format_group("TYPE", [_Heading("TYPE_TYPE"), _Heading("TYPE_DESC")], _DATA_TYPES.items()),
        _format_group("UNIT", [_Heading("UNIT_UNIT"), _Heading("UNIT_DESC")], _UNITS.items()),
        _format_location_group(site, holes, crs_code),
        _format_geology_group(layers),
    ]
    return "\r\n".join(groups)


def _format_transmission_group(labels: Sequence[str]) -> str:
    """Format TRAN, with a concatenator that occurs in no label."""
    concatenator = next(text for text in _CONCATENATORS if text not in "".join(labels))
    values = {
        _Heading("TRAN_ISNO"): "1",
        _Heading("TRAN_DATE", "DT", "yyyy-mm-dd"): date.today(),
        _Heading("TRAN_PROD"): "lithoflow",
        _Heading("TRAN_STAT"): "Draft",
        _Heading("TRAN_AGS"): "4.1",
        _Heading("TRAN_RECV"): "Not stated",
        _Heading("TRAN_DLIM"): "|",
        _Heading("TRAN_RCON"): concatenator,
    }
    return _format_group("TRAN", list(values), [list(values.values())])


def _format_location_group(site: Site, holes: pd.DataFrame, crs_code: str | None) -> str:
    """Format LOCA, with coordinates in the unit of the site's CRS."""
    unit = "m"
    if crs := find_crs(site.crs):
        unit = {"degree": "deg", "metre": "m"}.get(crs.axis_info[0].unit_name, "ft")
    coordinate_type = "7DP" if unit == "deg" else "2DP"

    headings = [
        _Heading("LOCA_ID", "ID"),
        _Heading("LOCA_NATE", coordinate_type, unit),
        _Heading("LOCA_NATN", coordinate_type, unit),
        _Heading("LOCA_GREF", "PA"),
        _Heading("LOCA_GL", "2DP", "m"),
        _Heading("LOCA_NATD"),
    ]
    rows = [
        (hole_id, easting, northing, crs_code, ground_level, site.datum)
        for hole_id, easting, northing, ground_level in holes[list(POSITION_COLUMNS)].itertuples()
    ]
    return _format_group("LOCA", headings, rows)


def _format_geology_group(layers: pd.DataFrame) -> str:
    """Format GEOL, without the layers whose thickness rounds to zero."""
    layers = layers[layers["base_m"].round(2) > layers["top_m"].round(2)]
    remarks = [
        f"Predicted, with confidence {confidence:.2f}" if confidence >= 0 else ""
        for confidence in get_numeric_column(layers, "confidence")
    ]
    columns = {
        _Heading("LOCA_ID", "ID"): layers["hole_id"],
        _Heading("GEOL_TOP", "2DP", "m"): layers["top_m"],
        _Heading("GEOL_BASE", "2DP", "m"): layers["base_m"],
        _Heading("GEOL_DESC"): layers["label"],
        _Heading("GEOL_GEOL", "PA"): layers["label"],
        _Heading("GEOL_REM"): remarks,
    }
    return _format_group("GEOL", list(columns), zip(*columns.values(), strict=True))


def _format_group(name: str, headings: list[_Heading], rows: Iterable[Sequence[object]]) -> str:
    data_types = [heading.data_type for heading in headings]
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerow(["GROUP", name])
    writer.writerow(["HEADING", *(heading.name for heading in headings)])
    writer.writerow(["UNIT", *(heading.unit for heading in headings)])
    writer.writerow(["TYPE", *data_types])
    writer.writerows(["DATA", *map(_format_cell, row, data_types, strict=True)] for row in rows)
    return buffer.getvalue()


def _format_cell(value: object, data_type: str) -> str:
    is_nan = value != value
    if value is None or is_nan:
        return ""
    if data_type.endswith("DP"):
        return f"{value:z.{data_type.removesuffix('DP')}f}"
    return str(value)
