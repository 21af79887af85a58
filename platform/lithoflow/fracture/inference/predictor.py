"""The fracture predictor: from a video to the stage of each frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.data.stages import STAGE_NAMES
from lithoflow.fracture.data.video_reader import Frame, FrameSampler, stream_frames
from lithoflow.fracture.inference.request import StageRequest, StreamRequest
from lithoflow.fracture.models.model import FrameResult, StageModel
from lithoflow.fracture.processing.areas import Areas, LabelledVideo, measure_stream
from lithoflow.fracture.processing.areas_batch import measure_videos
from lithoflow.fracture.reporting.plots import plot_areas
from lithoflow.fracture.synthetic.experiment import generated_test
from lithoflow.io.atomic import (
    WRITABLE_TABLE_SUFFIXES,
    check_output_file,
    check_output_unused,
    write_atomically,
)
from lithoflow.io.tables.writer import write_table
from lithoflow.ml.artifact import Artifact
from lithoflow.ml.executor import MapBatches, map_batches_serially
from lithoflow.ml.predictor import Prediction, Predictor

_TABLE_NAME = "stages.csv"


class _VideoResult(NamedTuple):
    name: str
    areas: Areas
    prediction: Prediction


@dataclass(frozen=True)
class FracturePredictor(Predictor):
    """Measures a video and predicts its ``stages``, ``frames`` and ``notes``."""

    model: StageModel
    field_name: ClassVar[str] = "fracture"

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(StageModel.from_artifact(artifact))

    def to_artifact(self) -> Artifact:
        return self.model.to_artifact()

    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        first_frame = next(generated_test(height=180).render_frames())
        return first_frame[None].repeat(2, axis=0), {"fps": 1.0, "causal": False}

    def predict(self, data: Any, settings: Mapping[str, Any]) -> Prediction:
        """Predict the stages of a measured video or of an array of frames.

        Args:
            data: The result of ``read``, ``generate`` or ``measure``, or grey levels from 0 to 255
                with shape (frame_count, height, width).
            settings: The keys of ``StageRequest``. An array requires ``fps``.
        """
        request = self._parse_request(settings)
        match data:
            case LabelledVideo(areas=areas) | (Areas() as areas):
                areas.check_sampling_interval(self.model.every_s)
            case _:
                areas = self._measure_array(data, request)
        return self._predict_areas(areas, request)

    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        return self.predict_files([path], settings)

    def export(
        self,
        path: Path,
        settings: Mapping[str, Any],
        output: Path,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        return self.predict_files([path], settings, output, map_batches)

    def predict_files(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        output: Path | None = None,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Predict for several videos, and combine their rows.

        If ``output`` is set, ``table_path`` replaces ``frames`` in the result. It is either a table
        file, or a new directory that receives ``stages.csv`` and a plot of each video.
        """
        request = self._parse_request(settings)
        is_directory = output is not None and (output.is_dir() or not output.suffix)
        if output is not None and is_directory:
            check_output_unused(output)
        else:
            input_paths = [*paths, *request.list_input_paths()]
            check_output_file(output, WRITABLE_TABLE_SUFFIXES, input_paths)

        results = self._predict_videos(paths, request, map_batches)
        prediction = _combine_predictions(results)
        if output is None:
            return prediction

        table = pd.DataFrame(prediction.pop("frames"))
        if not is_directory:
            write_table(output, table)
            return prediction | {"table_path": str(output.resolve())}

        output_directory = output.resolve()
        with write_atomically(output_directory) as temporary_path:
            temporary_path.mkdir()
            write_table(temporary_path / _TABLE_NAME, table)
            for result in results:
                _plot_result(result, request).savefig(temporary_path / f"{result.name}.png")
        return prediction | {"table_path": str(output_directory / _TABLE_NAME)}

    def predict_with_figure(
        self, path: Path, settings: Mapping[str, Any]
    ) -> tuple[Prediction, Figure]:
        """Predict for one video, and plot its areas over the predicted stages."""
        request = self._parse_request(settings)
        (result,) = self._predict_videos([path], request, map_batches_serially)
        return result.prediction, _plot_result(result, request)

    def stream(self, source: str, settings: Mapping[str, Any]) -> Iterator[Prediction]:
        """Yield a row for each new frame of a camera or a directory. See ``StreamRequest``."""
        request = StreamRequest.parse({"minerals": self.model.minerals, **settings})
        if self.model.classifier.is_causal:
            self.predict(*self.make_input_example())  # compiles the kernels before the first frame

        with prefix_errors(source):
            frames = stream_frames(source, self.model.every_s, request.fps, request.patience_s)
            samples = measure_stream(frames, request, self.model.every_s)
            yield from map(_format_frame, self.model.predict_stream(samples))

    def _parse_request(self, settings: Mapping[str, Any]) -> StageRequest:
        return StageRequest.parse({"minerals": self.model.minerals, **settings})

    def _measure_array(self, array: ArrayLike, request: StageRequest) -> Areas:
        greys = np.asarray(array)
        is_integer_stack = greys.ndim == 3 and greys.dtype.kind in "ui" and greys.size > 0
        if not is_integer_stack or np.any(greys >> 8) or not request.fps:
            raise InputError(
                f"The array has shape {greys.shape}, type {greys.dtype} and fps={request.fps}; "
                "expected (frames, rows, columns) of integer grey levels from 0 to 255, and fps."
            )

        sampler = FrameSampler(self.model.every_s)
        times_s = np.arange(len(greys)) / request.fps
        frames = (
            Frame(time_s, grey.astype("u1"))
            for time_s, grey in zip(times_s, greys, strict=True)
            if sampler.accept(time_s)
        )
        return Areas.from_frames(
            frames, request, self.model.every_s, self.model.classifier.is_causal
        )

    def _predict_videos(
        self, paths: Sequence[Path], request: StageRequest, map_batches: MapBatches
    ) -> list[_VideoResult]:
        is_causal = self.model.classifier.is_causal
        all_areas = list(measure_videos(paths, request, self.model.every_s, is_causal, map_batches))
        return [
            _VideoResult(path.name, areas, self._predict_areas(areas, request))
            for path, areas in zip(paths, all_areas, strict=True)
        ]

    def _predict_areas(self, areas: Areas, request: StageRequest) -> Prediction:
        rows = [_format_frame(frame) for frame in self.model.predict_frames(areas, request.causal)]
        return {"stages": _find_intervals(rows), "frames": rows, "notes": areas.list_notes()}


def _format_frame(frame: FrameResult) -> dict[str, Any]:
    row = {"time_s": float(frame.time_s), "stage": STAGE_NAMES[frame.stage_index]}
    for name, probability in zip(STAGE_NAMES, frame.probabilities, strict=True):
        row[f"p_{name}"] = round(float(probability), 4)
    return row | {"in_view": bool(frame.in_view)}


def _find_intervals(frame_rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return a row for each run of frames with the same stage. It ends where the next starts."""
    end_s = frame_rows[-1]["time_s"]
    intervals = [
        {"stage": name, "start_s": next(rows)["time_s"], "end_s": end_s}
        for name, rows in groupby(frame_rows, lambda row: row["stage"])
    ]
    for interval, next_interval in pairwise(intervals):
        interval["end_s"] = next_interval["start_s"]
    return intervals


def _combine_predictions(results: Sequence[_VideoResult]) -> Prediction:
    """Concatenate the videos' rows. With several videos, each row gets a ``video`` column."""
    combined: Prediction = {"stages": [], "frames": [], "notes": []}
    for result in results:
        video_column = {"video": result.name} if len(results) > 1 else {}
        for key in "stages", "frames":
            combined[key] += [video_column | row for row in result.prediction[key]]
        combined["notes"] += [f"{result.name}: {note}" for note in result.prediction["notes"]]
    return combined


def _plot_result(result: _VideoResult, request: StageRequest) -> Figure:
    stages = np.array([STAGE_NAMES.index(row["stage"]) for row in result.prediction["frames"]])
    return plot_areas(result.areas, request.size, stages)
