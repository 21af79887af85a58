"""The alignment of high-resolution and low-resolution images."""

import pytest
from scipy import ndimage

from lithoflow.errors import InputError
from lithoflow.micrograph.processing.registration import align_pair
from lithoflow.micrograph.processing.resampling import downsample_bicubic, resize_bicubic
from lithoflow.micrograph.synthetic import generate_grains


@pytest.mark.parametrize(("magnification", "degrees"), [(3, 0), (3.7, 2), (2.4, -1)])
def test_align_pair_corrects_field_of_view_magnification_and_contrast(magnification, degrees):
    rock = generate_grains((600, 600), 2)
    low_resolution = resize_bicubic(rock, [round(600 / magnification)] * 2)
    high_resolution = 900 * ndimage.rotate(rock, degrees, reshape=False)[90:400, 210:560] + 50

    pair = align_pair(low_resolution, high_resolution, scale=3)

    assert pair.magnification == pytest.approx(600 / len(low_resolution), rel=0.003)
    assert pair.low_resolution.size > 0.85 * high_resolution.size / magnification**2
    residual = downsample_bicubic(pair.high_resolution, 3) - pair.low_resolution
    assert residual.std() < 0.06 * pair.low_resolution.std()


def test_align_pair_rejects_unrelated_images():
    low_resolution = downsample_bicubic(generate_grains((600, 600), 1), 3)
    with pytest.raises(InputError, match="cannot be aligned"):
        align_pair(low_resolution, generate_grains((500, 500), 2), scale=3)


def test_align_pair_rejects_swapped_images():
    image = generate_grains((300, 300), 1)
    with pytest.raises(InputError, match="check that data= names the high-resolution image"):
        align_pair(image, downsample_bicubic(image, 3), scale=3, magnification=1 / 3)
