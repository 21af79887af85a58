"""PSNR and SSIM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.metrics import structural_similarity

from lithoflow.micrograph import compare, read_micrograph
from lithoflow.micrograph.processing.resampling import cast_grey_levels, upsample_bicubic


def test_compare_reproduces_bicubic_baseline_of_deeprock(public_data):
    directory = public_data / "micrographs/deeprock_sr"
    scores = []
    for image_id in range(10801, 10812):
        low_resolution = read_micrograph(directory / f"x4/{image_id}.png").pixels
        high_resolution = read_micrograph(directory / f"hr/{image_id}.png").pixels
        interpolated = cast_grey_levels(upsample_bicubic(low_resolution, 4), high_resolution.dtype)
        metrics = compare(interpolated, high_resolution)
        scores.append([metrics["psnr_db"], metrics["ssim"]])

    assert_allclose(np.mean(scores, axis=0), [30.81, 0.709], rtol=3e-3)


@pytest.mark.parametrize("shape", [(700, 400), (75, 70, 64), (6, 9)])
def test_ssim_over_strips_equals_ssim_of_whole_image(shape):
    rng = np.random.default_rng(0)
    reference = rng.integers(0, 128, shape, "u1")
    # The noise grows along the first axis, so that a wrongly weighted strip changes the mean.
    noise = (rng.random(shape).T * np.linspace(0, 127, shape[0])).T
    image = reference + noise.astype("u1")

    expected = structural_similarity(image, reference, win_size=7 if min(shape) > 6 else 5)
    assert compare(image, reference)["ssim"] == pytest.approx(expected, abs=1e-5)
