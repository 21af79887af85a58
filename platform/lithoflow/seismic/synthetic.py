"""A synthetic survey with known facies: six folded, wedging layers, cut by two dipping faults."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import segyio
from numba import njit
from scipy import ndimage

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int16Array, Int64Array
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.labels import Labels, LabelSource
from lithoflow.seismic.data.segy import TRACE_HEADER_SIZE
from lithoflow.seismic.data.survey import GridIndex, Survey
from lithoflow.seismic.processing.lines import find_covering_lines

_LAYER_COUNT = 6
_OVERSAMPLING = 8  # template points per sample
_NOISE_STD = 0.35  # relative to the standard deviation of the signal
_NOISE_TRACE_COUNT = 4096
_FAULT_POSITIONS = (0.35, 0.6)  # as fractions of the grid's extent along each fault's normal

_FIRST_INLINE = 100
_FIRST_CROSSLINE = 300
_ORIGIN_X_M = 6e5
_ORIGIN_Y_M = 6e6
_BIN_SIZE_M = 25
_SAMPLE_INTERVAL_MS = 4

_IEEE_FLOAT_FORMAT_CODE = 5
_HEADER_FIELDS = {  # name: (one-based byte position, dtype)
    "sample_count": (115, ">u2"),
    "interval_us": (117, ">u2"),
    "x": (181, ">i4"),
    "y": (185, ">i4"),
    "inline": (189, ">i4"),
    "crossline": (193, ">i4"),
}


class _EarthModel(NamedTuple):
    """The parameters from which any trace is computed.

    Attributes:
        horizons: Depths in samples before faulting, with shape (inline, crossline, horizon).
        faults: One row for each fault: the normal of its plane (inline, crossline, sample), the
            offset of the plane, and the throw in samples.
        template: The oversampled trace through all layers, which is stretched between horizons.
        noise_traces: A pool of noise, with shape (noise trace, sample).
        noise_indices: The index in the pool for each trace, with shape (inline, crossline).
    """

    horizons: Float32Array
    faults: Float64Array
    template: Float64Array
    noise_traces: Float32Array
    noise_indices: Int64Array


def generate_faulted_survey(shape: Sequence[int], seed: int) -> LabelledSurvey:
    """Generate a fully labelled survey whose traces are computed on demand.

    Args:
        shape: The numbers of inlines, crosslines and samples.
        seed: The seed for the layers, the faults and the noise.
    """
    inline_count, crossline_count, sample_count = shape
    grid_shape = (inline_count, crossline_count)
    rng = np.random.default_rng(seed)
    earth_model = _EarthModel(
        horizons=_generate_horizons(grid_shape, sample_count, rng),
        faults=_generate_faults(grid_shape, sample_count, rng),
        template=_generate_template(sample_count, rng),
        noise_traces=_generate_noise(sample_count, rng),
        noise_indices=rng.integers(_NOISE_TRACE_COUNT, size=grid_shape),
    )

    survey = Survey(
        path=Path("generated"),
        inlines=_FIRST_INLINE + np.arange(inline_count),
        crosslines=_FIRST_CROSSLINE + np.arange(crossline_count),
        sample_count=sample_count,
        times_ms=_SAMPLE_INTERVAL_MS * np.arange(sample_count, dtype=float),
        format_description="generated",
        load_traces=partial(_compute_amplitudes, earth_model),
    )
    all_traces = np.ones(grid_shape, bool)
    labels = Labels(
        sources=[LabelSource(np.flatnonzero(all_traces), partial(_compute_labels, earth_model))],
        sample_count=sample_count,
        labelled_mask=all_traces,
        fully_labelled_mask=all_traces,
        classes=list(range(_LAYER_COUNT)),
    )
    return LabelledSurvey(survey, labels)


def make_picked_line_mask(shape: Sequence[int]) -> BoolArray:
    """Return a mask of three inlines and three crosslines, at 1/6, 3/6 and 5/6 of the grid."""
    sixths = np.array([1, 3, 5])
    mask = np.zeros(shape[:2], bool)
    mask[sixths * shape[0] // 6] = True
    mask[:, sixths * shape[1] // 6] = True
    return mask


def write_example(output_directory: Path, shape: Sequence[int], seed: int) -> None:
    """Write ``survey.sgy``, and the labels of six lines as npy sections in ``labels/``."""
    labelled_survey = generate_faulted_survey(shape, seed)
    label_directory = output_directory / "labels"
    label_directory.mkdir(parents=True)
    _write_segy(labelled_survey.survey, output_directory / "survey.sgy")
    for line in find_covering_lines([labelled_survey], [make_picked_line_mask(shape)]):
        section_labels = labelled_survey.labels.read_traces(line.rows, line.columns).T
        np.save(label_directory / line.name, section_labels)


def _generate_smooth_surface(grid_shape: tuple[int, int], rng: np.random.Generator) -> Float64Array:
    """Interpolate 4x4 normally distributed control points over the grid."""
    control_points = rng.normal(size=(4, 4))
    coordinates = np.mgrid[0 : 3 : grid_shape[0] * 1j, 0 : 3 : grid_shape[1] * 1j]
    return ndimage.map_coordinates(control_points, coordinates)


def _generate_horizons(
    grid_shape: tuple[int, int], sample_count: int, rng: np.random.Generator
) -> Float32Array:
    """Stack layers of log-normal thickness, and fold them all with one surface."""
    thicknesses = [
        np.exp(0.2 * _generate_smooth_surface(grid_shape, rng)) for _ in range(_LAYER_COUNT - 1)
    ]
    fold = 0.2 * _generate_smooth_surface(grid_shape, rng)[..., None]
    relative_depths = np.stack(thicknesses, axis=-1).cumsum(axis=-1) + fold - 0.1
    return (relative_depths * sample_count / (_LAYER_COUNT + 0.5)).astype(np.float32)


def _generate_faults(
    grid_shape: tuple[int, int], sample_count: int, rng: np.random.Generator
) -> Float64Array:
    """Generate two faults, one roughly along the inlines and one roughly along the crosslines."""
    azimuths = rng.uniform([0.1, 1.1], [0.5, 1.5])
    faults = []
    for azimuth, position in zip(azimuths, _FAULT_POSITIONS, strict=True):
        horizontal_normal = (np.cos(azimuth), np.sin(azimuth))
        offset = position * np.dot(grid_shape, horizontal_normal) - 0.15 * sample_count
        throw = rng.uniform(0.03, 0.06) * sample_count
        faults.append((*horizontal_normal, -0.3, offset, throw))
    return np.array(faults)


def _generate_template(sample_count: int, rng: np.random.Generator) -> Float64Array:
    """Convolve a random reflectivity, which is strong at each horizon, with a Ricker wavelet."""
    points_per_layer = sample_count // _LAYER_COUNT * _OVERSAMPLING
    layer_strengths = rng.permutation(np.linspace(0.05, 0.35, _LAYER_COUNT))
    strengths = np.repeat(layer_strengths, points_per_layer)
    reflectivity = rng.normal(size=len(strengths)) * strengths / _OVERSAMPLING**0.5

    polarities = rng.choice([-1, 1], _LAYER_COUNT - 1)
    magnitudes = rng.uniform(0.5, 1, _LAYER_COUNT - 1)
    reflectivity[points_per_layer::points_per_layer] = polarities * magnitudes

    template = -ndimage.gaussian_filter1d(reflectivity, 1.5 * _OVERSAMPLING, order=2)
    return template / template.std()


def _generate_noise(sample_count: int, rng: np.random.Generator) -> Float32Array:
    white_noise = rng.normal(size=(_NOISE_TRACE_COUNT, sample_count))
    noise = ndimage.gaussian_filter1d(white_noise, 1, order=1)
    return (_NOISE_STD * noise / noise.std()).astype(np.float32)


def _write_segy(survey: Survey, path: Path) -> None:
    """Write the file headers with segyio, and append the traces one inline at a time."""
    spec = segyio.spec()
    spec.format = _IEEE_FLOAT_FORMAT_CODE
    spec.samples = survey.times
    spec.tracecount = 1
    with segyio.create(path, spec) as file:
        file.text[0] = segyio.create_text_header({1: "GENERATED BY LITHOFLOW. NOT A REAL SURVEY."})

    header_offsets = [byte - 1 for byte, _ in _HEADER_FIELDS.values()]
    header_formats = [dtype for _, dtype in _HEADER_FIELDS.values()]
    trace_dtype = np.dtype(
        {
            "names": [*_HEADER_FIELDS, "samples"],
            "formats": [*header_formats, (">f4", (survey.sample_count,))],
            "offsets": [*header_offsets, TRACE_HEADER_SIZE],
        }
    )
    with path.open("ab") as stream:
        for row, inline in enumerate(survey.inlines):
            traces = np.zeros(len(survey.crosslines), trace_dtype)
            traces["sample_count"] = survey.sample_count
            traces["interval_us"] = 1000 * _SAMPLE_INTERVAL_MS
            traces["inline"] = inline
            traces["crossline"] = survey.crosslines
            traces["x"] = _ORIGIN_X_M + _BIN_SIZE_M * survey.crosslines
            traces["y"] = _ORIGIN_Y_M + _BIN_SIZE_M * inline
            traces["samples"] = survey.read(slice(row, row + 1))[0]
            stream.write(traces.tobytes())


def _compute_amplitudes(
    earth_model: _EarthModel, rows: GridIndex, columns: GridIndex
) -> Float32Array:
    return _compute_traces(earth_model, rows, columns)[0]


def _compute_labels(earth_model: _EarthModel, rows: GridIndex, columns: GridIndex) -> Int16Array:
    return _compute_traces(earth_model, rows, columns)[1]


def _compute_traces(
    earth_model: _EarthModel, rows: GridIndex, columns: GridIndex
) -> tuple[Float32Array, Int16Array]:
    """Compute the amplitudes and the labels at a NumPy index into the grid."""
    sparse_indices = np.indices(earth_model.noise_indices.shape, sparse=True)
    row_grid, column_grid = np.broadcast_arrays(*sparse_indices)
    trace_rows = row_grid[rows, columns]
    trace_columns = column_grid[rows, columns]
    amplitudes, labels = _render_traces(*earth_model, trace_rows.flatten(), trace_columns.flatten())
    return amplitudes.reshape(*trace_rows.shape, -1), labels.reshape(*trace_rows.shape, -1)


@njit(cache=True, nogil=True)
def _render_traces(
    horizons: Float32Array,
    faults: Float64Array,
    template: Float64Array,
    noise_traces: Float32Array,
    noise_indices: Int64Array,
    rows: Int64Array,
    columns: Int64Array,
) -> tuple[Float32Array, Int16Array]:
    """Compute (trace, sample) amplitudes and labels from the fields of an earth model."""
    sample_count = noise_traces.shape[1]
    points_per_layer = len(template) // _LAYER_COUNT
    amplitudes = np.empty((len(rows), sample_count), np.float32)
    labels = np.empty((len(rows), sample_count), np.int16)
    for trace in range(len(rows)):
        row = rows[trace]
        column = columns[trace]
        depths = horizons[row, column]
        for sample in range(sample_count):
            unfaulted_depth = float(sample)
            for i in range(len(faults)):
                projection = faults[i, 0] * row + faults[i, 1] * column + faults[i, 2] * sample
                if projection > faults[i, 3]:
                    unfaulted_depth -= faults[i, 4]

            layer = 0
            while layer < _LAYER_COUNT - 1 and unfaulted_depth >= depths[layer]:
                layer += 1

            # The top and bottom layers have one horizon, and are stretched like their neighbours.
            bounded_layer = min(max(layer, 1), _LAYER_COUNT - 2)
            top = depths[bounded_layer - 1]
            relative_age = bounded_layer + (unfaulted_depth - top) / (depths[bounded_layer] - top)
            signal = template[int(relative_age * points_per_layer) % len(template)]
            amplitudes[trace, sample] = signal + noise_traces[noise_indices[row, column], sample]
            labels[trace, sample] = layer
    return amplitudes, labels
