"""The training and validation sections, extracted from the labelled lines of surveys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.ml.decoding import UNLABELLED, build_class_index
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey, collect_classes
from lithoflow.seismic.data.survey import Block, Survey
from lithoflow.seismic.models.model import CalibrationBlock
from lithoflow.seismic.models.sliding_window import LabelledSection
from lithoflow.seismic.processing.lines import Line, subsample_evenly
from lithoflow.seismic.processing.splits import TraceSplit

# These limit the cost of the validation after each epoch.
_MAX_VALIDATION_LINES = 16
_MAX_VALIDATION_TRACES = 128  # per line


def read_line_row(
    line: Line, surveys: Sequence[LabelledSurvey], thread_count: int = 1
) -> dict[str, Any]:
    """Read a line as a row of the stored data set, whose keys are part of ``data_digest``.

    ``amplitudes`` (float32) and ``labels`` (int16) are the bytes of (trace, sample) arrays.
    ``thread_count`` is passed by the executor, and is unused.
    """
    survey, labels = surveys[line.survey_index]
    return {
        "line": line.name,
        "samples": survey.sample_count,
        "amplitudes": survey.read(line.rows, line.columns).tobytes(),
        "labels": labels.read_traces(line.rows, line.columns).tobytes(),
    }


@dataclass(frozen=True)
class FaciesDataset:
    """Sections whose labels are zero-based indices into ``classes``.

    Attributes:
        classes: The class value of each class index.
        train: Whole lines, with the labels of the training traces only.
        validation: Whole lines, with the labels of some validation traces only.
        calibration_blocks: The position in its survey of each validation section's labels.
    """

    classes: list[int]
    train: list[LabelledSection]
    validation: list[LabelledSection]
    calibration_blocks: list[CalibrationBlock]

    @classmethod
    def from_rows(
        cls,
        surveys: Sequence[LabelledSurvey],
        lines: Sequence[Line],
        rows: Iterable[dict[str, Any]],
        split: TraceSplit,
        parent_classes: Sequence[int] = (),
    ) -> Self:
        """Decode the stored rows, and divide their labels between training and validation.

        Args:
            surveys: The surveys and their labels.
            lines: The lines that were read.
            rows: The result of ``read_line_row`` for each line.
            split: The traces of each split.
            parent_classes: The classes of a model that is fine-tuned. New classes follow them.

        Raises:
            InputError: If there are no validation traces, or fewer than two training classes.
        """
        classes = [*parent_classes, *sorted(collect_classes(surveys) - set(parent_classes))]
        index_by_class = build_class_index(classes)

        train = []
        validation_candidates = []
        for line, row in zip(lines, rows, strict=True):
            amplitudes = np.frombuffer(row["amplitudes"], np.float32).reshape(-1, row["samples"])
            class_values = np.frombuffer(row["labels"], np.int16).reshape(amplitudes.shape)
            section = LabelledSection(amplitudes, index_by_class[class_values])

            train_section = _mask_labels(section, line.extract_mask(split.train))
            if len(train_section.labelled_traces) > 0:
                train.append(train_section)
            validation_section = _mask_labels(section, line.extract_mask(split.validation))
            if len(validation_section.labelled_traces) > 0 and line.is_axis_aligned:
                validation_candidates.append((line, validation_section))

        train_class_count = _count_classes(train)
        if not validation_candidates or train_class_count < 2:
            raise InputError(
                f"The labels give {train_class_count} training classes and "
                f"{len(validation_candidates)} validation lines; expected at least 2 and 1. Label "
                "more live traces. Horizons label only traces at which adjacent ones have picks."
            )

        validation = []
        calibration_blocks = []
        for line, section in _select_validation_lines(validation_candidates):
            cropped_section = _limit_labelled_traces(section)
            survey = surveys[line.survey_index].survey
            validation.append(cropped_section)
            calibration_blocks.append(_locate_labels(survey, line, cropped_section))
        return cls(classes, train, validation, calibration_blocks)


def _mask_labels(section: LabelledSection, trace_mask: BoolArray) -> LabelledSection:
    labels = np.where(trace_mask[:, None], section.labels, UNLABELLED)
    return LabelledSection(section.amplitudes, labels)


def _count_classes(sections: Sequence[LabelledSection]) -> int:
    class_indices: set[int] = set()
    for section in sections:
        class_indices.update(np.unique(section.labels).tolist())
    return len(class_indices - {UNLABELLED})


def _select_validation_lines(
    candidates: Sequence[tuple[Line, LabelledSection]],
) -> list[tuple[Line, LabelledSection]]:
    """Subsample the lines, omitting those that only cross the validation traces of others."""
    trace_counts = [len(section.labelled_traces) for _, section in candidates]
    min_trace_count = max(trace_counts) / 4
    long_candidates = [
        candidate
        for candidate, trace_count in zip(candidates, trace_counts, strict=True)
        if trace_count > min_trace_count
    ]
    return subsample_evenly(long_candidates, _MAX_VALIDATION_LINES)


def _limit_labelled_traces(section: LabelledSection) -> LabelledSection:
    """Keep only the labels around the median labelled trace."""
    labelled_traces = section.labelled_traces
    centre = labelled_traces[len(labelled_traces) // 2]
    distances = np.abs(np.arange(len(section.labels)) - centre)
    return _mask_labels(section, distances <= _MAX_VALIDATION_TRACES // 2)


def _locate_labels(survey: Survey, line: Line, section: LabelledSection) -> CalibrationBlock:
    """Return the block from the first to the last labelled trace of an inline or a crossline."""
    first, last = section.labelled_traces[[0, -1]]
    block = Block(
        rows=range(line.rows[first], line.rows[last] + 1),
        columns=range(line.columns[first], line.columns[last] + 1),
    )
    labels = section.labels[first : last + 1].reshape(*block.shape, -1)
    return CalibrationBlock(survey, block, labels)
