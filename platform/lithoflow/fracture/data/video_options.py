"""The settings that describe a video of a specimen."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from lithoflow.errors import InputError
from lithoflow.io.tables.reader import normalise_header
from lithoflow.settings import CommaSeparated, CommaSeparatedStrings, InputPath, Settings
from lithoflow.units import parse_length_um

DEFAULT_MINERALS = ("biotite", "quartz", "feldspar")
MAX_MINERAL_COUNT = 6

_SIZE_PATTERN = r"([\d.]+)\s*([a-z]*)\s*[x\u00d7*]\s*([\d.]+)\s*([a-z]+)"


class VideoOptions(Settings):
    """How to locate the specimen's face in a video and classify its pixels."""

    size: str | None = None
    """The width and height of the specimen's face as it appears in the frame, such as 50x100mm."""

    corners: Annotated[tuple[float, ...], CommaSeparated] = ()
    """The x and y of the face's four corners in the first frame, in pixels. Detected by default."""

    picks: InputPath | None = None
    """A table of labelled points, with the columns ``component,x,y,time_s``."""

    minerals: CommaSeparatedStrings = DEFAULT_MINERALS
    """The names of 2 to 6 minerals from dark to light. Used if there are no picks."""

    fps: float | None = Field(None, gt=0, le=1e6)
    """The frame rate of a directory of images, or of an array of frames."""

    @field_validator("size")
    @classmethod
    def _validate_size(cls, size: str | None) -> str | None:
        if size:
            parse_size_mm(size)
        return size

    @field_validator("corners")
    @classmethod
    def _validate_corners(cls, corners: tuple[float, ...]) -> tuple[float, ...]:
        if len(corners) not in (0, 8):
            raise ValueError(f"corners has {len(corners)} numbers; expected 8: x,y,x,y,x,y,x,y.")
        return corners

    @field_validator("minerals")
    @classmethod
    def _normalise_minerals(cls, minerals: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(map(normalise_header, minerals))
        distinct_names = set(names) - {"", "crack"}
        if len(distinct_names) != len(names) or not 2 <= len(names) <= MAX_MINERAL_COUNT:
            raise ValueError(
                f"minerals={','.join(minerals)}: expected 2 to {MAX_MINERAL_COUNT} different "
                "minerals, from dark to light."
            )
        return names

    def list_input_paths(self) -> list[Path]:
        """List the files that these settings name, which no output may overwrite."""
        return [Path(self.picks)] if self.picks else []


def parse_size_mm(size: str) -> tuple[float, float]:
    """Parse a width and a height into millimetres.

    >>> parse_size_mm("5 x 10 cm")
    (50.0, 100.0)
    """
    match = re.fullmatch(_SIZE_PATTERN, size.strip().lower())
    if not match:
        raise InputError(f"size={size}: expected width by height with a unit, such as 50x100mm.")

    width, width_unit, height, height_unit = match.groups()
    width_mm = parse_length_um(width + (width_unit or height_unit)) / 1000
    height_mm = parse_length_um(height + height_unit) / 1000
    return width_mm, height_mm
