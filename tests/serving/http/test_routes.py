"""The routes for health, models and predictions."""

import numpy as np
import pytest
import requests
from pydantic import TypeAdapter

from helpers import run_cli_json
from lithoflow_serving.http import schemas


def test_health_routes_report_ok(server_url):
    assert requests.get(f"{server_url}/healthz").json() == {"status": "ok"}
    assert requests.get(f"{server_url}/readyz").json() == {"status": "ok", "registry": "up"}


def test_list_models_includes_registered_model(server_url):
    versions = requests.get(f"{server_url}/v1/models").json()["models"]
    assert "packs" in [version["name"] for version in versions]


def test_describe_model_includes_baseline(server_url):
    details = schemas.ModelDetails(**requests.get(f"{server_url}/v1/models/packs").json())
    assert "kozeny_carman" in [row["model"] for row in details.scores]


def test_predict_matches_cli_for_file_and_json(server_url, upload_array, pack, tmp_path):
    image = (~pack).astype(np.uint8)
    settings = {"pore": 0, "axis": 1, "voxel_size": "4um"}
    np.save(tmp_path / "scan.npy", image)
    arguments = [f"{key}={value}" for key, value in settings.items()]
    expected = run_cli_json("predict", "packs", tmp_path / "scan.npy", *arguments)
    del expected["input"]
    del expected["predictions"]

    assert upload_array(image, **settings).json() == expected
    body = {"array": image.tolist(), **settings}
    response = requests.post(f"{server_url}/v1/models/packs/predict?version=1", json=body)
    assert response.json() == expected


@pytest.mark.parametrize(
    ("path", "settings", "status", "message"),
    [
        ("/v1/models/pakcs/predict", {}, 404, "Did you mean packs?"),
        ("/v1/models/packs/predict", {"axes": 1}, 422, "Did you mean axis?"),
        ("/v1/models/packs/predict?version=x", {}, 422, "version: Input should"),
        ("/v1/models/packs/predict?download=true", {}, 422, "Omit download"),
    ],
)
def test_predict_reports_invalid_parameter(upload_array, pack, path, settings, status, message):
    response = upload_array(pack, path, **settings)
    assert response.status_code == status
    assert message in response.json()["detail"]


@pytest.mark.parametrize(
    ("field_name", "model_name"),
    [
        ("porous", "packs"),
        ("micrograph", "enlarger"),
        ("seismic", "facies"),
        ("strata", "layering"),
        ("fracture", "staging"),
    ],
)
def test_sample_input_prediction_matches_schema(server_url, field_name, model_name, request):
    request.getfixturevalue(f"{field_name}_training_result")
    model_url = f"{server_url}/v1/models/{model_name}"
    sample = requests.get(f"{model_url}/example")
    file_name = sample.headers["Content-Disposition"].split('"')[1]

    response = requests.post(f"{model_url}/predict", files={"file": (file_name, sample.content)})
    prediction = TypeAdapter(schemas.AnyPrediction).validate_json(response.content)
    assert prediction.model == f"models:/{model_name}/1"
