"""Causal and streamed predictions."""

from types import SimpleNamespace

import numpy as np
from PIL import Image

from lithoflow.fracture.data import video_reader
from lithoflow.fracture.data.stages import STAGE_NAMES
from lithoflow.fracture.data.video_reader import read_frames


def test_causal_prediction_is_independent_of_later_frames(
    fracture_predictor, fracture_video_directory
):
    greys = np.array([frame.grey for frame in read_frames(fracture_video_directory / "test01.mp4")])
    picks_path = fracture_video_directory / "test01.picks.csv"
    settings = {"fps": 1, "causal": True, "picks": str(picks_path)}

    expected = fracture_predictor.predict(greys, settings)["frames"]

    assert {row["stage"] for row in expected} >= set(STAGE_NAMES[:3])
    for frame_count in 1, 3, len(greys) // 2, len(greys) - 5:
        rows = fracture_predictor.predict(greys[:frame_count], settings)["frames"]
        assert rows == expected[:frame_count]


def test_stream_predicts_frame_before_next_is_written(
    fracture_predictor, fracture_video_directory, tmp_path, monkeypatch
):
    # The simulated clock advances only when the reader sleeps, so a slow machine cannot time out.
    sleep_durations_s = []
    clock = SimpleNamespace(
        monotonic=lambda: sum(sleep_durations_s), sleep=sleep_durations_s.append
    )
    monkeypatch.setattr(video_reader, "time", clock)
    video_path = fracture_video_directory / "test01.mp4"
    expected = fracture_predictor.predict_file(video_path, {"causal": True})["frames"]
    stream = fracture_predictor.stream(str(tmp_path), {"fps": 1, "patience_s": 0.3})

    rows = []
    for index, frame in enumerate(read_frames(video_path)):
        Image.fromarray(frame.grey).save(tmp_path / f"{index}.png")
        rows.append(next(stream))

    assert rows == expected
    assert list(stream) == []
