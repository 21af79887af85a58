"""Grey frames at a fixed interval, from a video file, a directory of images or a camera."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from lithoflow.array_types import UInt8Array
from lithoflow.errors import InputError, TooLargeError, prefix_errors, translate_decode_errors
from lithoflow.io.paths import get_natural_sort_key, list_files

VIDEO_SUFFIXES = (".mov", ".mp4", ".m4v", ".avi", ".mkv")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
MAX_FRAME_PIXELS = 2**26
MAX_SAMPLED_FRAMES = 100_000

# Playlist formats are excluded, because a playlist can reference other files.
_DEMUXER_OPTIONS = {"format_whitelist": "mov,avi,matroska"}
# After a longer gap, the numbers in the file names are probably not frame numbers.
_MAX_FRAME_NUMBER_GAP = 20
_TIME_TOLERANCE_S = 1e-3
_POLL_INTERVAL_S = 0.05
_IDENTITY_DISPLAY_MATRIX = (1, 0, 0, 0, 1)


class Frame(NamedTuple):
    """One video frame.

    Attributes:
        time_s: The time since the first frame.
        grey: Grey levels with shape (height, width), oriented as a player displays them.
    """

    time_s: float
    grey: UInt8Array


class FrameSampler:
    """Selects the first frame at or after each multiple of ``every_s``."""

    def __init__(self, every_s: float) -> None:
        self.every_s = every_s
        self._next_time_s = -math.inf
        self._accepted_count = 0

    def accept(self, time_s: float) -> bool:
        """Return whether to keep the frame at ``time_s``. Call it once per frame, in order."""
        if time_s + _TIME_TOLERANCE_S < self._next_time_s:
            return False

        self._next_time_s = ((time_s + _TIME_TOLERANCE_S) // self.every_s + 1) * self.every_s
        self._accepted_count += 1
        if self._accepted_count > MAX_SAMPLED_FRAMES:
            raise InputError(
                f"yields more than {MAX_SAMPLED_FRAMES:,} frames at every_s={self.every_s:g}. "
                "Increase every_s or shorten the video."
            )
        return True


def read_frames(path: Path, every_s: float = 1, fps: float | None = None) -> Iterator[Frame]:
    """Stream the sampled frames of a video file or a directory of images.

    Args:
        path: The video file or directory.
        every_s: The sampling interval.
        fps: The frame rate of a directory. Not needed if each file name ends in a timestamp,
            as ``a_2.5s.png`` does.
    """
    if path.is_dir():
        image_paths = list_files(path, IMAGE_SUFFIXES, "frames")
        return _iterate_image_frames(image_paths, FrameSampler(every_s), fps)
    if not path.is_file():
        raise InputError("no such file. Check the path.")
    return _iterate_video_frames(path, FrameSampler(every_s))


def stream_frames(
    source: str, every_s: float, fps: float | None, timeout_s: float
) -> Iterator[Frame]:
    """Yield sampled frames as they are recorded.

    Args:
        source: A camera index, or a directory to which images are being added.
        every_s: The sampling interval.
        fps: The frame rate of a directory, as in ``read_frames``.
        timeout_s: A directory's stream ends after this long without a new file.
    """
    sampler = FrameSampler(every_s)
    if Path(source).is_dir():
        image_paths = _watch_directory(Path(source), timeout_s)
        return _iterate_image_frames(image_paths, sampler, fps, timeout_s)
    if not source.isdecimal():
        raise InputError("is neither a directory nor a camera index such as 0.")
    return _iterate_camera_frames(cv2.VideoCapture(int(source)), sampler)


def _iterate_video_frames(path: Path, sampler: FrameSampler) -> Iterator[Frame]:
    with (
        translate_decode_errors(),
        av.open(str(path.absolute()), options=_DEMUXER_OPTIONS) as container,
    ):
        if not container.streams.video:
            raise InputError("contains no video stream.")

        first_time_s = None
        for time_s, frame in _decode_stream(container, container.streams.video[0], sampler.every_s):
            if first_time_s is None:
                first_time_s = time_s
            if sampler.accept(time_s - first_time_s):
                yield Frame(round(time_s - first_time_s, 6), _apply_display_matrix(frame))


def _decode_stream(container: Any, stream: Any, every_s: float) -> Iterator[tuple[float, Any]]:
    """Yield (time, PyAV frame), skipping non-reference frames far from a sampling time.

    Raises:
        InputError: If the stream ends well before the duration in its header.
    """
    decoder = stream.cctx
    _check_frame_size(decoder.height, decoder.width)
    decoder.thread_type = "AUTO"

    tick_s = float(stream.time_base)
    frame_period_s = 1 / float(stream.average_rate or 1)
    start_tick = stream.start_time or 0
    # AVI stores only the decoding order, which B-frames make differ from the display order.
    has_timestamps = container.format.name != "avi"
    # Matroska packets have no duration, so none can be identified as safe to skip.
    can_skip_frames = has_timestamps and "matroska" not in container.format.name

    frame_indices = count()
    end_time_s = 0.0
    for packet in container.demux(stream):
        packet_ticks = packet.duration or 0
        if can_skip_frames and packet.pts is not None:
            since_sample_s = ((packet.pts - start_tick) * tick_s + _TIME_TOLERANCE_S) % every_s
            duration_s = max(frame_period_s, packet_ticks * tick_s)
            decoder.skip_frame = "NONREF" if since_sample_s > 2 * duration_s else "DEFAULT"
        if packet.dts is not None:
            end_time_s = max(end_time_s, (packet.dts + packet_ticks - start_tick) * tick_s)

        for frame in packet.decode():
            if frame.pts is None or (not has_timestamps and decoder.has_b_frames):
                yield next(frame_indices) * frame_period_s, frame
            else:
                yield frame.time, frame

    header_duration_s = _get_header_duration_s(stream, has_timestamps)
    if end_time_s < 0.98 * header_duration_s - 2 - 4 * frame_period_s:
        raise InputError(
            f"is truncated: it ends after {end_time_s:.0f} s, but its header states "
            f"{header_duration_s:.0f} s. Copy it again."
        )


def _get_header_duration_s(stream: Any, has_timestamps: bool) -> float:
    """Return the duration that the container states, or 0 if it states none."""
    tick_s = float(stream.time_base)
    tick_count = (stream.duration or 0) if has_timestamps else stream.frames
    duration_tag = re.fullmatch(r"(\d+):(\d+):(\d+)[.\d]*", stream.metadata.get("DURATION", ""))
    if tick_count or not duration_tag:
        return float(tick_count * tick_s)

    hours, minutes, seconds = map(int, duration_tag.groups())
    return 3600 * hours + 60 * minutes + seconds - (stream.start_time or 0) * tick_s


def _apply_display_matrix(frame: Any) -> UInt8Array:
    """Convert a PyAV frame to grey levels, rotated and mirrored as a player displays it.

    PyAV's ``rotation`` is not used, because it reports a mirror as a 180-degree rotation.
    """
    grey = frame.to_ndarray(format="gray")
    side_data = frame.side_data.get("DISPLAYMATRIX")
    matrix = np.frombuffer(side_data, np.int32).tolist() if side_data else _IDENTITY_DISPLAY_MATRIX
    x_to_x, x_to_y, _, y_to_x, y_to_y, *_ = matrix

    if abs(x_to_y) > abs(x_to_x):
        grey = grey.T
        row_scale = x_to_y
        column_scale = y_to_x
    else:
        row_scale = y_to_y
        column_scale = x_to_x

    row_step = -1 if row_scale < 0 else 1
    column_step = -1 if column_scale < 0 else 1
    return np.ascontiguousarray(grey[::row_step, ::column_step])


def _iterate_image_frames(
    paths: Iterable[Path], sampler: FrameSampler, fps: float | None, timeout_s: float = 0
) -> Iterator[Frame]:
    timestamps_s: list[float] = []
    white_level = None
    for index, path in enumerate(paths):
        with prefix_errors(path.name):
            timestamps_s.append(_parse_timestamp_s(path.stem, index, fps))
            _check_last_timestamp(timestamps_s, fps)
            time_s = timestamps_s[-1] - timestamps_s[0]
            if not sampler.accept(time_s):
                continue

            grey = _read_image(path, timeout_s)
            if grey.dtype != np.uint8:
                # Cameras store 10 to 16 bits in such files, so the first frame sets the range.
                white_level = white_level or 1.15 * float(np.quantile(grey, 0.999)) or 1
                grey = (255 / white_level * grey).clip(0, 255).round().astype(np.uint8)
            yield Frame(round(time_s, 6), grey)


def _parse_timestamp_s(file_stem: str, index: int, fps: float | None) -> float:
    """Return an image's time from the timestamp or frame number in its name, or from ``index``.

    The frame number takes precedence over ``index``, so a missing file shifts no later time.
    """
    if timestamp := re.search(r"(\d+(?:\.\d+)?)(m?s)$", file_stem):
        return float(timestamp[1]) / (1000 if timestamp[2] == "ms" else 1)
    if not fps:
        raise InputError("has no timestamp in its name. Set the frame rate, for example fps=1.")

    # The pattern does not match a date or a time of day.
    frame_number = re.fullmatch(r"\D*(?:\d{1,3}\D+)?(\d{1,7})\D*", file_stem)
    return (int(frame_number[1]) if frame_number else index) / fps


def _check_last_timestamp(timestamps_s: list[float], fps: float | None) -> None:
    """Raise an InputError if the last timestamp does not increase, or follows a long gap."""
    if len(timestamps_s) < 2:
        return

    step_s = timestamps_s[-1] - timestamps_s[-2]
    max_step_s = _MAX_FRAME_NUMBER_GAP * (timestamps_s[1] - timestamps_s[0])
    if step_s <= 0 or (fps and step_s > max_step_s):
        raise InputError(
            f"is out of sequence: its time is {timestamps_s[-1]:g} s, and the previous frame's "
            f"is {timestamps_s[-2]:g} s. Number the frames consecutively."
        )


def _read_image(path: Path, timeout_s: float) -> NDArray[Any]:
    """Read an image as grey levels, retrying for ``timeout_s`` while it is still being written."""
    from PIL import Image, ImageOps

    deadline = time.monotonic() + timeout_s
    while True:
        try:
            with translate_decode_errors(), Image.open(path) as image:
                _check_frame_size(*image.size)
                oriented = ImageOps.exif_transpose(image)
                has_high_bit_depth = oriented.mode[0] in "IF"
                return np.asarray(oriented if has_high_bit_depth else oriented.convert("L"))
        except InputError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_POLL_INTERVAL_S)


def _watch_directory(directory: Path, timeout_s: float) -> Iterator[Path]:
    """Yield each new image in ``directory``, until no file has appeared for ``timeout_s``."""
    seen_names: set[str] = set()
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        new_paths = [path for path in directory.iterdir() if path.name not in seen_names]
        if new_paths:
            seen_names.update(path.name for path in new_paths)
            yield from sorted(filter(_is_visible_image, new_paths), key=get_natural_sort_key)
            deadline = time.monotonic() + timeout_s
        time.sleep(_POLL_INTERVAL_S)


def _is_visible_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _iterate_camera_frames(camera: Any, sampler: FrameSampler) -> Iterator[Frame]:
    if not camera.isOpened():
        raise InputError("no camera has this index, or another program is using it.")

    try:
        first_time_s = None
        while camera.grab():
            now_s = time.monotonic()
            first_time_s = first_time_s or now_s
            if sampler.accept(now_s - first_time_s):
                grey = cv2.cvtColor(camera.retrieve()[1], cv2.COLOR_BGR2GRAY)
                yield Frame(round(now_s - first_time_s, 3), np.asarray(grey, np.uint8))
    finally:
        camera.release()


def _check_frame_size(height: int, width: int) -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise TooLargeError(
            f"has frames of {height * width:,} pixels; the limit is {MAX_FRAME_PIXELS:,}. "
            "Scale the video down."
        )
