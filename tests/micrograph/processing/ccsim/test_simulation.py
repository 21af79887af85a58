"""Cross-correlation simulation."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.micrograph import simulate
from lithoflow.micrograph.processing.ccsim.statistics import compare_realisation
from lithoflow.micrograph.synthetic import generate_grains

GREY_IMAGE = (40_000 * generate_grains((240, 200), 3)).astype(np.uint16)
CATEGORICAL_IMAGE = np.uint8(
    generate_blobs((150, 150), 0.3, 3) * 1 + generate_blobs((150, 150), 0.6, 3) * 4
)
BINARY_VOLUME = generate_blobs((48, 48, 48), 0.3, 2)


def test_simulate_continues_periodic_pattern_without_seams():
    row, column = np.indices((100, 100))
    pixels = simulate(row % 7 * 5 + column % 5, (230, 171), candidates=2).pixels
    assert_array_equal(pixels[7:, 5:], pixels[:-7, :-5])


@pytest.mark.parametrize(
    ("source", "shape"),
    [(GREY_IMAGE, (500, 333)), (CATEGORICAL_IMAGE, (300, 300)), (BINARY_VOLUME, (60, 50, 70))],
    ids=["grey", "categorical", "volume"],
)
def test_simulate_reproduces_source_statistics_without_copying(source, shape):
    realisation = simulate(source, shape, seed=1)
    assert realisation.pixels.shape == shape
    assert realisation.pixels.dtype == source.dtype
    assert np.isin(realisation.pixels, source).all()

    metrics = compare_realisation(realisation, source)
    assert abs(metrics["porosity"] - metrics["source_porosity"]) < 0.02
    assert metrics["histogram_distance"] < 0.08
    assert metrics["variogram_error"] < 0.2
    assert metrics["largest_copy_share"] < 0.05

    assert_array_equal(simulate(source, shape, seed=1).pixels, realisation.pixels)
    assert (simulate(source, shape, seed=2).pixels != realisation.pixels).any()


def test_simulate_preserves_and_conditions_on_known_pixels():
    source = generate_blobs((200, 200), 0.5, 5)
    ground_truth = generate_blobs((120, 120), 0.5, 5, seed=1)
    is_unknown = np.random.default_rng(0).random(ground_truth.shape) > 0.03

    pixels = simulate(source, known=np.ma.array(ground_truth, mask=is_unknown), block=20).pixels

    assert_array_equal(pixels[~is_unknown], ground_truth[~is_unknown])
    assert np.mean(pixels == ground_truth) > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": (9, 9, 9)}, "is incompatible with a source"),
        ({"block": 150}, "smaller than the source"),
        ({"known": np.ma.array(np.full((9, 9), 3))}, "contains 3, which is not a valid value"),
        ({"shape": (10**6, 10**6)}, "GB of memory"),
    ],
)
def test_simulate_rejects_invalid_settings(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(CATEGORICAL_IMAGE, **settings)
