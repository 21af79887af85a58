"""Coordinate reference systems (CRS) and height datums."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError

CRS_BY_AGS_CODE = {"OSGB": "EPSG:27700", "OSI": "EPSG:29903", "ITM": "EPSG:2157", "LOCAL": ""}

_WGS84_EPSG_CODE = 4326
_WORLD_BOUNDS = (-180, -90, 180, 90)
_AREA_MARGIN_DEGREES = 3  # a CRS is often used slightly outside its official area
_FILE_REFERENCE_PATTERN = re.compile(r"(?i)(init|grids|file)\s*=\s*\S*[/\\]|PARAMETERFILE")


@cache
def find_crs(name: str | None) -> CRS | None:
    """Return the CRS with this name or EPSG code, or None for a local or unknown one."""
    if not name:
        return None
    if _FILE_REFERENCE_PATTERN.search(name):
        return None  # PROJ would open the referenced file

    try:
        return CRS.from_user_input(int(name) if name.isdecimal() else name)
    except CRSError:
        return None


def check_crs(name: str | None) -> None:
    """Raise an InputError if ``name`` is set and is not a known CRS."""
    if name and not find_crs(name):
        raise InputError(
            f"crs={name} is not a known coordinate reference system. Pass its code, such as "
            "crs=EPSG:27700."
        )


def resolve_crs(declarations: Iterable[tuple[str, str]]) -> str | None:
    """Return the CRS that all (source, name) pairs declare, as an EPSG code where it has one.

    Raises:
        InputError: If two sources declare different systems.
    """
    normalised_declarations = []
    for source, name in declarations:
        crs = find_crs(name)
        epsg_code = crs.to_epsg() if crs else None
        normalised_declarations.append((source, f"EPSG:{epsg_code}" if epsg_code else name))
    return _resolve_unique_name("CRS", normalised_declarations)


def resolve_datum(declarations: Iterable[tuple[str, str]]) -> str | None:
    """Return the height datum that all (source, name) pairs declare.

    Raises:
        InputError: If two sources declare different datums.
    """
    return _resolve_unique_name("datum", declarations)


def to_wgs84(
    crs_name: str | None, eastings: Float64Array, northings: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Convert coordinates in the CRS ``crs_name`` to longitudes and latitudes in degrees.

    Raises:
        InputError: If the CRS is unknown, or a point is outside its area of use.
    """
    crs = find_crs(crs_name)
    if not crs:
        raise InputError(
            "GeoJSON requires the CRS of the coordinates. Set it, as in crs=EPSG:27700."
        )

    transformer = Transformer.from_crs(crs, _WGS84_EPSG_CODE, always_xy=True)
    longitudes, latitudes = transformer.transform(eastings, northings)

    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else _WORLD_BOUNDS
    margin = _AREA_MARGIN_DEGREES
    longitude_span = (east - west) % 360 or 360
    is_inside = (longitudes - west + margin) % 360 <= longitude_span + 2 * margin
    is_inside &= (latitudes >= south - margin) & (latitudes <= north + margin)

    outside_indices = np.flatnonzero(~is_inside & np.isfinite(eastings + northings))
    if len(outside_indices):
        index = outside_indices[0]
        raise InputError(
            f"The point {eastings[index]:.1f}, {northings[index]:.1f} is outside the area of "
            f"{crs.name}. Check crs=, and whether easting and northing are swapped."
        )
    return longitudes, latitudes


def _resolve_unique_name(attribute: str, declarations: Iterable[tuple[str, str]]) -> str | None:
    """Return the only declared name, ignoring letter case, or None if there is none."""
    distinct_declarations: dict[str, tuple[str, str]] = {}
    for source, name in declarations:
        distinct_declarations.setdefault(name.casefold(), (source, name))
    if not distinct_declarations:
        return None

    (first_source, first_name), *conflicts = distinct_declarations.values()
    if conflicts:
        second_source, second_name = conflicts[0]
        raise InputError(
            f"{first_source} declares {attribute} {first_name}, but {second_source} declares "
            f"{second_name}. Convert them to one {attribute}."
        )
    return first_name
