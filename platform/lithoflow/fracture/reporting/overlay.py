"""An overlay video for checking a measurement: the frame, the stabilised face and its classes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib import colormaps

from lithoflow.array_types import UInt8Array
from lithoflow.fracture.data.video_options import VideoOptions
from lithoflow.fracture.data.video_reader import read_frames
from lithoflow.fracture.data.video_writer import write_video
from lithoflow.fracture.processing.areas import Areas
from lithoflow.fracture.processing.frame_processor import FrameProcessor
from lithoflow.fracture.processing.mineral_thresholds import GREY_LEVEL_COUNT

_PANEL_HEIGHT = 720
_PLAYBACK_FPS = 10
_LEGEND_WIDTH = 190
_LEGEND_LINE_HEIGHT = 28

_BLACK = (0, 0, 0)
_WHITE = (255, 255, 255)
_CRACK_COLOUR = (255, 0, 0)
_OUTLINE_COLOUR = (0, 255, 0)


def write_overlay(output_path: Path, video_path: Path, areas: Areas, options: VideoOptions) -> None:
    """Decode ``video_path`` again, and colour its pixels with the thresholds of ``areas``."""
    write_video(output_path, _render_frames(video_path, areas, options), _PLAYBACK_FPS)


def _render_frames(video_path: Path, areas: Areas, options: VideoOptions) -> Iterator[UInt8Array]:
    minerals = areas.palette.minerals
    colours = colormaps["cividis"](np.linspace(0.05, 1, len(minerals)), bytes=True)[:, :3]
    mineral_by_grey = np.digitize(range(GREY_LEVEL_COUNT), areas.palette.thresholds, right=True)
    colour_by_grey = colours[mineral_by_grey]
    legend = [*zip(minerals, colours.tolist(), strict=True), ("new crack", _CRACK_COLOUR)]
    outline = areas.corners.round().astype(int)

    processor = None
    for frame in read_frames(video_path, areas.every_s, options.fps):
        if processor is None:
            processor = FrameProcessor(frame.grey, options)
        processor.process_frame(frame, areas.every_s)
        detector = processor.detector

        frame_panel = cv2.cvtColor(frame.grey, cv2.COLOR_GRAY2RGB)
        cv2.polylines(frame_panel, [outline], True, _OUTLINE_COLOUR, len(frame_panel) // 500 + 1)
        face_panel = cv2.cvtColor(cv2.convertScaleAbs(detector.corrected_face), cv2.COLOR_GRAY2RGB)
        class_panel = colour_by_grey[detector.sharpened_face]
        class_panel[detector.crack_mask > 0] = _CRACK_COLOUR

        image = np.hstack(
            [_resize_panel(panel) for panel in (frame_panel, face_panel, class_panel)]
        )
        _draw_legend(image, [(f"{frame.time_s:.1f} s", _BLACK), *legend])
        yield image


def _resize_panel(panel: Any) -> Any:
    even_width = round(panel.shape[1] * _PANEL_HEIGHT / len(panel) / 2) * 2
    return cv2.resize(panel, (even_width, _PANEL_HEIGHT), interpolation=cv2.INTER_AREA)


def _draw_legend(image: Any, entries: Sequence[tuple[str, Sequence[int]]]) -> None:
    """Draw a coloured marker and a label for each entry, at the top left of ``image``."""
    height = _LEGEND_LINE_HEIGHT * len(entries) + _LEGEND_LINE_HEIGHT // 2
    cv2.rectangle(image, (0, 0), (_LEGEND_WIDTH, height), _BLACK, cv2.FILLED)
    for index, (label, colour) in enumerate(entries):
        baseline = _LEGEND_LINE_HEIGHT * (index + 1)
        cv2.circle(image, (16, baseline - 8), 9, colour, cv2.FILLED)
        cv2.putText(image, label, (34, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.8, _WHITE)
