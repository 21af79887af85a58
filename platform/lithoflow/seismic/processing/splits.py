"""Division of labelled traces into training, validation and test sets, with buffer zones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.labels import Labels
from lithoflow.seismic.data.reader import parse_line_name
from lithoflow.seismic.data.survey import Survey
from lithoflow.seismic.processing.lines import (
    Line,
    find_covering_lines,
    make_grid_line,
    subsample_evenly,
)
from lithoflow.settings import suggest_name

BUFFER_TRACES = 5
"""The number of unused traces between a held-out trace and the nearest training trace."""

_VALIDATION_FRACTION = 0.1
_MIN_TRAIN_FRACTION = 0.6
_MAX_SUGGESTED_LINES = 20


class TraceSplit(NamedTuple):
    """The labelled traces of each split, as one (inline, crossline) mask for each survey."""

    train: list[BoolArray]
    validation: list[BoolArray]
    test: list[BoolArray]

    @property
    def train_and_validation(self) -> list[BoolArray]:
        return [
            train | validation
            for train, validation in zip(self.train, self.validation, strict=True)
        ]


def split_traces(
    surveys: Sequence[LabelledSurvey], test_line_names: Sequence[str], seed: int
) -> TraceSplit:
    """Hold out whole lines for testing, and a tenth of the remaining traces for validation.

    The validation set is a random segment of each line. If the labels are so dense that the
    buffer zones of these segments leave too few training traces, it is one end of the survey.

    Args:
        surveys: The surveys and their labels.
        test_line_names: Names such as ``inline_130``, or the names of section files.
        seed: The seed for the positions of the validation segments.

    Raises:
        InputError: If a test line is unknown or unlabelled, or no training trace remains.
    """
    usable_masks = [_select_usable_traces(survey, labels) for survey, labels in surveys]
    test_masks = _select_test_traces(surveys, usable_masks, test_line_names)
    remaining_masks = _exclude_buffer_zones(usable_masks, test_masks)
    remaining_count = _count_traces(remaining_masks)

    validation_masks = _sample_line_segments(surveys, remaining_masks, seed)
    train_masks = _exclude_buffer_zones(remaining_masks, validation_masks)
    is_train_too_small = _count_traces(train_masks) < _MIN_TRAIN_FRACTION * remaining_count
    if _count_traces(validation_masks) == 0 or is_train_too_small:
        validation_masks = [_select_survey_end(mask) for mask in remaining_masks]
        train_masks = _exclude_buffer_zones(remaining_masks, validation_masks)

    if _count_traces(train_masks) == 0:
        raise InputError(
            f"{remaining_count} labelled traces remain for training, which is too few for a "
            "validation split. Label a few whole lines, and pass them as labels=."
        )
    return TraceSplit(train_masks, validation_masks, test_masks)


def exclude_buffer_zone(mask: BoolArray, holdout_mask: BoolArray) -> BoolArray:
    """Return the traces in ``mask`` that are over ``BUFFER_TRACES`` from every held-out trace."""
    return mask & ~ndimage.maximum_filter(holdout_mask, 2 * BUFFER_TRACES + 1)


def _exclude_buffer_zones(
    masks: Sequence[BoolArray], holdout_masks: Sequence[BoolArray]
) -> list[BoolArray]:
    return list(map(exclude_buffer_zone, masks, holdout_masks, strict=True))


def _select_usable_traces(survey: Survey, labels: Labels) -> BoolArray:
    """Return all labelled traces, or only the fully labelled ones if the others would dominate.

    A horizon that was auto-tracked through a volume partly labels most of its traces. These would
    outweigh the few lines on which all horizons were picked.
    """
    labelled_count = labels.labelled_mask.sum()
    fully_labelled_count = labels.fully_labelled_mask.sum()
    is_densely_labelled = not survey.is_section and labelled_count > labels.labelled_mask.size / 3
    has_few_full_lines = min(survey.grid_shape) <= fully_labelled_count < labelled_count / 5
    if is_densely_labelled and has_few_full_lines:
        return labels.fully_labelled_mask
    return labels.labelled_mask


def _select_test_traces(
    surveys: Sequence[LabelledSurvey], usable_masks: Sequence[BoolArray], names: Sequence[str]
) -> list[BoolArray]:
    test_masks = [np.zeros_like(mask) for mask in usable_masks]
    for name in names:
        line = _find_line(surveys, name)
        is_labelled = line.extract_mask(usable_masks)
        if not is_labelled.any():
            raise InputError(f"test={line.name} has no labels. Choose a labelled line.")
        test_masks[line.survey_index][line.rows, line.columns] = is_labelled
    return test_masks


def _find_line(surveys: Sequence[LabelledSurvey], name: str) -> Line:
    """Find a section by its file name or line number, or a line of a volume by its number."""
    line_id = parse_line_name(name)
    for survey_index, (survey, _) in enumerate(surveys):
        if survey.is_section:
            has_same_line = line_id is not None and line_id == parse_line_name(survey.path.stem)
            if name in (survey.path.stem, survey.path.name) or has_same_line:
                axis = int(survey.shape[0] > 1)
                return make_grid_line(survey_index, survey, axis, line_index=0)
        elif line_id is not None and line_id.number in survey.line_numbers[line_id.axis]:
            line_index = survey.line_numbers[line_id.axis].tolist().index(line_id.number)
            return make_grid_line(survey_index, survey, line_id.axis, line_index)

    labelled_lines = find_covering_lines(surveys, [labels.labelled_mask for _, labels in surveys])
    line_names = [line.name for line in subsample_evenly(labelled_lines, _MAX_SUGGESTED_LINES)]
    raise InputError(f"test={name} matches no line. {suggest_name(name, line_names)}")


def _sample_line_segments(
    surveys: Sequence[LabelledSurvey], masks: Sequence[BoolArray], seed: int
) -> list[BoolArray]:
    """Select a random run of the masked traces of each line, for validation."""
    rng = np.random.default_rng(seed)
    segment_masks = [np.zeros_like(mask) for mask in masks]
    for line in find_covering_lines(surveys, masks):
        positions = np.flatnonzero(line.extract_mask(masks))
        length = round(_VALIDATION_FRACTION * len(positions))
        start = rng.integers(len(positions) - length + 1)
        segment = positions[start : start + length]
        segment_masks[line.survey_index][line.rows[segment], line.columns[segment]] = True
    return segment_masks


def _select_survey_end(mask: BoolArray) -> BoolArray:
    """Select the last inlines or, if more crosslines than inlines are masked, the last of those."""
    if not mask.any():
        return mask
    axis = int(mask.any(axis=0).sum() > mask.any(axis=1).sum())
    first_index = np.quantile(np.nonzero(mask)[axis], 1 - _VALIDATION_FRACTION)
    return mask & (np.indices(mask.shape, sparse=True)[axis] >= first_index)


def _count_traces(masks: Sequence[BoolArray]) -> int:
    return sum(map(np.count_nonzero, masks))
