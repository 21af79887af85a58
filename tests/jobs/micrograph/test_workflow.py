"""The micrograph recipes, and prediction and evaluation with their registered models."""

import re

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers import evaluate_registered_model, load_registered_predictor, run_cli_json, run_recipe
from lithoflow.errors import InputError
from lithoflow.micrograph import Micrograph, learn, read_micrograph, write_micrograph
from lithoflow.micrograph.inference import predictor as predictor_module
from lithoflow.micrograph.synthetic import generate_grains
from lithoflow.progress import ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor
from lithoflow.runtime.tracking.client import tracking_uri
from lithoflow.threads import limit_threads

MODEL_NAME = "enlarger"
INPUT_IMAGE = (50_000 * generate_grains((40, 56), 7)).astype(np.uint16)


def test_recipe_aligns_pairs_and_outperforms_bicubic(micrograph_training_result):
    result = micrograph_training_result
    assert result["metrics"]["test_gain_db"] > 0.5
    assert [row["model"] for row in result["scores"]] == ["bicubic", "compact"]
    assert re.search(r"magnification of (1\.99|2\.00)", result["notes"][-1])


def test_learn_and_recipe_give_same_metrics(
    micrograph_training_result, image_pair_directory, micrograph_network_settings
):
    images = [read_micrograph(path) for path in sorted(image_pair_directory.glob("high/*"))]
    pairs = [read_micrograph(path) for path in sorted(image_pair_directory.glob("low/*"))]

    # The recipe's worker has one CPU, and the thread count affects rounding in training.
    with limit_threads(1):
        model = learn(images, pairs, scale=2, test="image 2", network=micrograph_network_settings)

    expected = dict(micrograph_training_result["metrics"])
    assert expected.pop("set_aside_samples") == 0
    assert model.scores == pytest.approx(expected, rel=1e-6)


@pytest.mark.usefixtures("micrograph_training_result")
def test_predict_preserves_bit_depth_and_updates_pixel_size(tmp_path):
    write_micrograph(tmp_path / "a.tif", Micrograph(INPUT_IMAGE, pixel_um=0.5))

    result = run_cli_json("predict", MODEL_NAME, tmp_path / "a.tif", "-o", tmp_path / "b.tif")

    image = read_micrograph(result["output_path"])
    assert image.pixels.shape == (80, 112)
    assert image.pixel_um == 0.25
    expected = load_registered_predictor(MODEL_NAME).predict(INPUT_IMAGE, {})["image"]
    assert_array_equal(image.pixels, expected, strict=True)


def test_mlflow_pyfunc_matches_predictor(micrograph_training_result):
    mlflow.set_tracking_uri(tracking_uri())
    pyfunc_model = mlflow.pyfunc.load_model(micrograph_training_result["model"])

    (prediction,) = pyfunc_model.predict(INPUT_IMAGE[None].astype("f4"))["image"]

    expected = load_registered_predictor(MODEL_NAME).predict(INPUT_IMAGE, {})["image"]
    assert_allclose(prediction, expected, atol=1)


@pytest.mark.usefixtures("micrograph_training_result")
def test_export_of_directory_runs_on_ray_and_is_atomic(tmp_path, monkeypatch):
    predictor = load_registered_predictor(MODEL_NAME)
    input_directory = tmp_path / "in"
    input_directory.mkdir()
    images = {"a.png": INPUT_IMAGE, "b.npy": INPUT_IMAGE.T / 3}
    for name, pixels in images.items():
        write_micrograph(input_directory / name, Micrograph(pixels))

    monkeypatch.setattr(predictor_module, "_LARGE_JOB_BYTES", 0)
    with RayExecutor(ignore_progress) as executor:
        predictor.export(input_directory, {}, tmp_path / "out", executor.map_batches)
    for name, pixels in images.items():
        exported = read_micrograph(tmp_path / "out" / name).pixels
        assert_allclose(exported, predictor.model.upscale(pixels), atol=30)

    (input_directory / "c.tif").write_bytes(b"II*\0")
    with pytest.raises(InputError, match=r"c\.tif"):
        predictor.export(input_directory, {}, tmp_path / "failed")
    assert not (tmp_path / "failed").exists()


def test_evaluate_reproduces_test_metrics_and_reports_training_overlap(
    micrograph_training_result, image_pair_directory
):
    images = image_pair_directory / "high"
    pairs = image_pair_directory / "low"

    result = evaluate_registered_model(MODEL_NAME, f"data={images}/2.tif", f"pairs={pairs}/2.png")
    expected_psnr_db = micrograph_training_result["metrics"]["test_psnr_db"]
    assert result["metrics"]["psnr_db"] == pytest.approx(expected_psnr_db)

    result = evaluate_registered_model(MODEL_NAME, f"data={images}", f"pairs={pairs}")
    assert re.search("2 of 3 evaluated images.* training data", result["notes"][-1])


@pytest.mark.slow
@pytest.mark.usefixtures("cluster")
def test_published_recipe_compares_three_models_and_supports_fine_tuning(image_pair_directory):
    overrides = [
        f"data={image_pair_directory}/high",
        "network.filters=8",
        "network.layers=4",
        "network.steps=40",
        "network.epochs=2",
        "network.batch=8",
        "gpus_per_worker=0",
        "cpus_per_worker=1",
    ]
    recipe = "micrograph/published"

    result = run_recipe(recipe, "name=vdsr", "scale=2", "realisations=2", *overrides)
    model_names = [row["model"] for row in result["scores"]]
    assert model_names == ["bicubic", "published", "with_realisations"]
    assert np.isfinite([list(row.values())[1:] for row in result["scores"]]).all()

    # With a negligible learning rate, the fine-tuned model scores the same as its parent.
    fine_tuned = run_recipe(recipe, "init=vdsr", "realisations=0", *overrides, "network.rate=1e-9")
    expected_psnr_db = pytest.approx(result["metrics"]["test_psnr_db"], abs=0.01)
    assert fine_tuned["metrics"]["test_psnr_db"] == expected_psnr_db
    assert fine_tuned["metrics"]["init_test_psnr_db"] == expected_psnr_db


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pairs={directory}/low/1.png", "0.tif: has no counterpart"),
        ("test=7", "names no image"),
        ("test=0,1,2.tif", "holds out every image"),
        ("scale=5", "scale=5"),
    ],
)
def test_recipe_rejects_invalid_settings_before_starting(image_pair_directory, override, message):
    with pytest.raises(InputError, match=message):
        run_recipe(
            "micrograph/default",
            f"data={image_pair_directory}/high",
            override.format(directory=image_pair_directory),
        )
