"""The sampling of training patches."""

import numpy as np
from numpy.testing import assert_array_equal

from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.training.augmentation import PatchSampler
from lithoflow.micrograph.training.config import DegradationConfig


def test_patch_sampler_keeps_measured_pairs_aligned():
    low_resolution = np.random.default_rng(0).random((12, 15, 11), "f4")
    image = TrainingImage(np.kron(low_resolution, np.ones((3, 3, 3))), low_resolution)
    sampler = PatchSampler([image], scale=3, patch_size=8, degradation=DegradationConfig(), seed=0)

    for sample_index in range(20):
        patch, target = sampler.sample_patch(sample_index)
        assert_array_equal(target[::3, ::3, ::3], patch)
