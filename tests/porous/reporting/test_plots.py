import pytest

from lithoflow.porous.reporting.plots import plot_size_study


@pytest.mark.parametrize("values", [[0.03, 0.08], [0.002, 0.08], [0, 0.08], [0, 0]])
def test_size_study_axis_has_labelled_tick(values):
    (panel,) = plot_size_study({24: values, 48: []}, 1, "mD").axes
    low, high = panel.get_ylim()
    assert any(low <= tick <= high for tick in panel.get_yticks())
