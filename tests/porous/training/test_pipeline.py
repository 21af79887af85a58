"""The training pipeline, as `learn` runs it."""

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow import porous
from lithoflow.errors import InputError

IMAGES = [generate_blobs((16, 18, 20), 0.5 + seed / 50, seed=seed) for seed in range(10)]
FEW_EPOCHS = {"epochs": 2}


def test_learn_simulates_listed_images_along_every_axis():
    scores = porous.learn(IMAGES, axis="all", residual=FEW_EPOCHS).scores
    assert scores["flowing_samples"] == 3 * len(IMAGES)
    assert scores["test_samples"] == 3 * 3, "the axes of one image are in one split"


def test_learn_along_axis_equals_learn_on_moved_images():
    moved_images = [np.moveaxis(image, 2, 0) for image in IMAGES]
    expected = porous.learn(moved_images, residual=FEW_EPOCHS).scores
    assert porous.learn(IMAGES, axis=2, residual=FEW_EPOCHS).scores == expected


def test_learn_selects_among_listed_models():
    scores = porous.learn(IMAGES, models=["knn", "svr_porosity"], trials=4).scores
    validation_errors = scores["knn_validation_rmse"], scores["svr_porosity_validation_rmse"]
    assert scores["validation_rmse"] == min(validation_errors)
    assert "residual_test_rmse" not in scores


@pytest.mark.parametrize("model_name", ["cnn3d", "midplane"])
def test_learn_trains_image_model(model_name):
    model = porous.learn(IMAGES, models=[model_name], **{model_name: FEW_EPOCHS})
    assert model.scores["test_rmse"] == model.scores[f"{model_name}_test_rmse"]
    assert model.predict(IMAGES[0])["k_voxel2"] > 0


def test_learn_passes_max_steps_to_solver():
    with pytest.raises(InputError, match="did not converge in 2 steps"):
        porous.learn(IMAGES, max_steps=2)


def test_learn_rejects_image_in_two_groups():
    images = [*IMAGES, IMAGES[3]]
    with pytest.raises(InputError, match=r"pores\[10\] is the same image as pores\[3\]"):
        porous.learn(images, np.ones(len(images)), groups=range(len(images)))


def test_learn_rejects_measurements_along_two_axes():
    with pytest.raises(InputError, match="axis=0,1: a measured sample has one axis"):
        porous.learn(IMAGES, np.ones(len(IMAGES)), axis=[0, 1])
