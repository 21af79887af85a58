"""The training of a super-resolution network."""

import pytest

from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.processing.resampling import downsample_bicubic, upsample_bicubic
from lithoflow.micrograph.synthetic import generate_grains
from lithoflow.micrograph.training.config import NetworkTrainingConfig
from lithoflow.micrograph.training.task import build_training_task
from lithoflow.ml.nn.trainer import WorkerContext, get_best_weights, iterate_epochs

COMMON_SETTINGS = {
    "filters": 8,
    "layers": 2,
    "steps": 40,
    "epochs": 2,
    "blur": 0,
    "noise": 0,
    "variants": 1,
    "generated": 0.5,
}


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((40, 40, 40), {"side": 8, "rate": 0.01}),
        ((96, 96), {"kind": "published", "side": 12, "rate": 0.1, "steps": 150}),
    ],
)
def test_trained_network_outperforms_bicubic(shape, settings):
    image = generate_grains(shape, 0)
    flipped_image = image[::-1].copy()
    config = NetworkTrainingConfig(**COMMON_SETTINGS | settings)
    task = build_training_task([TrainingImage(image)], [TrainingImage(flipped_image)], 2, config)

    *_, last_epoch = iterate_epochs(task, WorkerContext())
    weights = get_best_weights(last_epoch.state)
    model = SuperResolutionModel.from_weights(config, len(shape), 2, weights)

    low_resolution = downsample_bicubic(flipped_image, 2)
    model_error = (model.upscale(low_resolution) - flipped_image).std()
    bicubic_error = (upsample_bicubic(low_resolution, 2) - flipped_image).std()
    assert model_error < 0.95 * bicubic_error
