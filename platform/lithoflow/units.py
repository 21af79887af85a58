"""Lengths, such as a pixel or voxel size, which are always given with a unit."""

import re
from typing import Annotated

from pydantic import AfterValidator

from lithoflow.errors import InputError

_UM_PER_UNIT = {
    "pm": 1e-6,
    "å": 1e-4,
    "meter": 1e6,
    "nm": 1e-3,
    "um": 1.0,
    "μm": 1.0,
    "micron": 1.0,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
}


def parse_length_um(text: str) -> float:
    """Parse a length with its unit, and return it in micrometres.

    >>> parse_length_um("0.02 mm")
    20.0

    Raises:
        InputError: If the unit is missing or unknown, or the size is not positive.
    """
    match = re.fullmatch(r"(\d*\.?\d+(?:e[+-]?\d{1,2})?)\s*(\w+?)s?", str(text).strip().casefold())
    if not match or match[2] not in _UM_PER_UNIT or float(match[1]) == 0:
        raise InputError(
            f"The size {text!r} is not a length. Give a positive number, with a decimal "
            "point and a unit (nm, um, mm, cm or m), such as 5.345um."
        )
    return float(match[1]) * _UM_PER_UNIT[match[2]]


def _validate_length(text: str) -> str:
    if text:
        parse_length_um(text)
    return text


Length = Annotated[str, AfterValidator(_validate_length)] | None
