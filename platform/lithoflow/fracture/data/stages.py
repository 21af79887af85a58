"""The four failure stages, and tables of their start times."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from lithoflow.array_types import Float64Array, Int8Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.tables.reader import normalise_header, read_table

STAGE_NAMES = ("compaction", "elastic", "crack_growth", "failure")
STAGE_NUMERALS = ("I", "II", "III", "IV")
STAGE_COUNT = len(STAGE_NAMES)

_START_TIME_COLUMNS = ("start_s", "start", "time_s")
_STAGE_INDEX_BY_ALIAS = {
    alias: index
    for index, (name, numeral) in enumerate(zip(STAGE_NAMES, STAGE_NUMERALS, strict=True))
    for alias in (name, numeral.lower(), str(index + 1), f"{numeral.lower()}_{name}")
}


def assign_stages(times_s: Float64Array, boundaries_s: Sequence[float]) -> Int8Array:
    """Return the stage index (0 to 3) at each time, given the start times of stages II to IV.

    >>> assign_stages(np.arange(5.0), [1, 3, np.inf]).tolist()
    [0, 1, 1, 2, 2]
    """
    return np.searchsorted(boundaries_s, times_s, "right").astype(np.int8)


def read_stage_times(path: Path) -> list[float]:
    """Read a table with the columns ``stage`` and ``start_s``.

    Returns:
        The start times of stages II, III and IV in seconds. A stage without a row has zero
        duration: it starts with the next stage, or at infinity if there is none.

    Raises:
        InputError: If a row is incomplete, repeats a stage, or the times are not in order.
    """
    table = read_table(path, ("stage", *_START_TIME_COLUMNS))
    start_times_s = np.full(STAGE_COUNT, np.inf)
    with prefix_errors(path):
        names = table.get_text(table.find_column(["stage"]))
        times_s = table.parse_numbers(table.find_column(_START_TIME_COLUMNS))
        for row_number, name, time_s in zip(table.row_numbers, names, times_s, strict=True):
            index = _STAGE_INDEX_BY_ALIAS.get(normalise_header(name).removeprefix("stage_"))
            if index is None or np.isnan(time_s) or np.isfinite(start_times_s[index]):
                raise InputError(
                    f"row {row_number} has stage={name!r} and start_s={time_s:g}; expected a time "
                    f"and a stage that no other row has: I to IV, or {', '.join(STAGE_NAMES)}."
                )
            start_times_s[index] = time_s

        listed_times_s = start_times_s[np.isfinite(start_times_s)].tolist()
        if any(earlier > later for earlier, later in pairwise(listed_times_s)):
            raise InputError(
                f"a later stage starts before an earlier one (start times {listed_times_s} s). "
                "Correct the times."
            )

    filled_times_s = np.minimum.accumulate(start_times_s[::-1])[::-1]
    return list(filled_times_s[1:].tolist())
