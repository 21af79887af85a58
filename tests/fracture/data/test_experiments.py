"""Reading a directory of videos and their tables."""

import shutil

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.fracture.data.experiments import read_experiments


@pytest.fixture
def directory(fracture_video_directory, tmp_path):
    """Two empty videos whose names have a common prefix, with their tables."""
    for name in "a.mp4", "a_2.MOV":
        (tmp_path / name).touch()
    shutil.copy(fracture_video_directory / "test01.curve.csv", tmp_path / "A.csv")
    shutil.copy(fracture_video_directory / "test02.stages.csv", tmp_path / "a_2 stages.csv")
    shutil.copy(fracture_video_directory / "test02.picks.csv", tmp_path / "a_2-points.csv")
    return tmp_path


def test_read_experiments_matches_tables_by_longest_video_name(directory):
    picks = [experiment.video_settings["picks"] for experiment in read_experiments(directory, {})]
    assert picks == [None, str(directory / "a_2-points.csv")]


def test_read_experiments_rejects_video_without_stages(directory):
    (directory / "a2.avi").touch()
    with pytest.raises(InputError, match=r"a2\.avi: has no load curve"):
        read_experiments(directory, {})


def test_settings_table_overrides_default_settings(directory):
    baseline = read_experiments(directory, {})[0]
    (directory / "list.csv").write_text("Video;Offset (s)\na.mp4;2,5\n")
    shifted = read_experiments(directory, {"offset_s": 9})[0]
    assert np.subtract(shifted.boundaries_s, baseline.boundaries_s) == pytest.approx([2.5] * 3)
