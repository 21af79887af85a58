"""Locating the specimen in a frame."""

import pytest

from lithoflow.fracture import generated_test
from lithoflow.fracture.processing.specimen_detection import find_corners


@pytest.mark.parametrize("index", range(1, 5))
def test_find_corners_matches_true_corners(index):
    experiment = generated_test(index, height=360)
    corners = find_corners(next(experiment.render_frames()))
    assert corners == pytest.approx(experiment.compute_corners(), abs=2.5)
