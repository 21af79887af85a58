import numpy as np

from fixtures.seismic import make_labelled_surveys
from lithoflow.seismic.processing.lines import find_covering_lines


def test_find_covering_lines_includes_partial_lines_and_single_traces():
    mask = np.zeros((40, 200), bool)
    mask[3] = True
    mask[10:25, 7] = True
    mask[30, 150] = True

    lines = find_covering_lines(make_labelled_surveys(mask), [mask])
    assert [line.name for line in lines] == ["inline_3", "inline_30", "crossline_7"]


def test_find_covering_lines_with_diagonals_has_four_directions():
    mask = np.ones((12, 15), bool)
    lines = find_covering_lines(make_labelled_surveys(mask), [mask], diagonals=True)
    directions = {(np.diff(line.rows)[0], np.diff(line.columns)[0]) for line in lines}
    assert directions == {(0, 1), (1, 0), (1, 1), (1, -1)}
