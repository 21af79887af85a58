"""Bicubic resizing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from lithoflow.micrograph.processing.resampling import resize_bicubic

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(SHAPES, SHAPES)
def test_resize_bicubic_matches_pillow(input_shape, output_shape):
    image = np.random.default_rng(0).random(input_shape, "f4")
    height, width = output_shape
    expected = Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC)
    assert_allclose(resize_bicubic(image, output_shape), expected, atol=1e-5)
