"""Reading labels from volumes, sections, horizon files and arrays onto the grid of a survey."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lithoflow.array_types import Float32Array, Int16Array, Int64Array
from lithoflow.errors import InputError, prefix_errors, translate_decode_errors
from lithoflow.io.paths import expand_globs, list_files
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.seismic.data.horizon_files import HORIZON_SUFFIXES
from lithoflow.seismic.data.labels import MAX_CLASS_VALUE, Labels, LabelSource, split_into_chunks
from lithoflow.seismic.data.reader import (
    SURVEY_SUFFIXES,
    LineId,
    SurveyReadOptions,
    open_survey,
    parse_line_name,
)
from lithoflow.seismic.data.segy import SEGY_SUFFIXES, open_segy
from lithoflow.seismic.data.survey import Survey, find_live_traces, find_nearest_indices
from lithoflow.seismic.processing.horizons import (
    HorizonGridder,
    label_between_horizons,
    stack_by_depth,
)

# If a larger fraction of the labelled traces has one value throughout, it may be a background.
_MAX_CONSTANT_TRACE_FRACTION = 0.1
_PALETTE_IMAGE_SUFFIXES = (".png", ".bmp")
_ARRAY_SUBJECT = "The labels"  # replaces the file name in errors about an in-memory array


class LabelReadOptions(SurveyReadOptions):
    """The settings for reading a survey and its label files."""

    unlabelled: float | None = None
    """A label value that means "no label", in addition to NaN and negative values."""


def list_label_files(patterns: Sequence[str]) -> list[Path]:
    """Expand file paths, glob patterns and directories to a list of label files."""
    suffixes = (*SURVEY_SUFFIXES, *HORIZON_SUFFIXES, "")
    label_paths = []
    for path in expand_globs(patterns):
        if path.is_dir():
            label_paths.extend(list_files(path, suffixes, "labels"))
        else:
            label_paths.append(path)
    return label_paths


def is_horizon_file(path: Path) -> bool:
    """Return whether a label file has horizon picks, as every file in no survey format does."""
    return path.suffix.lower() not in SURVEY_SUFFIXES


def open_labels(survey: Survey, paths: Sequence[Path], options: LabelReadOptions) -> Labels:
    """Map label files onto a survey.

    Sections override volumes, and both override horizons. Among files of one type, a later file
    overrides an earlier one. Horizon files with the same stem form one horizon.

    Raises:
        InputError: If a file cannot be read, does not match the survey, or has invalid values.
    """
    sources = []
    horizon_paths = [path for path in paths if is_horizon_file(path)]
    if horizon_paths:
        sources.append(_build_horizon_source(horizon_paths, survey))

    label_grids = [_open_label_grid(path, options) for path in paths if not is_horizon_file(path)]
    label_grids.sort(key=lambda label_grid: label_grid.is_section)
    for label_grid in label_grids:
        sources.append(_build_grid_source(label_grid, survey, options.unlabelled))
    return Labels.from_sources(survey, sources)


def wrap_label_array(survey: Survey, array: ArrayLike, unlabelled: float | None) -> Labels:
    """Use an in-memory array with the shape of the survey as its labels.

    Raises:
        InputError: If the array does not match the survey, or has invalid values.
    """
    with prefix_errors(_ARRAY_SUBJECT):
        label_grid = replace(Survey.from_array(array), path=Path(_ARRAY_SUBJECT))
    return Labels.from_sources(survey, [_build_grid_source(label_grid, survey, unlabelled)])


def _build_horizon_source(paths: Sequence[Path], survey: Survey) -> LabelSource:
    """Combine horizon files into one source, with a class between each pair of horizons."""
    gridder = HorizonGridder(survey)
    depths_by_name: dict[str, Float32Array] = {}
    for path in paths:
        depths = gridder.read_horizon(path)
        name = path.stem.casefold()
        earlier_depths = depths_by_name.get(name, depths)
        depths_by_name[name] = np.where(np.isnan(depths), earlier_depths, depths)

    horizon_depths = stack_by_depth(list(depths_by_name.values()))
    flat_indices = np.flatnonzero(np.isfinite(horizon_depths).any(axis=-1))
    read_labels = partial(_read_horizon_labels, horizon_depths, survey.sample_count)
    return LabelSource(flat_indices, read_labels)


def _read_horizon_labels(
    horizon_depths: Float32Array, sample_count: int, rows: Int64Array, columns: Int64Array
) -> Int16Array:
    return label_between_horizons(horizon_depths[rows, columns], sample_count)


def _open_label_grid(path: Path, options: LabelReadOptions) -> Survey:
    """Open a label volume or section as a survey whose samples are class values."""
    suffix = path.suffix.lower()
    if suffix in SEGY_SUFFIXES and path.is_file():
        with prefix_errors(path), translate_decode_errors():
            return open_segy(path, options.header_bytes, sparse=True)

    label_grid = open_survey(path, **options.survey_settings)
    if suffix in _PALETTE_IMAGE_SUFFIXES:
        with Image.open(path) as image:
            if image.mode == "P":  # the classes are the palette indices, not the colours
                palette_indices = np.asarray(image).T.reshape(label_grid.shape)
                load_traces = Survey.from_array(palette_indices).load_traces
                return replace(label_grid, load_traces=load_traces)
    return label_grid


@dataclass(frozen=True)
class _LabelGridReader:
    """Reads a label volume or section at rows and columns of the survey.

    Attributes:
        label_grid: The label file.
        grid_indices: The flat indices in ``label_grid`` of its traces that are inside the survey.
        survey_indices: The sorted flat indices in the survey of the same traces.
        survey_column_count: The number of crosslines in the survey.
        sample_indices: As returned by ``_match_samples``.
        unlabelled: An additional value that means "no label".
    """

    label_grid: Survey
    grid_indices: Int64Array
    survey_indices: Int64Array
    survey_column_count: int
    sample_indices: Int64Array | None
    unlabelled: float | None

    def read_labels(self, rows: Int64Array, columns: Int64Array) -> Int16Array:
        """Return labels with shape (trace, sample) for traces that the file contains."""
        with prefix_errors(self.label_grid.path), translate_decode_errors():
            requested = rows * self.survey_column_count + columns
            grid_indices = self.grid_indices[np.searchsorted(self.survey_indices, requested)]
            grid_rows, grid_columns = np.divmod(grid_indices, self.label_grid.shape[1])
            raw_values = self.label_grid.load_traces(grid_rows, grid_columns)

            unlabelled = np.nan if self.unlabelled is None else self.unlabelled
            is_labelled = (raw_values >= 0) & (raw_values != unlabelled)
            with np.errstate(invalid="ignore"):
                values = raw_values.astype(np.int16)
            is_invalid = is_labelled & (values != raw_values)
            if is_invalid.any():
                raise InputError(
                    f"contains the value {raw_values[is_invalid][0]:g}; expected integer classes "
                    f"from 0 to {MAX_CLASS_VALUE}. If it means no label, pass it as unlabelled=."
                )

        values[~is_labelled] = UNLABELLED
        if self.sample_indices is None:
            return values
        return np.where(self.sample_indices >= 0, values[:, self.sample_indices], UNLABELLED)


def _build_grid_source(label_grid: Survey, survey: Survey, unlabelled: float | None) -> LabelSource:
    """Match the traces and samples of a label volume or section to those of the survey."""
    if label_grid.trace_indices is None:
        grid_indices = np.arange(prod(label_grid.grid_shape))
    else:
        grid_indices = np.flatnonzero(label_grid.trace_indices >= 0)

    with prefix_errors(label_grid.path):
        survey_indices = _match_traces(label_grid, grid_indices, survey)
        if survey_indices.max(initial=-1) < 0:
            raise InputError(
                f"is outside {survey.path.name}, which has inlines {survey.inlines[0]}-"
                f"{survey.inlines[-1]} and crosslines {survey.crosslines[0]}-"
                f"{survey.crosslines[-1]}. Check its line numbers."
            )
        sample_indices = _match_samples(label_grid, survey)

    outside_count = np.count_nonzero(survey_indices < 0)
    order = np.argsort(survey_indices, kind="stable")[outside_count:]
    reader = _LabelGridReader(
        label_grid=label_grid,
        grid_indices=grid_indices[order],
        survey_indices=survey_indices[order],
        survey_column_count=survey.shape[1],
        sample_indices=sample_indices,
        unlabelled=unlabelled,
    )
    source = LabelSource(reader.survey_indices, reader.read_labels)
    if unlabelled is None:
        _check_no_background_class(label_grid.path, source, survey)
    return source


def _match_traces(label_grid: Survey, grid_indices: Int64Array, survey: Survey) -> Int64Array:
    """Return the flat index in the survey of each trace at ``grid_indices``, or -1 if outside.

    Two SEG-Y files are matched by line numbers, files of equal shape by position, and a section
    by the line number in its file name.
    """
    if label_grid.trace_indices is not None and survey.trace_indices is not None:
        line_numbers = label_grid.get_line_numbers(grid_indices)
        survey_indices = survey.find_nearest_traces(line_numbers)
        nearest_numbers = survey.get_line_numbers(np.maximum(survey_indices, 0))
        return np.where((nearest_numbers == line_numbers).all(axis=1), survey_indices, -1)

    is_transposed_section = survey.is_section and label_grid.grid_shape == survey.grid_shape[::-1]
    if label_grid.grid_shape == survey.grid_shape or is_transposed_section:
        return grid_indices

    if label_grid.is_section:
        line_id = parse_line_name(label_grid.path.stem)
        if line_id and prod(label_grid.grid_shape) == survey.shape[1 - line_id.axis]:
            return _match_line_traces(line_id, grid_indices, survey)
        if not line_id and not survey.is_section:
            raise InputError(
                "has no line number in its name. Name it like inline_241 or xline_380."
            )

    raise InputError(
        f"has shape {_format_shape(label_grid)} (inlines, crosslines, samples), which does not "
        f"match {_format_shape(survey)} of {survey.path.name}. Provide labels for whole lines, "
        "with time increasing downwards and -1 for unlabelled samples."
    )


def _match_line_traces(line_id: LineId, positions: Int64Array, survey: Survey) -> Int64Array:
    """Return the flat indices of the traces at ``positions`` along a line, or -1 if outside."""
    line_indices = np.flatnonzero(survey.line_numbers[line_id.axis] == line_id.number)
    if len(line_indices) == 0:
        return np.full(len(positions), -1)

    column_count = survey.shape[1]
    if line_id.axis == 0:
        return line_indices[0] * column_count + positions
    return positions * column_count + line_indices[0]


def _match_samples(label_grid: Survey, survey: Survey) -> Int64Array | None:
    """Return the label sample index for each survey sample, or -1; None if the axes are equal."""
    if label_grid.times_ms is None or survey.times_ms is None:
        if label_grid.sample_count != survey.sample_count:
            raise InputError(
                f"has {label_grid.sample_count} samples per trace; expected "
                f"{survey.sample_count}, as in {survey.path.name}. Export the labels on its "
                "time axis."
            )
        return None

    sample_indices = find_nearest_indices(label_grid.times_ms, survey.times_ms)
    if sample_indices.max() < 0:
        raise InputError(
            f"its time range does not overlap that of {survey.path.name}. Export the labels on "
            "the survey's time axis."
        )
    return None if np.array_equal(label_grid.times_ms, survey.times_ms) else sample_indices


def _check_no_background_class(path: Path, source: LabelSource, survey: Survey) -> None:
    """Reject a value that fills many live traces, because it is probably not a class.

    Workstations fill uninterpreted regions with 0 or 255, which would be read as a class.
    """
    constant_trace_counts = np.zeros(MAX_CLASS_VALUE + 1, int)
    labelled_trace_count = 0
    for rows, columns in split_into_chunks(source.flat_indices, survey):
        values = source.read_labels(rows, columns)
        minima = values.min(axis=1)
        maxima = values.max(axis=1)
        is_constant = (minima == maxima) & (minima >= 0)
        if is_constant.any():
            is_live = find_live_traces(survey.read(rows[is_constant], columns[is_constant]))
            constant_values = minima[is_constant][is_live]
            constant_trace_counts += np.bincount(constant_values, minlength=MAX_CLASS_VALUE + 1)
        labelled_trace_count += int(np.sum(maxima >= 0))

    value = constant_trace_counts.argmax()
    trace_count = constant_trace_counts[value]
    if trace_count > _MAX_CONSTANT_TRACE_FRACTION * labelled_trace_count:
        raise InputError(
            f"{path}: {trace_count / labelled_trace_count:.0%} of its traces contain only the "
            f"value {value}. If it means no label, pass unlabelled={value}. If it is a class, "
            "pass unlabelled=-1."
        )


def _format_shape(survey: Survey) -> str:
    return "x".join(map(str, survey.shape))
