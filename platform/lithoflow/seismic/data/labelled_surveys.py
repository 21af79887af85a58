"""Surveys paired with their labels: one file, a directory of sections, or the F3 benchmark."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from lithoflow.errors import InputError
from lithoflow.seismic.data.label_reader import LabelReadOptions, is_horizon_file, open_labels
from lithoflow.seismic.data.labels import Labels
from lithoflow.seismic.data.reader import open_sections, open_survey, parse_line_name
from lithoflow.seismic.data.survey import Survey

_BENCHMARK_STEMS = {"train": "train/train", "test1": "test_once/test1", "test2": "test_once/test2"}


class LabelledSurvey(NamedTuple):
    """A survey and its labels, which may be empty."""

    survey: Survey
    labels: Labels


class _NameMatch(IntEnum):
    """How well the name of a label file matches the name of a section. Higher is better."""

    NONE = 0
    PREFIX = 1
    SAME_LINE = 2
    SAME_STEM = 3


def open_labelled_surveys(
    data_path: Path, label_paths: Sequence[Path], options: LabelReadOptions
) -> list[LabelledSurvey]:
    """Open a survey, or each section in a directory, with the label files that belong to it.

    Raises:
        InputError: If a file cannot be read, or a label file matches no section or several.
    """
    if data_path.is_dir():
        surveys = list(open_sections(data_path, **options.survey_settings).values())
        paths_by_survey: list[list[Path]] = [[] for _ in surveys]
        for path in label_paths:
            paths_by_survey[_find_section_index(path, surveys)].append(path)
    else:
        surveys = [open_survey(data_path, **options.survey_settings)]
        if surveys[0].is_section:
            label_paths = _select_section_labels(label_paths, surveys[0])
        paths_by_survey = [list(label_paths)]

    for survey in surveys:
        if survey.sample_count < 2:
            raise InputError(
                f"{survey.path}: has 1 sample per trace; expected at least 2. Provide whole traces."
            )
    return [
        LabelledSurvey(survey, open_labels(survey, paths, options))
        for survey, paths in zip(surveys, paths_by_survey, strict=True)
    ]


def is_f3_benchmark(directory: Path) -> bool:
    """Return whether a directory has the layout of the F3 benchmark of Alaudah et al."""
    return (directory / f"{_BENCHMARK_STEMS['train']}_seismic.npy").is_file()


def open_f3_benchmark(directory: Path, options: LabelReadOptions) -> dict[str, LabelledSurvey]:
    """Open the volumes of the F3 benchmark, keyed by "train", "test1" and "test2"."""
    options = options.model_copy(update={"unlabelled": -1})
    volumes = {}
    for split_name, stem in _BENCHMARK_STEMS.items():
        survey_path = directory / f"{stem}_seismic.npy"
        label_path = directory / f"{stem}_labels.npy"
        volumes[split_name] = open_labelled_surveys(survey_path, [label_path], options)[0]
    return volumes


def check_common_time_axis(surveys: Sequence[LabelledSurvey]) -> None:
    """Raise an InputError unless all surveys have the time axis of the first."""
    first = surveys[0].survey
    for survey, _ in surveys:
        survey.check_time_axis(first.sample_count, first.time_range_ms, first.path.name)


def collect_classes(surveys: Sequence[LabelledSurvey]) -> set[int]:
    """Return the class values that occur in the labels of any survey."""
    return {value for _, labels in surveys for value in labels.classes}


def _find_section_index(label_path: Path, sections: Sequence[Survey]) -> int:
    """Return the index of the one section whose name best matches that of a label file."""
    matches = [_match_names(label_path, section) for section in sections]
    best_match = max(matches)
    is_unique_match = best_match != _NameMatch.NONE and matches.count(best_match) == 1
    if not is_unique_match or is_horizon_file(label_path):
        raise InputError(
            f"{label_path}: does not match exactly one section in {sections[0].path.parent}. "
            "Provide each section's labels as an array, image or SEG-Y file with the same name."
        )
    return matches.index(best_match)


def _select_section_labels(label_paths: Sequence[Path], section: Survey) -> list[Path]:
    """Select the label files of one section from files that may also label other sections."""
    horizon_paths = [path for path in label_paths if is_horizon_file(path)]
    grid_paths = [path for path in label_paths if not is_horizon_file(path)]
    matching_paths = [path for path in grid_paths if _match_names(path, section) != _NameMatch.NONE]
    if matching_paths or not grid_paths:
        return horizon_paths + matching_paths

    names_other_line = parse_line_name(grid_paths[0].stem) and parse_line_name(section.path.stem)
    if len(grid_paths) > 1 or names_other_line:
        raise InputError(
            f"{section.path}: no label file matches its name. Provide one that does, instead of "
            f"{grid_paths[0].name}."
        )
    return horizon_paths + grid_paths


def _match_names(label_path: Path, section: Survey) -> _NameMatch:
    label_stem = label_path.stem.lower()
    section_stem = section.path.stem.lower()
    if label_stem == section_stem:
        return _NameMatch.SAME_STEM

    line_id = parse_line_name(section_stem)
    if line_id is not None and line_id == parse_line_name(label_stem):
        return _NameMatch.SAME_LINE
    if label_stem.startswith((f"{section_stem}_", f"{section_stem}-", f"{section_stem} ")):
        return _NameMatch.PREFIX
    return _NameMatch.NONE
