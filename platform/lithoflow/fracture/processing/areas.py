"""Measuring the area of each mineral and of the cracks through a video."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from lithoflow.array_types import BoolArray, Float64Array, Int8Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.data.picks import read_picks
from lithoflow.fracture.data.video_options import VideoOptions, parse_size_mm
from lithoflow.fracture.data.video_reader import Frame, read_frames
from lithoflow.fracture.processing.crack_detection import FrameMeasurement
from lithoflow.fracture.processing.frame_processor import FrameProcessor
from lithoflow.fracture.processing.mineral_thresholds import Palette

CRACK_SERIES_COUNT = 4
"""The leading columns of ``Areas.series`` that describe cracks. The minerals follow."""


@dataclass(frozen=True)
class Areas:
    """The measurements of one video.

    Attributes:
        time_s: The time of each sampled frame; shape (frame_count,).
        series: Shape (frame_count, 4 + mineral_count). The columns are the new cracks' total
            length and vertical span in face heights, then the area fractions of opened cracks,
            of closed cracks and of each mineral.
        palette: The minerals and their grey-level thresholds.
        corners: The face's corners in the first frame, as (x, y); shape (4, 2).
        in_view: Whether each frame showed the specimen. If not, it repeats the previous row.
        every_s: The sampling interval.
    """

    time_s: Float64Array
    series: Float64Array
    palette: Palette
    corners: Float64Array
    in_view: BoolArray
    every_s: float = 1

    @classmethod
    def from_frames(
        cls,
        frames: Iterable[Frame],
        options: VideoOptions,
        every_s: float = 1,
        causal: bool = False,
    ) -> Self:
        """Measure sampled frames. If ``causal``, only picks in the first frame set thresholds."""
        processor, frames = _create_processor(frames, options)
        times_s = []
        measurements = []
        for frame in frames:
            times_s.append(frame.time_s)
            measurements.append(processor.process_frame(frame, every_s))
            if len(measurements) == 1:
                palette = processor.build_palette(measurements[0], options.minerals)

        if not causal:
            if processor.pending_picks:
                raise InputError(
                    f"The pick in row {processor.pending_picks[0].row_number} is later than the "
                    f"last frame, at {times_s[-1]:g} s."
                )
            palette = processor.build_palette(measurements[0], options.minerals)

        return cls(
            time_s=np.array(times_s),
            series=np.array([_build_row(measurement, palette) for measurement in measurements]),
            palette=palette,
            corners=processor.corners,
            in_view=np.array(processor.in_view),
            every_s=every_s,
        )

    def check_sampling_interval(self, every_s: float) -> None:
        """Raise an InputError unless the video was sampled at the model's ``every_s``."""
        if self.every_s != every_s:
            raise InputError(
                f"The video was read with every_s={self.every_s:g}, but the model has "
                f"every_s={every_s:g}. Use the same value for both."
            )

    def compute_fractions(self) -> pd.DataFrame:
        """Return each component's area fraction by frame. Old cracks count until they close."""
        opened, closed, darkest_mineral, *other_minerals = self.series[:, 2:].T
        closure_index = int(median_filter(closed, 5, mode="nearest").argmax())
        is_before_closure = np.arange(len(closed)) < closure_index
        old_cracks = np.where(is_before_closure, closed[closure_index] - closed, 0)
        old_cracks = old_cracks.clip(0, darkest_mineral)

        names = [self.palette.crack_name, *self.palette.minerals]
        fractions = [opened + old_cracks, darkest_mineral - old_cracks, *other_minerals]
        return pd.DataFrame(dict(zip(names, fractions, strict=True)))

    def table(self, size: str) -> pd.DataFrame:
        """Convert the measurements to physical units.

        Args:
            size: The face's width and height with a unit, such as ``"50x100mm"``.

        Returns:
            One row per frame, with ``time_s``, ``<component>_mm2`` for the cracks and for each
            mineral, and ``crack_length_mm`` of the new cracks.

        Raises:
            InputError: If ``size`` cannot be parsed.
        """
        width_mm, height_mm = parse_size_mm(size)
        table = (self.compute_fractions() * width_mm * height_mm).add_suffix("_mm2")
        table.insert(0, "time_s", self.time_s)
        return table.assign(crack_length_mm=self.series[:, 0] * height_mm).round(3)

    def summarise(self) -> dict[str, Any]:
        """Return the frame count, minerals, thresholds and corners as JSON values."""
        return {
            "frames": len(self.time_s),
            "minerals": self.palette.minerals,
            "thresholds": self.palette.thresholds,
            "corners": self.corners.round().astype(int).ravel().tolist(),
        }

    def list_notes(self) -> list[str]:
        """Return a warning if the specimen was not visible in some frames."""
        hidden_times_s = self.time_s[~self.in_view]
        if len(hidden_times_s) == 0:
            return []
        return [
            f"The specimen was not visible in {len(hidden_times_s)} of {len(self.time_s)} frames, "
            f"first at {hidden_times_s[0]:g} s. Those frames repeat the previous measurement."
        ]


class LabelledVideo(NamedTuple):
    """A measured video with its true stages.

    Attributes:
        name: The video's file name.
        areas: Its measurements.
        stages: The stage index (0 to 3) of each frame, or -1 throughout if it has no labels.
    """

    name: str
    areas: Areas
    stages: Int8Array

    @property
    def has_stage_change(self) -> bool:
        return bool(self.stages[0] != self.stages[-1])


class FrameSample(NamedTuple):
    """One frame's entries of ``Areas.time_s``, ``Areas.series`` and ``Areas.in_view``."""

    time_s: float
    series_row: Float64Array
    in_view: bool


def measure(path: str | Path, every_s: float = 1, causal: bool = False, **settings: Any) -> Areas:
    """Measure the area of each mineral and of the cracks through a video.

    Args:
        path: A MOV, MP4, AVI or MKV file, or a directory of frames.
        every_s: The sampling interval in seconds.
        causal: Whether to use only picks in the first frame, so no row depends on a later frame.
        **settings: ``size``, ``corners``, ``picks``, ``minerals`` and ``fps``, as in
            ``lithoflow fracture areas``.

    Returns:
        The measurements. Their ``table(size)`` gives areas in mm².

    Raises:
        InputError: If a setting is invalid, the video is unreadable, or the specimen cannot be
            located or tracked.
    """
    options = VideoOptions.parse(settings)
    with prefix_errors(path):
        frames = read_frames(Path(path), every_s, options.fps)
        return Areas.from_frames(frames, options, every_s, causal)


def measure_stream(
    frames: Iterable[Frame], options: VideoOptions, every_s: float
) -> Iterator[FrameSample]:
    """Yield each frame's causal measurement before the next frame is read."""
    processor, frames = _create_processor(frames, options)
    palette = None
    for frame in frames:
        measurement = processor.process_frame(frame, every_s)
        if palette is None:
            palette = processor.build_palette(measurement, options.minerals)
        yield FrameSample(frame.time_s, _build_row(measurement, palette), processor.in_view[-1])


def _create_processor(
    frames: Iterable[Frame], options: VideoOptions
) -> tuple[FrameProcessor, Iterator[Frame]]:
    """Initialise a processor on the first frame. Return it, and all frames including the first."""
    picks = read_picks(Path(options.picks).expanduser()) if options.picks else []
    remaining_frames = iter(frames)
    first_frame = next(remaining_frames, None)
    if first_frame is None:
        raise InputError("contains no frames.")
    return FrameProcessor(first_frame.grey, options, picks), chain([first_frame], remaining_frames)


def _build_row(measurement: FrameMeasurement, palette: Palette) -> Float64Array:
    """Return one row of ``Areas.series``."""
    fractions = palette.compute_fractions(
        measurement.histogram, measurement.darkening, measurement.lightening
    )
    return np.r_[measurement.crack_length, measurement.crack_span, fractions]
