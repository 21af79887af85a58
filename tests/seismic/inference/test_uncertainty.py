import numpy as np
import pytest

from lithoflow import seismic
from lithoflow.seismic.inference.uncertainty import UncertaintyAccumulator
from lithoflow.seismic.models.model import Facies


def test_label_next_selects_separate_lines_with_high_entropy():
    shape = (100, 100, 2)
    entropy = np.zeros(shape)
    entropy[19:22] = 1
    entropy[40:, 69:72] = 1
    volume = seismic.read(entropy, labels=np.full(shape, -1, np.int16))

    accumulator = UncertaintyAccumulator([volume], review_threshold_bits=0.8)
    accumulator.add_block(0, volume.survey.full_block, Facies(np.zeros(shape, np.int16), entropy))
    summary = accumulator.summarise()
    assert summary.review_share == pytest.approx(entropy.mean())
    assert summary.label_next[:2] == ["inline_20", "crossline_70"]
