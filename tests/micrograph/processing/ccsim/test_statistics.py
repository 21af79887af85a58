"""The comparison of a realisation with its source."""

import numpy as np

from lithoflow.micrograph.processing.ccsim.simulation import Realisation
from lithoflow.micrograph.processing.ccsim.statistics import compare_realisation
from lithoflow.micrograph.synthetic import generate_grains


def test_compare_realisation_detects_verbatim_copy():
    source = (40_000 * generate_grains((240, 200), 3)).astype(np.uint16)
    metrics = compare_realisation(Realisation(source, np.zeros(source.shape, int)), source)
    assert metrics["verbatim_share"] == metrics["largest_copy_share"] == 1
    assert metrics["variogram_error"] == metrics["histogram_distance"] == 0
