import numpy as np

from lithoflow.micrograph.processing.porosity import segment_pores_otsu


def test_otsu_accepts_full_range_of_32_bit_integers():
    pixels = np.array([[10, 20], [4_000_000_000, 4_100_000_000]], np.uint32)
    assert segment_pores_otsu(pixels).tolist() == [[True, True], [False, False]]
