"""Models that commit dfe8ae2 saved still load, predict the same, and are saved the same."""

import json

import numpy as np
import pytest
import safetensors.numpy

import lithoflow
from compatibility.snapshots import FIELDS, assert_contains, extract_archive

MODEL_NAMES = {
    "porous": "knn knn_euler forest svr lstm lstm_porosity cnn3d midplane residual",
    "micrograph": "compact_2d compact_3d published_relu_2d published_softplus_2d published_relu_3d",
    "seismic": "compact pyramid control",
    "strata": (
        "soundings_tagger soundings_rnn soundings_lstm soundings_gru soundings_transformer "
        "samples_tagger samples_knn samples_bayes samples_tree samples_forest samples_svm "
        "samples_mlp"
    ),
    "fracture": "joint lstm_softmax lstm_sigmoid",
}
MODELS = [(field, name) for field in FIELDS for name in MODEL_NAMES[field].split()]

# Keys whose values are prose. The fixtures store null for them.
PROSE_KEYS = {"notes", "reason"}


@pytest.fixture(scope="module")
def model_root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for field in FIELDS:
        extract_archive(f"models/{field}", directory / field)
    return directory


def remove_prose(value):
    if isinstance(value, dict):
        return {key: None if key in PROSE_KEYS else remove_prose(value[key]) for key in value}
    if isinstance(value, list):
        return [remove_prose(item) for item in value]
    return value


def pop_array_pair(actual, expected, key):
    """Remove an array from both predictions, check its dtype and shape, and return both."""
    stored = expected.pop(key)
    expected_array = np.array(stored["array"], stored["dtype"])
    actual_array = actual.pop(key)
    assert (actual_array.dtype, actual_array.shape) == (expected_array.dtype, expected_array.shape)
    return actual_array, expected_array


def assert_same_prediction(field, name, actual, expected):
    # The compact networks compute in bfloat16 on CPUs that support it. The fixtures are float32.
    may_use_bfloat16 = name.startswith("compact")
    tolerance = {"rtol": 1e-4, "atol": 1e-9}
    if field == "micrograph":
        max_grey_error = 0.5 if may_use_bfloat16 else 0.005
        images = pop_array_pair(actual, expected, "image")
        np.testing.assert_allclose(*images, atol=max_grey_error, rtol=0)
    elif field == "seismic":
        max_error = 0.003 if may_use_bfloat16 else 0.0003
        actual_classes, expected_classes = pop_array_pair(actual, expected, "classes")
        assert np.mean(actual_classes != expected_classes) <= max_error
        actual_entropy, expected_entropy = pop_array_pair(actual, expected, "entropy")
        assert np.mean(np.abs(actual_entropy - expected_entropy)) <= max_error
        tolerance = {"atol": max_error}
        if may_use_bfloat16:  # Rounding can reorder lines of similar entropy.
            assert len(actual.pop("label_next")) == len(expected.pop("label_next"))
    elif field == "strata":
        tolerance = {"atol": 0.002}  # Confidences are rounded.
    elif field == "fracture":
        tolerance = {"atol": 0.02}  # OpenCV's SIMD kernels can change the measured areas.
    assert_contains(remove_prose(actual), expected, **tolerance)


@pytest.mark.parametrize(("field", "name"), MODELS)
def test_stored_model_prediction(model_root, field, name):
    directory = model_root / field
    model = lithoflow.Model.open(directory / name)
    for case in json.loads((directory / f"{name}.json").read_text()):
        prediction = model.predict(directory / case["input"], **case["settings"])
        assert_same_prediction(field, name, dict(prediction), case["prediction"])


@pytest.mark.parametrize(("field", "name"), MODELS)
def test_stored_model_save_round_trip(model_root, tmp_path, field, name):
    original = model_root / field / name
    saved = tmp_path / "model"
    lithoflow.Model.open(original).save(saved)

    for file_name in "model.json", "scores.json":
        expected = json.loads((original / file_name).read_text())
        np.testing.assert_equal(json.loads((saved / file_name).read_text()), expected)
    expected_arrays = safetensors.numpy.load_file(original / "arrays.safetensors")
    actual_arrays = safetensors.numpy.load_file(saved / "arrays.safetensors")
    assert actual_arrays.keys() == expected_arrays.keys()
    for key, expected_array in expected_arrays.items():
        np.testing.assert_array_equal(actual_arrays[key], expected_array, key, strict=True)
