import numpy as np

from lithoflow.seismic.models.sliding_window import LabelledSection
from lithoflow.seismic.training.augmentation import (
    make_deformed_window_sampler,
    make_sliding_window_sampler,
)


def make_layered_section(trace_count):
    """Return three flat layers of 20 samples, whose amplitude is their class minus 1."""
    labels = np.tile(np.repeat(np.int8([0, 1, 2]), 20), (trace_count, 1))
    return LabelledSection(labels - np.float32(1), labels)


def test_deformed_windows_keep_labels_aligned_with_amplitudes():
    sample_window = make_deformed_window_sampler([make_layered_section(150)], seed=0)
    amplitudes, labels = np.hstack([sample_window(index) for index in range(40)])
    assert np.mean(amplitudes[labels == 0] < 0) > 0.999
    assert np.mean(amplitudes[labels == 2] > 0) > 0.999


def test_sliding_windows_are_upright_with_unlabelled_padding():
    section = make_layered_section(20)
    sample_window = make_sliding_window_sampler([section], seed=0, size=32, window_count=5)
    windows = [sample_window(index) for index in range(5)]

    assert len({window.labels.tobytes() for window in windows}) == 5
    for amplitudes, labels in windows:
        assert (labels[:20] == amplitudes[:20] + 1).all()
        assert (np.diff(labels[:20]) >= 0).all()
        assert (labels[20:] == -1).all()
