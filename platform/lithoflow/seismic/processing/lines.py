"""Selection of the inlines, crosslines and diagonals that cover a set of labelled traces.

A set of traces is a sequence of masks, with one (inline, crossline) mask for each survey.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lithoflow.array_types import BoolArray, Int64Array
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.survey import Survey

_AXIS_NAMES = ("inline", "crossline")
_MIN_RUN_LENGTH = 8  # consecutive labelled traces, for a line to count as labelled


class Line(NamedTuple):
    """A sequence of traces through the grid of a survey.

    Attributes:
        survey_index: The index of the survey in its list of surveys.
        name: A name such as ``inline_241``, or the file stem of a section.
        rows: The row index of each trace.
        columns: The column index of each trace.
    """

    survey_index: int
    name: str
    rows: Int64Array
    columns: Int64Array

    @property
    def is_axis_aligned(self) -> bool:
        """Whether the line is an inline or a crossline, and not a diagonal."""
        return bool(self.rows[0] == self.rows[-1] or self.columns[0] == self.columns[-1])

    def extract_mask(self, masks: Sequence[BoolArray]) -> BoolArray:
        """Return the mask value at each trace of the line, given one mask for each survey."""
        return masks[self.survey_index][self.rows, self.columns]


def make_grid_line(survey_index: int, survey: Survey, axis: int, line_index: int) -> Line:
    """Return the inline (``axis`` 0) or crossline (``axis`` 1) at a zero-based index."""
    if survey.is_section:
        name = survey.path.stem
    else:
        name = f"{_AXIS_NAMES[axis]}_{survey.line_numbers[axis][line_index]}"

    varying_indices = np.arange(survey.shape[1 - axis])
    fixed_indices = np.full_like(varying_indices, line_index)
    if axis == 0:
        return Line(survey_index, name, rows=fixed_indices, columns=varying_indices)
    return Line(survey_index, name, rows=varying_indices, columns=fixed_indices)


def find_covering_lines(
    surveys: Sequence[LabelledSurvey], masks: Sequence[BoolArray], *, diagonals: bool = False
) -> list[Line]:
    """List lines that together contain every trace in the masks.

    Args:
        surveys: The surveys.
        masks: The traces to cover, as one (inline, crossline) mask for each survey.
        diagonals: Also list the diagonals that have a run of traces in the masks.
    """
    lines: list[Line] = []
    for survey_index, ((survey, _), mask) in enumerate(zip(surveys, masks, strict=True)):
        lines.extend(_iterate_grid_lines(survey_index, survey, mask))
        if diagonals:
            lines.extend(_iterate_diagonals(survey_index, mask))
    return lines


def compute_line_fingerprints(
    surveys: Sequence[LabelledSurvey], lines: Sequence[Line]
) -> dict[str, str]:
    """Return the name of each line, keyed by a text that also identifies its survey.

    Runs store these keys in ``lines.json``, so their format is fixed.
    """
    names_by_fingerprint = {}
    for line in lines:
        survey = surveys[line.survey_index].survey
        names_by_fingerprint[f"{survey.path.name} {survey.shape} {line.name}"] = line.name
    return names_by_fingerprint


def select_representative_lines(
    surveys: Sequence[LabelledSurvey], masks: Sequence[BoolArray], count: int
) -> list[Line]:
    """Select up to ``count`` lines that have many traces in the masks and avoid their edges."""
    lines = find_covering_lines(surveys, masks)
    if not lines:
        return []

    coverages = np.array([line.extract_mask(masks).mean() for line in lines])
    candidates = [lines[index] for index in np.flatnonzero(coverages > coverages.max() / 2)]
    # The centres of `count` equal intervals of the list.
    indices = np.arange(1, 2 * count, 2) * len(candidates) // (2 * count)
    return [candidates[index] for index in np.unique(indices)]


def subsample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Select up to ``max_count`` evenly spaced items, starting with the first."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items)), dtype=int)
    return [items[index] for index in indices]


def _iterate_grid_lines(survey_index: int, survey: Survey, mask: BoolArray) -> Iterator[Line]:
    """Yield the lines with a run of masked traces, and the lines that cover the other traces."""
    is_selected = [_find_lines_with_run(mask, axis) & (not survey.is_section) for axis in (0, 1)]

    # Isolated traces, such as wells, are covered in the direction that has the longer lines.
    long_line_axis = int(survey.shape[0] > survey.shape[1])
    uncovered_mask = mask & ~is_selected[0][:, None] & ~is_selected[1]
    is_selected[long_line_axis] |= uncovered_mask.any(axis=1 - long_line_axis)

    for axis in 0, 1:
        for line_index in np.flatnonzero(is_selected[axis]).tolist():
            yield make_grid_line(survey_index, survey, axis, line_index)


def _iterate_diagonals(survey_index: int, mask: BoolArray) -> Iterator[Line]:
    """Yield the diagonals and antidiagonals with a run of masked traces."""
    grid_indices = np.indices(mask.shape)
    indices_by_direction = {"diagonal": grid_indices, "antidiagonal": grid_indices[:, :, ::-1]}
    for direction, indices in indices_by_direction.items():
        for offset in range(1 - mask.shape[0], mask.shape[1]):
            rows, columns = indices.diagonal(offset, 1, 2)
            if _find_lines_with_run(mask[rows, columns][None], axis=0)[0]:
                yield Line(survey_index, f"{direction}_{offset}", rows.copy(), columns.copy())


def _find_lines_with_run(mask: BoolArray, axis: int) -> BoolArray:
    """Flag each inline (``axis`` 0) or crossline that has enough consecutive masked traces."""
    trace_axis = 1 - axis
    run_centres = ndimage.minimum_filter1d(mask, _MIN_RUN_LENGTH, trace_axis, mode="constant")
    return run_centres.any(axis=trace_axis)
