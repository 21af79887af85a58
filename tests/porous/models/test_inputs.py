import numpy as np
from numpy.testing import assert_allclose
from skimage.measure import block_reduce

from helpers import generate_blobs
from lithoflow.porous.models.inputs import downsample_voxels


def test_downsample_voxels_averages_cubes():
    pore = generate_blobs((33, 40, 35), 0.3)
    expected = block_reduce(pore[:32, :, :34], 2, np.mean) * 2 - 1
    assert_allclose(downsample_voxels(pore, 2)[0], expected)
