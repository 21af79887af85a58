"""Training the networks, and restoring them from their weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lithoflow.ml.evaluation.regression import compute_rmse
from lithoflow.ml.lazy_array import LazyArray
from lithoflow.ml.nn.trainer import WorkerContext, get_best_weights, iterate_epochs
from lithoflow.porous.models.base import split_mean_and_std
from lithoflow.porous.models.registry import NETWORK_KINDS
from lithoflow.porous.training.task import build_network_task

OPTIMISATION_SETTINGS = {"batch": 16, "rate": 0.005, "schedule": "cosine", "epochs": 15}


def train_and_restore(architecture, inputs, targets):
    """Train on the first half. Return the restored predict function and its RMSE on the second."""
    settings = architecture | OPTIMISATION_SETTINGS
    half = len(targets) // 2
    train = inputs[:half], targets[:half]
    validation = inputs[half:], targets[half:]
    task = build_network_task(settings, train, validation, seed=0)
    *_, last_epoch = iterate_epochs(task, WorkerContext())

    predict = NETWORK_KINDS[settings["kind"]].restore(settings, get_best_weights(last_epoch.state))
    predictions, _ = split_mean_and_std(predict(inputs[half:]))
    rmse = compute_rmse(targets[half:], predictions)
    best_epoch_rmse = float(last_epoch.state["best_error"])
    assert rmse == pytest.approx(best_epoch_rmse, rel=1e-3), "restoring changed the network"
    return predict, rmse


@pytest.mark.parametrize(("kind", "shape"), [("cnn3d", (1, 16, 16, 16)), ("midplane", (3, 16, 16))])
def test_cnn_learns_mean_of_lazily_loaded_images(kind, shape):
    targets = np.random.default_rng(0).normal(size=160)

    def generate_image(index):
        return np.random.default_rng(index).normal(targets[index], 0.5, shape)

    images = LazyArray(generate_image, np.arange(len(targets)))
    architecture = {"kind": kind, "filters": 4, "dense": 16, "size": 16}
    predict, rmse = train_and_restore(architecture, images, targets)
    assert rmse < 0.25
    assert_allclose(predict(images[:1]), predict(images[:5])[:1], rtol=0)


def test_residual_network_learns_noise_level_and_stays_bounded():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1200, 1, 2))
    noise_stds = np.where(inputs[:, 0, 1] > 0, 0.4, 0.1)
    targets = np.tanh(inputs[:, 0, 0]) + rng.normal(size=len(inputs)) * noise_stds
    architecture = {"kind": "residual", "channels": [0, 1], "hidden": 16}
    predict, _ = train_and_restore(architecture, inputs, targets)

    means, stds = split_mean_and_std(predict(np.array([[[1, -1]], [[1, 1]], [[1e6, 0]]])))
    assert_allclose(means[:2], np.tanh(1), atol=0.1)
    assert_allclose(stds[:2], [0.1, 0.4], rtol=0.35)
    assert abs(means[2]) < 3
