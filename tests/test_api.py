"""Every field's ``generate``, ``learn`` and ``Model``, which start no Ray."""

import inspect
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

import lithoflow
from helpers import run_cli
from lithoflow import fracture, micrograph, porous, seismic, strata
from lithoflow.errors import InputError
from lithoflow.fields import FIELD_NAMES
from lithoflow.runtime.tracking.model_cache import load_cached_model
from lithoflow.runtime.tracking.promotion import promote_version

PACKS = [porous.generate(seed, (24, 24, 24), diameter_voxels=6 + seed / 4) for seed in range(24)]


@pytest.fixture(scope="module")
def measured_model():
    """A model of measurements that are ten times the network's estimate."""
    return porous.learn(PACKS, [10 * porous.estimate(pack)[0] for pack in PACKS])


def test_field_apis_import_neither_ray_nor_mlflow():
    code = (
        f"from lithoflow import {', '.join(FIELD_NAMES)}; import sys\n"
        f"for api in {', '.join(FIELD_NAMES)}: api.read, api.generate, api.learn\n"
        "print([name for name in ('ray', 'mlflow') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_porous_learn_from_measurements(measured_model):
    unseen_pack = porous.generate(99, (24, 24, 24), diameter_voxels=9)
    prediction = measured_model.predict(unseen_pack)
    assert prediction["k_voxel2"] == pytest.approx(10 * porous.estimate(unseen_pack)[0], rel=0.05)
    assert prediction["label"] == "measured_along_axis"
    assert measured_model.scores["test_rmse"] < measured_model.scores["kozeny_carman_test_rmse"]


def test_porous_learn_from_cubes_of_one_scan():
    scan = porous.generate(1, (56, 56, 56), diameter_voxels=8)
    model = porous.learn(scan, samples=30, cut={"size": 24})
    k = porous.permeability(scan).k_voxel2
    assert model.predict(scan)["k_voxel2"] == pytest.approx(k, rel=0.25)


def test_saved_and_registered_models_predict_identically(measured_model, tmp_path):
    measured_model.save(tmp_path / "model")
    np.save(tmp_path / "a.npy", PACKS[0])
    assert lithoflow.register(measured_model, "from-a-notebook") == "models:/from-a-notebook/1"
    for loaded_model in lithoflow.Model.open(tmp_path / "model"), lithoflow.load("from-a-notebook"):
        assert loaded_model.predict(tmp_path / "a.npy") == measured_model.predict(PACKS[0])
        assert loaded_model.scores == measured_model.scores
    with pytest.raises(InputError, match="exists already"):
        measured_model.save(tmp_path / "model")


def test_micrograph_model_scales_pixel_size_and_writes_files(tmp_path):
    network = {"filters": 8, "layers": 2, "steps": 60, "epochs": 1, "rate": 0.01, "generated": 0}
    model = micrograph.learn(micrograph.generate(1), scale=2, network=network)
    assert model.scores["test_gain_db"] > 0
    low_resolution = micrograph.generate(2, (20, 30))._replace(pixel_um=3)
    prediction = model.predict(low_resolution)
    assert (prediction["image"].shape, prediction["pixel_um"]) == ((40, 60), 1.5)
    micrograph.write_micrograph(tmp_path / "a.tif", low_resolution)
    model.predict(tmp_path / "a.tif", output=tmp_path / "b.tif")
    assert (micrograph.read(tmp_path / "b.tif").pixels == prediction["image"]).all()
    with pytest.raises(InputError, match="No solver can verify a micrograph model"):
        model.predictor.verify([tmp_path / "a.tif"], {})


def test_seismic_learn_from_arrays():
    survey, labels = seismic.generate(1, (30, 60, 32))
    volume = seismic.read(survey.read(), labels.read_block(survey.full_block))
    network = {"filters": 8, "steps": 100, "epochs": 1, "rate": 0.02}
    model = seismic.learn(volume, test="inline_15", network=network)
    assert model.scores["test_accuracy"] > 0.5
    assert model.predict(volume)["classes"].shape == (30, 60, 32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: porous.learn(PACKS[:1] * 10), "1 independent groups"),
        (lambda: porous.learn(PACKS, [1, 2]), "a value for each of the 24"),
        (lambda: porous.learn(PACKS, range(24)), "not positive"),
        (lambda: porous.learn([PACKS[0].astype("u1")]), "expected a boolean array"),
        (lambda: porous.learn([*PACKS, np.ones((24,) * 3, bool)], sides="periodic"), "no solid"),
        (lambda: porous.segment(np.ones((8, 8, 8)), smoothing="box"), "smoothing is one of"),
        (lambda: porous.learn(PACKS, sied="wall"), "Unknown setting sied"),
        (lambda: micrograph.generate(shape=(0, 5)), "positive sizes"),
        (lambda: micrograph.learn([]), "sharp has no images"),
        (lambda: seismic.read(np.eye(9), np.eye(8)), "The labels"),
        (lambda: seismic.learn(seismic.read(np.eye(9))), "0 labelled traces"),
        (lambda: seismic.learn([]), "labelled is empty"),
        (lambda: fracture.read("a.mp4", [3, 2, 1]), "three times in order"),
        (lambda: fracture.learn([fracture.generate(height=180, seconds=20)], every_s=2), "same"),
    ],
)
def test_invalid_input_error_names_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_model_cache_skips_mlflow_and_follows_promotion(measured_model, tmp_path):
    np.save(tmp_path / "a.npy", PACKS[0])
    for _ in range(2):
        lithoflow.register(measured_model, "cached")
    assert load_cached_model("cached")[0] == "models:/cached/1"
    process = run_cli("predict", "cached", tmp_path / "a.npy", PYTHONPROFILEIMPORTTIME="1")
    assert (process.returncode, "numba" in process.stderr, "mlflow" in process.stderr) == (
        0,
        True,
        False,
    )
    promote_version("cached/2", force=True)
    assert load_cached_model("cached")[0] == "models:/cached/2"


def test_package_lists_version_and_public_names():
    assert lithoflow.__version__ == version("lithoflow")
    assert {"Model", "load", "register", "__version__", *FIELD_NAMES} <= set(dir(lithoflow))


@pytest.mark.parametrize("package", [lithoflow, porous, micrograph, seismic, strata, fracture])
def test_public_functions_are_listed_and_documented(package):
    assert set(package.__all__) <= set(dir(package))
    missing_sections = []
    for name in package.__all__:
        function = getattr(package, name)
        if not inspect.isfunction(function):
            continue
        signature = inspect.signature(function)
        sections = ["Args:", "Raises:"] if signature.parameters else []
        if signature.return_annotation is not None:
            sections.append("Returns:")
        missing_sections += [(name, title) for title in sections if title not in function.__doc__]
    assert missing_sections == []
