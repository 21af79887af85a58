"""Collection of a prediction on a line or a time slice, while the predicted blocks stream by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array, Int16Array, Int64Array
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.survey import SAMPLES_PER_BLOCK, Survey
from lithoflow.seismic.inference.blockwise import BlockPrediction
from lithoflow.seismic.models.model import Facies
from lithoflow.seismic.processing.lines import Line

_MAX_TIME_SLICE_SIZE = 600  # traces along each axis
_INLINE_AXIS = 0
_CROSSLINE_AXIS = 1


class ImageAxis(NamedTuple):
    """The label of an image axis, and the outer edges of its first and last pixel."""

    label: str
    start: float
    stop: float


class SliceImages(NamedTuple):
    """The images of a slice, each with shape (y, x), and their axes."""

    amplitudes: Float32Array
    labels: Int16Array
    classes: Int16Array
    entropy: Float32Array
    x_axis: ImageAxis
    y_axis: ImageAxis


@dataclass
class SliceCollector:
    """Keeps the part of each predicted block that is on a slice of a survey.

    Attributes:
        title: A name for the slice.
        survey_index: The index of the survey in its list of surveys.
        labelled_survey: That survey and its labels.
        rows: The row of each trace, with shape (x,) for a line and (x, y) for a time slice.
        columns: The column of each trace, with the same shape.
        samples: The samples of each trace that are on the slice.
        x_axis: The horizontal image axis.
        y_axis: The vertical image axis.
    """

    title: str
    survey_index: int
    labelled_survey: LabelledSurvey
    rows: Int64Array
    columns: Int64Array
    samples: slice
    x_axis: ImageAxis
    y_axis: ImageAxis

    def __post_init__(self) -> None:
        sample_count = self.samples.stop - self.samples.start
        self._facies = Facies.create_empty(*self.rows.shape, sample_count)

    @classmethod
    def from_line(cls, surveys: Sequence[LabelledSurvey], line: Line) -> Self:
        """Collect the vertical section along an inline or a crossline."""
        survey = surveys[line.survey_index].survey
        is_inline = line.rows[0] == line.rows[-1]
        return cls(
            title=line.name,
            survey_index=line.survey_index,
            labelled_survey=surveys[line.survey_index],
            rows=line.rows,
            columns=line.columns,
            samples=slice(0, survey.sample_count),
            x_axis=_make_line_axis(survey, _CROSSLINE_AXIS if is_inline else _INLINE_AXIS),
            y_axis=_make_axis(f"Time ({survey.time_unit})", survey.times),
        )

    @classmethod
    def from_middle_sample(cls, labelled_survey: LabelledSurvey) -> Self:
        """Collect the time slice through the middle sample of a single volume."""
        survey = labelled_survey.survey
        sample = survey.sample_count // 2
        step = ceil_div(max(survey.grid_shape), _MAX_TIME_SLICE_SIZE)
        grid_indices = np.mgrid[: survey.shape[0] : step, : survey.shape[1] : step]
        rows, columns = grid_indices.transpose(0, 2, 1)
        return cls(
            title=f"Time slice at {survey.times[sample]:g} {survey.time_unit}",
            survey_index=0,
            labelled_survey=labelled_survey,
            rows=rows,
            columns=columns,
            samples=slice(sample, sample + 1),
            x_axis=_make_line_axis(survey, _CROSSLINE_AXIS),
            y_axis=_make_line_axis(survey, _INLINE_AXIS),
        )

    def add_block(self, prediction: BlockPrediction) -> None:
        """Copy the part of a predicted block that is on the slice."""
        if prediction.survey_index != self.survey_index:
            return
        block = prediction.block
        is_in_block = np.isin(self.rows, block.rows) & np.isin(self.columns, block.columns)
        block_index = (
            self.rows[is_in_block] - block.rows.start,
            self.columns[is_in_block] - block.columns.start,
            self.samples,
        )
        self._facies.classes[is_in_block] = prediction.facies.classes[block_index]
        self._facies.entropy[is_in_block] = prediction.facies.entropy[block_index]

    def read_images(self) -> SliceImages:
        """Read the amplitudes and labels of the slice, and return them with the prediction."""
        survey, labels = self.labelled_survey
        return SliceImages(
            amplitudes=self._read_image(survey.read),
            labels=self._read_image(labels.read_traces),
            classes=self._to_image(self._facies.classes),
            entropy=self._to_image(self._facies.entropy).astype(np.float32),
            x_axis=self.x_axis,
            y_axis=self.y_axis,
        )

    def _read_image(
        self, read_traces: Callable[[Int64Array, Int64Array], NDArray[Any]]
    ) -> NDArray[Any]:
        """Read traces in chunks, and keep only the samples on the slice."""
        rows = self.rows.ravel()
        columns = self.columns.ravel()
        traces_per_chunk = max(SAMPLES_PER_BLOCK // self.labelled_survey.survey.sample_count, 1)
        chunks = []
        for start in range(0, len(rows), traces_per_chunk):
            chunk = slice(start, start + traces_per_chunk)
            chunks.append(read_traces(rows[chunk], columns[chunk])[:, self.samples].copy())
        return self._to_image(np.vstack(chunks))

    def _to_image(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reshape values in trace order to (y, x)."""
        return values.reshape(len(self.rows), -1).T


def _make_line_axis(survey: Survey, axis: int) -> ImageAxis:
    label = "Trace" if survey.is_2d_array else ("Inline", "Crossline")[axis]
    return _make_axis(label, survey.line_numbers[axis])


def _make_axis(label: str, values: NDArray[Any]) -> ImageAxis:
    half_step = (values[1] - values[0]) / 2 if len(values) > 1 else 0.5
    return ImageAxis(label, values[0] - half_step, values[-1] + half_step)
