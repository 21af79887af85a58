"""Porosity, specific surface and Euler number, against SciPy and scikit-image."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage.measure import euler_number

from lithoflow.porous import features


def compute_reference_features(pore):
    surface = pore & ~ndimage.binary_erosion(pore, border_value=1)
    return pore.mean(), surface.sum() / max(pore.sum(), 1), euler_number(pore, connectivity=1)


def stack_sequences(result):
    return np.column_stack(list(result.sequences.values()))


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7), fill=st.nothing()),
    st.integers(0, 2),
)
def test_features_match_reference_on_random_images(pore, axis):
    result = features(pore, axis)

    expected_by_slice = [compute_reference_features(plane) for plane in np.moveaxis(pore, axis, 0)]
    assert_allclose(stack_sequences(result), expected_by_slice)
    volume_features = (result.porosity, result.specific_surface, result.euler)
    assert_allclose(volume_features, compute_reference_features(pore))


def test_features_match_reference_on_berea(berea):
    expected_by_slice = [compute_reference_features(plane) for plane in berea[:6]]
    assert_allclose(stack_sequences(features(berea[:6])), expected_by_slice)


def test_features_give_zero_surface_for_solid_slice():
    assert features(np.zeros((1, 3, 3), bool)).sequences["specific_surface"].tolist() == [0]
