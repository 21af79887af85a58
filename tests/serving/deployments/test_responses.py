"""Predictions as JSON and as ZIP archives."""

import io
from zipfile import ZipFile

import numpy as np
import requests

from helpers import load_registered_predictor
from lithoflow.seismic import open_survey


def test_seismic_json_matches_archive(
    server_url, seismic_training_result, seismic_example_directory, tmp_path
):
    url = f"{server_url}/v1/models/facies/predict"
    files = {"file": ("survey.sgy", (seismic_example_directory / "survey.sgy").read_bytes())}
    classes = np.array(requests.post(url, files=files).json()["classes"])
    assert np.mean(classes == np.load(seismic_example_directory / "truth.npy")) > 0.93

    response = requests.post(f"{url}?download=true", files=files)
    with ZipFile(io.BytesIO(response.content)) as archive:
        assert {"entropy.sgy", "horizons/top_1.txt", "summary.json"} < set(archive.namelist())
        exported_classes = open_survey(archive.extract("classes.sgy", tmp_path)).read()
    np.testing.assert_array_equal(exported_classes, classes)


def test_micrograph_response_matches_predictor(upload_array, micrograph_training_result):
    image = np.random.default_rng(0).integers(0, 256, (9, 12), np.uint8)
    prediction = upload_array(image, "/v1/models/enlarger/predict", pixel_size="3um").json()
    assert prediction["pixel_um"] == 1.5
    expected_image = load_registered_predictor("enlarger").model.upscale(image)
    assert np.abs(prediction["image"] - expected_image).max() <= 1


def test_strata_response_uses_file_stem_as_hole_id(server_url, strata_training_result, tmp_path):
    url = f"{server_url}/v1/models/layering/predict"
    path = tmp_path / "CPT 7.csv"
    path.write_text("Tiefe;qc (MPa)\n0,5;1\n1,5;1\n2,5;6\n3,5;6\n")
    files = {"file": (path.name, path.read_bytes())}
    settings = {"columns.depth_m": "Tiefe"}

    layers = requests.post(url, files=files, data=settings).json()["layers"]
    assert layers == load_registered_predictor("layering").predict_file(path, settings)["layers"]
    assert layers[0]["hole_id"] == "CPT 7"

    response = requests.post(f"{url}?download=true", files=files, data=settings)
    with ZipFile(io.BytesIO(response.content)) as archive:
        assert {"layers.ags", "review.csv"} < set(archive.namelist())
