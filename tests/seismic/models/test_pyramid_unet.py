import pytest
import torch

from lithoflow.seismic.models.pyramid_unet import PyramidUNet


@pytest.mark.parametrize("pyramid_pooling", [True, False])
def test_receptive_field_spans_image_only_with_pyramid_pooling(pyramid_pooling):
    torch.manual_seed(0)
    image = torch.randn(1, 1, 30, 600, requires_grad=True)
    network = PyramidUNet(6, filters=8, pyramid_pooling=pyramid_pooling)

    logits = network.compute_image_logits(image)
    logits[..., 0].sum().backward()
    assert logits.shape == (1, 6, 30, 600)
    assert image.grad[..., -100:].any() == pyramid_pooling
