"""The input checks of ``learn``."""

import pytest

from lithoflow import micrograph
from lithoflow.errors import InputError

IMAGE = micrograph.generate(0, (96, 96))
VOLUME = micrograph.generate(1, (16, 16, 16))


@pytest.mark.parametrize(
    ("images", "settings", "message"),
    [
        ([IMAGE, VOLUME], {}, "has both images and volumes"),
        ([IMAGE], {"pairs": [IMAGE, IMAGE]}, "pairs has 2 images"),
        ([IMAGE, IMAGE], {}, "image 1 is the same image as image 0"),
        ([IMAGE], {"test": "image 1"}, "names no image"),
        ([IMAGE], {"pairs": IMAGE, "realisations": 1}, "cannot be combined with pairs"),
    ],
)
def test_learn_rejects_inconsistent_inputs(images, settings, message):
    with pytest.raises(InputError, match=message):
        micrograph.learn(images, scale=2, **settings)
