"""Reading frames from videos, directories of images and cameras."""

from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from lithoflow.errors import InputError
from lithoflow.fracture.data import video_reader
from lithoflow.fracture.data.video_reader import read_frames, stream_frames


def write_numbered_video(path, timestamps, codec="libx264", rotation=0, hflip=False):
    """Write frame i with grey level 4 i and a white top-left corner. Timestamps are in 0.1 s."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10)
        stream.cctx.width = 64
        stream.cctx.height = 32
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation or hflip:
            stream.set_display_rotation(rotation, hflip=hflip)

        for index, timestamp in enumerate(timestamps):
            pixels = np.full((32, 64), 4 * index, "u1")
            pixels[:8, :8] = 255
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts = timestamp
            frame.time_base = Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def identify_frames(frames):
    """Return each frame's time, and the index that its grey level encodes."""
    return [(frame.time_s, round(np.median(frame.grey) / 4)) for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.MOV", "libx264"), ("a.avi", "libx264"), ("a.avi", "mjpeg")],
)
def test_read_frames_samples_one_frame_per_second(tmp_path, name, codec):
    path = write_numbered_video(tmp_path / name, range(45), codec)
    assert identify_frames(read_frames(path)) == [(second, 10 * second) for second in range(5)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_read_frames_samples_variable_frame_rate_by_timestamp(tmp_path, name):
    timestamps = [*range(10), 10, 15, 20, 25, 43, *range(44, 70)]
    path = write_numbered_video(tmp_path / name, timestamps)
    expected = [(timestamps[index] / 10, index) for index in (0, 10, 12, 14, 21, 31)]
    assert identify_frames(read_frames(path)) == expected


def test_read_frames_applies_display_rotation(tmp_path):
    (frame,) = read_frames(write_numbered_video(tmp_path / "a.mov", range(3), rotation=-90))
    assert frame.grey.shape == (64, 32)
    assert frame.grey[:6, -6:].min() > 200


def test_read_frames_applies_mirror_without_rotating(tmp_path):
    (frame,) = read_frames(write_numbered_video(tmp_path / "a.mov", range(3), hflip=True))
    assert frame.grey[:6, -6:].min() > 200


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_read_frames_rejects_truncated_video(tmp_path, name):
    path = write_numbered_video(tmp_path / name, range(0, 180, 3), "mjpeg")
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="again"):
        list(read_frames(path))


def test_read_frames_rejects_playlist(tmp_path):
    write_numbered_video(tmp_path / "a.avi", range(0, 180, 3), "mjpeg")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.avi\n")
    with pytest.raises(InputError, match="again"):
        list(read_frames(tmp_path / "list.mp4"))


def test_read_frames_times_images_by_frame_number(tmp_path):
    for number in 1, 2, 3, 10, 11:
        Image.fromarray(np.full((8, 8), 4 * number, "u1")).save(tmp_path / f"f{number}.png")

    assert identify_frames(read_frames(tmp_path, fps=2)) == [(0, 1), (1, 3), (4.5, 10), (5, 11)]
    with pytest.raises(InputError, match="fps="):
        list(read_frames(tmp_path))


def test_read_frames_scales_12_bit_images_to_8_bits(tmp_path):
    Image.fromarray(np.arange(4096, dtype="u2").reshape(64, 64)).save(tmp_path / "0s.tif")
    assert len(np.unique(next(read_frames(tmp_path)).grey)) > 200


def test_stream_frames_retries_partially_written_image(tmp_path, monkeypatch):
    content = cv2.imencode(".png", np.arange(64, dtype="u1").reshape(8, 8))[1].tobytes()
    path = tmp_path / "0s.png"
    path.write_bytes(content[:40])
    sleep_durations_s = []

    def finish_writing(duration_s):
        """Complete the file when the reader first waits, and advance the simulated clock."""
        sleep_durations_s.append(duration_s)
        path.write_bytes(content)

    clock = SimpleNamespace(monotonic=lambda: sum(sleep_durations_s), sleep=finish_writing)
    monkeypatch.setattr(video_reader, "time", clock)

    frames = stream_frames(str(tmp_path), every_s=1, fps=None, timeout_s=1)
    assert [frame.grey.sum() for frame in frames] == [63 * 32]


def test_stream_frames_samples_camera_by_monotonic_clock(tmp_path, monkeypatch):
    video_path = write_numbered_video(tmp_path / "a.avi", range(30), "mjpeg")
    fake_camera = cv2.VideoCapture(str(video_path))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: fake_camera)
    clock = SimpleNamespace(monotonic=iter(np.arange(1, 9, 0.1)).__next__)
    monkeypatch.setattr(video_reader, "time", clock)

    frames = stream_frames("0", every_s=1, fps=None, timeout_s=1)
    assert identify_frames(frames) == [(0, 0), (1, 10), (2, 20)]
