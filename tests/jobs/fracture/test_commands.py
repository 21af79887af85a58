"""The ``lithoflow fracture`` commands."""

import av
import pandas as pd
import pytest

from helpers import run_cli_expecting_error, run_cli_json
from lithoflow_jobs.fracture.commands import AreasCommand


def count_red_pixels(frame):
    return (frame.to_ndarray(format="rgb24") @ [1, -1, -1] > 150).sum()


def test_curve_writes_stages_and_plot(fracture_video_directory, tmp_path):
    curve_path = fracture_video_directory / "test01.curve.csv"
    outputs = ["-o", tmp_path / "a.csv", "--plot", tmp_path / "a.png"]

    result = run_cli_json("fracture", "curve", curve_path, "--offset-s", 5, *outputs)

    true_starts_s = pd.read_csv(fracture_video_directory / "test01.stages.csv")["start_s"]
    starts_s = pd.read_csv(tmp_path / "a.csv")["start_s"]
    assert result["poisson_ratio"] == pytest.approx(0.25, abs=0.03)
    assert starts_s[3] == pytest.approx(true_starts_s[3] + 5, abs=1)
    assert (tmp_path / "a.png").stat().st_size > 10_000


def test_areas_writes_table_plot_and_overlay(fracture_video_directory, tmp_path):
    picks_path = fracture_video_directory / "test01.picks.csv"
    overlay_path = tmp_path / "a.mp4"
    arguments = ["fracture", "areas", fracture_video_directory / "test01.mp4"]
    arguments += ["--picks", picks_path, "--size", "50x100mm"]
    outputs = ["-o", tmp_path / "a.csv", "--plot", tmp_path / "a.svg", "--overlay", overlay_path]

    run_cli_json(*arguments, *outputs)

    table = pd.read_csv(tmp_path / "a.csv")
    assert {"time_s", "crack_mm2", "biotite_mm2", "crack_length_mm"} < set(table)
    with av.open(overlay_path) as container:
        crack_pixel_counts = [count_red_pixels(frame) for frame in container.decode()]
    assert len(crack_pixel_counts) == len(table)
    assert crack_pixel_counts[-1] > 20 * crack_pixel_counts[0]
    assert "would replace" in run_cli_expecting_error(*arguments, "-o", picks_path)


def test_areas_command_declares_paths_for_staging():
    settings = {"picks": "picks.csv", "size": "50x100mm"}
    command = AreasCommand(
        inputs=["a.mp4"], settings=settings, output="a.csv", plot="a.png", overlay="check.mp4"
    )
    assert command.list_paths() == (["a.mp4", "picks.csv"], ["a.csv", "a.png", "check.mp4"])
