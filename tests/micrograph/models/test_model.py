"""Inference with a super-resolution model."""

from typing import get_args

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from lithoflow.errors import InputError
from lithoflow.micrograph.models import model as model_module
from lithoflow.micrograph.models.config import ArchitectureConfig
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.models.registry import NETWORK_TYPES, build_network
from lithoflow.micrograph.processing.resampling import upsample_bicubic
from lithoflow.micrograph.synthetic import generate_grains


def build_untrained_model(kind, ndim, scale, weight_noise=0.0):
    """Build a tiny model from its initial weights, with added Gaussian noise."""
    torch.manual_seed(0)
    config = ArchitectureConfig(kind=kind, filters=4, layers=2)
    weights = {
        name: (tensor + weight_noise * torch.randn_like(tensor)).numpy()
        for name, tensor in build_network(config, ndim, scale).state_dict().items()
    }
    return SuperResolutionModel.from_weights(config, ndim, scale, weights)


def test_registry_has_a_network_for_every_kind():
    assert set(NETWORK_TYPES) == set(get_args(ArchitectureConfig.model_fields["kind"].annotation))


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("shape", [(20, 27), (9, 12, 10)])
def test_untrained_compact_network_equals_bicubic_interpolation(scale, shape):
    image = generate_grains(shape, 0)
    interior = (slice(2 * scale, -2 * scale),) * len(shape)
    prediction = build_untrained_model("compact", len(shape), scale).upscale(image)
    assert_allclose(prediction[interior], upsample_bicubic(image, scale)[interior], atol=1e-5)


@pytest.mark.parametrize("kind", NETWORK_TYPES)
@pytest.mark.parametrize("shape", [(50, 41), (20, 17, 23)])
def test_upscale_is_independent_of_tile_size(kind, shape, monkeypatch):
    model = build_untrained_model(kind, len(shape), scale=2, weight_noise=0.2)
    image = generate_grains(shape, 0)
    expected = model.upscale(image)

    monkeypatch.setitem(model_module._TILE_SIZE_BY_NDIM, len(shape), 12)
    assert_allclose(model.upscale(image), expected, atol=0.005 * np.ptp(expected))


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("u1", 150, 30), ("u2", 300, 60_000), ("i2", 9000, -8000), ("f8", 1e-9, 0)],
)
def test_upscale_preserves_dtype_and_range(dtype, gain, offset):
    model = build_untrained_model("compact", ndim=2, scale=2, weight_noise=0.02)
    image = generate_grains((30, 30), 0)
    rounding_offset = 0.5 if np.issubdtype(dtype, np.integer) else 0
    rescaled_image = (gain * image.astype(float) + offset + rounding_offset).astype(dtype)

    prediction = model.upscale(rescaled_image)

    assert prediction.dtype == dtype
    assert_allclose((prediction.astype(float) - offset) / gain, model.upscale(image), atol=0.015)


def test_upscale_rejects_volume_for_model_of_images():
    model = build_untrained_model("compact", ndim=2, scale=2)
    with pytest.raises(InputError, match="the model was trained on images"):
        model.upscale(np.zeros((5, 5, 5)))
