import numpy as np
import pytest

from fixtures.seismic import make_labelled_surveys
from lithoflow import seismic
from lithoflow.errors import InputError
from lithoflow.seismic.processing.splits import split_traces


@pytest.mark.parametrize("line_spacing", [1, 4, 60])
def test_split_traces_keeps_buffer_around_holdout_traces(line_spacing):
    mask = np.zeros((200, 200), bool)
    mask[::line_spacing] = True
    mask[:, ::line_spacing] = True

    (train,), (validation,), (test,) = split_traces(make_labelled_surveys(mask), ["XL 60"], seed=0)
    assert test[:, 60].sum() == test.sum() == 200
    assert 0.05 < validation.sum() / mask.sum() < 0.15
    assert train.sum() > 0.6 * mask.sum()
    for row, column in np.argwhere(validation | test):
        assert not train[max(row - 5, 0) : row + 6, max(column - 5, 0) : column + 6].any()


@pytest.mark.parametrize(
    ("test_line_name", "message"),
    [("inline_4", "has no labels"), ("inline_99", "matches no line"), ("inline_3", "too few")],
)
def test_split_traces_rejects_invalid_test_line(test_line_name, message):
    mask = np.zeros((40, 200), bool)
    mask[3] = True
    with pytest.raises(InputError, match=message):
        split_traces(make_labelled_surveys(mask), [test_line_name], seed=0)


def test_split_traces_ignores_auto_tracked_horizon_and_dead_traces():
    labels = np.tile(np.int16([0, -1, -1]), (100, 120, 1))
    labels[[20, 70]] = [0, 1, 2]
    amplitudes = np.zeros(labels.shape)
    amplitudes[:, :100] = np.arange(3)

    (train,), (validation,), _ = split_traces([seismic.read(amplitudes, labels)], [], seed=0)
    assert np.flatnonzero((train | validation).any(axis=1)).tolist() == [20, 70]
    assert validation[:, :100].sum() == validation.sum() == 20
