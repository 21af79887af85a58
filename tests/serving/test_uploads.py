"""The parsing of request bodies, and the settings that are files."""

import numpy as np
import pytest
import requests

from helpers import load_registered_predictor


@pytest.mark.parametrize(
    ("request_options", "message"),
    [
        ({"json": {"array": [[1], [1, 2]]}}, "equal lengths"),
        ({"json": {"array": "scan.npy"}}, "0-D"),
        ({"files": {"other": b""}}, "form field `file`"),
        ({"files": [("file", b""), ("file", b"")]}, "file twice"),
        ({"files": {"file": b"", "other": b""}}, "other is a file"),
        ({"data": b"--", "headers": {"Content-Type": "multipart/form-data"}}, "form"),
    ],
)
def test_upload_rejects_malformed_body(server_url, request_options, message):
    response = requests.post(f"{server_url}/v1/models/packs/predict", **request_options)
    assert response.status_code == 422
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    ("dtype", "file_name", "message"),
    [
        (int, "scan.npy", "scan.npy: Specify the pore value"),
        (bool, "../../scan.tif", "../../scan.tif: cannot be read"),
        (object, "scan.npy", "scan.npy: "),  # NumPy stores objects as a pickle.
    ],
)
def test_upload_error_contains_client_file_name(upload_array, pack, dtype, file_name, message):
    response = upload_array(pack.astype(dtype), file_name=file_name)
    assert response.status_code == 422
    assert message in response.json()["detail"]


@pytest.mark.parametrize("key", ["labels", "top", "base"])
def test_upload_rejects_path_setting(
    upload_array, seismic_training_result, seismic_example_directory, key
):
    settings = {key: str(seismic_example_directory / "truth.npy")}
    response = upload_array(np.eye(64), "/v1/models/facies/predict", **settings)
    assert response.status_code == 422
    assert f"{key} is a path" in response.text


def test_upload_accepts_picks_as_file_only(
    server_url, fracture_training_result, fracture_video_directory
):
    url = f"{server_url}/v1/models/staging/predict"
    video_path = fracture_video_directory / "test01.mp4"
    picks_path = video_path.with_suffix(".picks.csv")
    video_part = {"file": (video_path.name, video_path.read_bytes())}
    picks_part = {"picks": ("p.csv", picks_path.read_bytes())}
    path_settings = {"picks": str(picks_path)}

    prediction = requests.post(url, files=video_part | picks_part).json()
    expected = load_registered_predictor("staging").predict_file(video_path, path_settings)
    assert prediction["frames"] == expected["frames"]

    response = requests.post(url, files=video_part, data=path_settings)
    assert response.status_code == 422
    assert "picks is a path" in response.text
