"""Selection of the pore voxels of an image."""

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.porous import pore_space

PORE = np.arange(1000).reshape(10, 10, 10) % 5 == 0
GREY = np.arange(1000, dtype=np.uint16).reshape(10, 10, 10)


@pytest.mark.parametrize(
    ("pore_value", "solid_value", "dtype"),
    [
        (0, 1, np.int8),
        (1, 0, np.int64),
        (255, 0, np.uint8),
        (0, 65535, ">u2"),
        (0.1, 1, np.float32),
    ],
)
def test_pore_space_accepts_any_two_values(pore_value, solid_value, dtype):
    image = np.where(PORE, pore_value, solid_value).astype(dtype)
    assert np.array_equal(pore_space(image, str(pore_value)), PORE)
    assert np.array_equal(pore_space(image, pore_value), PORE)


def test_pore_space_defaults_to_true_for_boolean_image():
    assert np.array_equal(pore_space(PORE), PORE)
    assert np.array_equal(pore_space(PORE, "false"), ~PORE)


def test_pore_space_requires_pore_value_for_integer_image():
    with pytest.raises(InputError, match=r"0\.800 if 0 is pore, 0\.200 if 1 is pore"):
        pore_space(PORE.astype(np.uint8))


@pytest.mark.parametrize("pore", [None, 0])
def test_pore_space_requires_range_for_grey_image(pore):
    with pytest.raises(InputError, match=r"grey.*from 0 to 999.*0\.\.THRESHOLD"):
        pore_space(GREY, pore)


def test_pore_space_selects_label_lists_and_ranges():
    assert np.array_equal(pore_space(GREY % 4, "1, 3"), GREY % 2 == 1)
    assert pore_space(GREY, "0..99").mean() == 0.1


@pytest.mark.parametrize(
    ("image", "pore", "message"),
    [
        (PORE, 0, "boolean, so True is pore"),
        (GREY % 3, None, "if 2 is pore"),
        (GREY % 2, 255, "No voxel has the pore value 255"),
        (GREY % 2, "black", "pore is 'black'; expected a number"),
        (GREY, "9..1", "is empty"),
        (np.where(PORE, np.nan, 1), 1, "not finite"),
        (PORE[0], None, "2-D"),
        (PORE[:1], None, "a single slice"),
    ],
)
def test_pore_space_rejects_invalid_input(image, pore, message):
    with pytest.raises(InputError, match=message):
        pore_space(image, pore)
