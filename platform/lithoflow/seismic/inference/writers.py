"""Block-wise writers of classes and entropy, as SEG-Y or npy, and of the class boundaries."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.lib.format import write_array_header_1_0
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array, Int8Array, Int16Array, Int64Array
from lithoflow.errors import InputError
from lithoflow.ml.decoding import UNLABELLED, build_class_index
from lithoflow.seismic.data.horizon_files import HorizonFormat, PickColumns, write_picks
from lithoflow.seismic.data.segy import (
    SEGY_SUFFIXES,
    TraceLayout,
    read_coordinates,
    write_constant_segy,
)
from lithoflow.seismic.data.survey import Block, Survey
from lithoflow.seismic.models.model import Facies

_VOLUME_SUFFIXES = (*SEGY_SUFFIXES, ".npy")
_TRACES_PER_CHUNK = 2**14
_BOUNDARY_TYPES = ("top", "base")


class OutputPaths(NamedTuple):
    """The outputs of one survey, relative to the parent directory of the requested output."""

    classes: Path
    entropy: Path
    horizons: Path


def plan_output_paths(
    output: Path, surveys: Sequence[Survey], is_section_directory: bool
) -> list[OutputPaths]:
    """Choose the output paths of each survey.

    Args:
        output: A directory for all outputs, or a SEG-Y or npy path for the classes, in which
            case the other outputs are its siblings.
        surveys: The input surveys.
        is_section_directory: Whether the input is a directory of sections.

    Raises:
        InputError: If the suffix of ``output`` does not suit the input, or two sections have the
            same stem.
    """
    if output.suffix.lower() in _VOLUME_SUFFIXES:
        _check_output_file(output, surveys[0], is_section_directory)
        entropy_path = Path(f"{output.stem}_entropy{output.suffix}")
        return [OutputPaths(Path(output.name), entropy_path, Path(f"{output.stem}_horizons"))]

    directory = Path(output.name)
    paths_by_stem: dict[str, OutputPaths] = {}
    for survey in surveys:
        stem = survey.path.stem
        if stem in paths_by_stem:
            raise InputError(f"{survey.path}: another section is also named {stem}. Rename one.")
        suffix = ".npy" if survey.trace_indices is None else survey.path.suffix
        subpath = f"/{stem}" if is_section_directory else ""
        paths_by_stem[stem] = OutputPaths(
            classes=directory / f"classes{subpath}{suffix}",
            entropy=directory / f"entropy{subpath}{suffix}",
            horizons=directory / f"horizons{subpath}",
        )
    return list(paths_by_stem.values())


def _check_output_file(output: Path, survey: Survey, is_section_directory: bool) -> None:
    if is_section_directory:
        raise InputError(
            f"{output}: the output for a directory of sections is a directory. Remove the suffix "
            f"{output.suffix}."
        )
    if output.suffix.lower() != ".npy" and survey.trace_indices is None:
        raise InputError(
            f"{output}: SEG-Y output copies its headers from a SEG-Y input. Use the suffix .npy."
        )


class SurveyWriter:
    """Writes the outputs of one survey. Traces that no block covers stay unclassified."""

    def __init__(
        self, survey: Survey, directory: Path, paths: OutputPaths, classes: Sequence[int]
    ) -> None:
        """Create the class and entropy files, filled with -1 and 0.

        Args:
            survey: The input survey, which provides the shape and any SEG-Y headers.
            directory: The directory that ``paths`` are relative to.
            paths: The outputs.
            classes: Every class value that may occur.
        """
        self._survey = survey
        self._classes = classes
        self._horizon_directory = directory / paths.horizons
        self._class_writer = _VolumeWriter(survey, directory / paths.classes, np.int16(UNLABELLED))
        self._entropy_writer = _VolumeWriter(survey, directory / paths.entropy, np.float32(0))
        self._horizons: dict[str, NDArray[np.uint16]] = {}

    def write_block(self, block: Block, facies: Facies) -> None:
        """Write the classes and entropy of a block, and collect its class boundaries."""
        self._class_writer.write_block(block, facies.classes)
        self._entropy_writer.write_block(block, facies.entropy)

        index_by_class = build_class_index(self._classes)
        boundaries = _find_boundaries(facies.classes, index_by_class, len(self._classes))
        for type_index, class_index in np.argwhere(boundaries.any(axis=(2, 3))):
            name = f"{_BOUNDARY_TYPES[type_index]}_{self._classes[class_index]}"
            if name not in self._horizons:
                self._horizons[name] = np.zeros(self._survey.grid_shape, np.uint16)
            self._horizons[name][block.slices] = boundaries[type_index, class_index]

    def write_horizons(self, horizon_format: HorizonFormat) -> None:
        """Write one file for each class boundary. Call it after the last block."""
        self._horizon_directory.mkdir(parents=True)
        coordinates = None if horizon_format == "lines" else read_coordinates(self._survey)
        time_header = "sample" if self._survey.times_ms is None else "time_ms"
        for name, sample_indices in self._horizons.items():
            chunks = self._iterate_picks(sample_indices, coordinates)
            write_picks(
                self._horizon_directory / f"{name}.txt", horizon_format, chunks, time_header
            )

    def _iterate_picks(
        self, sample_indices: NDArray[np.uint16], coordinates: Float64Array | None
    ) -> Iterator[PickColumns]:
        """Yield the picks of a gridded horizon in chunks. A sample index of 0 means no pick."""
        picked_traces = np.flatnonzero(sample_indices)
        for start in range(0, len(picked_traces), _TRACES_PER_CHUNK):
            flat_indices = picked_traces[start : start + _TRACES_PER_CHUNK]
            inlines, crosslines = self._survey.get_line_numbers(flat_indices).T
            times = self._survey.times[sample_indices.ravel()[flat_indices]]
            picks = {"inline": inlines, "crossline": crosslines, "time": times}
            if coordinates is not None:
                picks["x"], picks["y"] = coordinates.reshape(-1, 2)[flat_indices].T
            yield picks


class _VolumeWriter:
    """A preallocated SEG-Y or npy file whose blocks are written in any order."""

    def __init__(self, survey: Survey, path: Path, fill_value: np.generic) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._survey = survey
        self._is_npy = path.suffix.lower() == ".npy"
        if self._is_npy:
            self._layout = _write_constant_npy(survey, path, fill_value)
        else:
            self._layout = write_constant_segy(survey.path, path, fill_value)

    def write_block(self, block: Block, values: NDArray[Any]) -> None:
        """Write values with shape (row, column, sample), skipping traces that SEG-Y lacks."""
        for file_indices, line_values in zip(self._get_file_indices(block), values, strict=True):
            # Mapping the file anew for each line keeps the written pages out of resident memory.
            records = np.memmap(self._path, self._layout.record_dtype, "r+", self._layout.offset)
            is_in_file = file_indices >= 0
            records["samples"][file_indices[is_in_file]] = line_values[is_in_file]

    def _get_file_indices(self, block: Block) -> Int64Array:
        if self._survey.trace_indices is not None and not self._is_npy:
            return self._survey.trace_indices[block.slices]
        rows, columns = np.ix_(*block)
        return rows * self._survey.shape[1] + columns


def _write_constant_npy(survey: Survey, path: Path, fill_value: np.generic) -> TraceLayout:
    """Write an npy file with the shape of the survey's input, and constant samples.

    A (sample, trace) section is stored in Fortran order, so that its traces are contiguous too.
    """
    trace_count = prod(survey.grid_shape)
    header = {
        "descr": fill_value.dtype.str,
        "fortran_order": survey.is_2d_array,
        "shape": (survey.sample_count, trace_count) if survey.is_2d_array else survey.shape,
    }
    with path.open("wb") as file:
        write_array_header_1_0(file, header)
        offset = file.tell()
        for start in range(0, trace_count, _TRACES_PER_CHUNK):
            chunk_size = min(_TRACES_PER_CHUNK, trace_count - start) * survey.sample_count
            file.write(np.full(chunk_size, fill_value).data)
    return TraceLayout(offset, np.dtype([("samples", fill_value.dtype, (survey.sample_count,))]))


@njit(cache=True, nogil=True)
def _find_boundaries(
    classes: Int16Array, index_by_class: Int8Array, class_count: int
) -> NDArray[np.uint16]:
    """Find the top of each class and, where an earlier class resumes below it, its base.

    Args:
        classes: Class values, with shape (row, column, sample).
        index_by_class: The lookup table from class values to class indices.
        class_count: The number of classes.

    Returns:
        The first sample below each boundary, or 0 if there is none, with shape
        (2, class, row, column). The first axis is top and base.
    """
    boundaries = np.zeros((2, class_count, classes.shape[0], classes.shape[1]), np.uint16)
    has_occurred = np.empty(class_count, np.bool_)
    for row, column in np.ndindex(classes.shape[:2]):
        has_occurred[:] = False
        previous = UNLABELLED
        for sample, value in enumerate(classes[row, column]):
            if value != previous and value != UNLABELLED:
                if previous != UNLABELLED and has_occurred[index_by_class[value]]:
                    boundaries[1, index_by_class[previous], row, column] = sample
                elif previous != UNLABELLED:
                    boundaries[0, index_by_class[value], row, column] = sample
                has_occurred[index_by_class[value]] = True
            previous = value
    return boundaries
