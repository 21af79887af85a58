"""The no-reference image quality metric NIQE."""

import numpy as np
import pytest
from scipy import stats

from lithoflow.micrograph.processing.niqe import NiqeModel, fit_asymmetric_gaussian
from lithoflow.micrograph.processing.resampling import downsample_bicubic, upsample_bicubic
from lithoflow.micrograph.synthetic import generate_grains


@pytest.mark.parametrize("shape", [0.8, 2])
def test_fit_asymmetric_gaussian_recovers_parameters(shape):
    values = stats.gennorm.rvs(shape, size=(1, 100_000), random_state=0)
    fitted_shape, mean, left_variance, right_variance = np.ravel(fit_asymmetric_gaussian(values))

    expected = [shape, values.var(), values.var()]
    assert [fitted_shape, left_variance, right_variance] == pytest.approx(expected, rel=0.06)
    assert abs(mean) < 0.05


def test_niqe_is_higher_for_blurred_image():
    niqe = NiqeModel.from_images(generate_grains((256, 256), seed) for seed in range(8))
    image = generate_grains((256, 256), 9)
    blurred_image = upsample_bicubic(downsample_bicubic(image, 4), 4)
    assert niqe.score_image(blurred_image) > 1.5 * niqe.score_image(image)
