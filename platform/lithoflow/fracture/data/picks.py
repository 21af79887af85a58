"""Picks: points of a frame that the user has labelled as a mineral or a crack."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.data.video_options import MAX_MINERAL_COUNT
from lithoflow.io.tables.reader import normalise_header, read_table

_CRACK_NAME_PATTERN = r"(.*_)?(crack|fracture|fissure)s?|裂[纹隙缝]"


class Pick(NamedTuple):
    """A labelled point.

    Attributes:
        component: The normalised name of a mineral or of cracks.
        x: Pixels from the left of the frame, as a player displays it.
        y: Pixels from the top of the frame.
        time_s: The time of the frame.
        row_number: The row in the picks table, for error messages.
    """

    component: str
    x: float
    y: float
    time_s: float
    row_number: int = 0

    @property
    def is_crack(self) -> bool:
        return bool(re.fullmatch(_CRACK_NAME_PATTERN, self.component))


def read_picks(path: Path) -> list[Pick]:
    """Read a table of ``component,x,y,time_s``. Without ``time_s``, picks are in the first frame.

    Raises:
        InputError: If a row is incomplete, or the picks name too few or too many minerals.
    """
    table = read_table(path, ("component", "x", "y"))
    with prefix_errors(path):
        components = table.get_text(table.find_column(["component"]))
        columns = [table.find_column([axis, f"{axis}_px"]) for axis in "xy"]
        if any(column.startswith("time") for column in table.keys):
            columns.append(table.find_column(["time_s", "time"]))

        coordinates = np.zeros((len(table.row_numbers), 3))
        for index, column in enumerate(columns):
            coordinates[:, index] = table.parse_numbers(column, columns)

        picks = []
        rows = zip(components, coordinates.tolist(), table.row_numbers, strict=True)
        for component, (x, y, time_s), row_number in rows:
            pick = Pick(normalise_header(component), x, y, time_s, row_number)
            if not pick.component or np.isnan(x + y) or not time_s >= 0:
                raise InputError(f"row {row_number} needs a component, x, y and a time_s >= 0.")
            picks.append(pick)

        mineral_count = len({pick.component for pick in picks if not pick.is_crack})
        if not 2 <= mineral_count <= MAX_MINERAL_COUNT:
            raise InputError(
                f"has picks of {mineral_count} minerals; expected 2 to {MAX_MINERAL_COUNT}, not "
                "counting cracks."
            )
    return picks
