"""The pore-size distribution, and the detection of narrow throats."""

import numpy as np
import pytest

from lithoflow.porous import pore_sizes
from lithoflow.porous.processing.pore_sizes import has_only_narrow_paths


def test_pore_sizes_separates_two_balls():
    distance = np.linalg.norm(np.indices((40, 40, 70)) - 20, axis=0)
    large_ball = distance < 10
    small_ball = np.roll(distance < 4, 30, axis=2)
    pore = large_ball | small_ball

    fractions = pore_sizes(pore)
    assert sum(fractions.values()) == pytest.approx(1)
    assert fractions[19] == pytest.approx(large_ball.sum() / pore.sum(), abs=0.03)
    assert fractions[7] == pytest.approx(small_ball.sum() / pore.sum(), abs=0.02)


@pytest.mark.parametrize(("throat_width", "expected"), [(1, True), (2, True), (3, False)])
def test_has_only_narrow_paths_by_throat_width(throat_width, expected):
    pore = np.ones((9, 12, 12), bool)
    pore[4] = False
    pore[4, 3 : 3 + throat_width, 2:9] = True
    assert has_only_narrow_paths(pore, 0, "wall", "open") == expected
