"""``serve deploy`` on the local cluster, with a token, through an outage of the registry."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import requests
import yaml
from playwright.sync_api import expect

from helpers import find_free_port, generate_blobs, launch_chromium, run_cli_json, wait_until

pytestmark = pytest.mark.slow

SMALL_SETTINGS = ["samples=40", "packs.shape=24,24,24", "packs.diameter_voxels=6,10"]
SMALL_SETTINGS += ["models=knn", "trials=1"]
TOKEN = "a secret of some length"


@pytest.fixture
def server_url(stack, tmp_path):
    """Register the model ``served``, and deploy ``serving/serve.yaml`` with ``TOKEN``."""
    run_cli_json("run", "porous/quick", *SMALL_SETTINGS, "name=served")
    port = find_free_port()
    config = yaml.safe_load((Path(__file__).parents[2] / "serving/serve.yaml").read_text())
    config["http_options"]["port"] = port
    (application,) = config["applications"]
    application["args"] |= {"reserve": False, "cores": 1}
    application["runtime_env"] = {"env_vars": {"LITHOFLOW_TOKEN": TOKEN}}
    config_file = tmp_path / "serve.yaml"
    config_file.write_text(yaml.safe_dump(config))

    serve = Path(sys.executable).with_name("serve")
    address_option = ["-a", stack.get_url("dashboard")]
    subprocess.run([serve, "deploy", config_file, *address_option], check=True)
    yield f"http://127.0.0.1:{port}"
    subprocess.run([serve, "shutdown", "--yes", *address_option], check=True)


def is_server_ready(url):
    try:
        return requests.get(f"{url}/readyz").ok
    except requests.ConnectionError:
        return False


def request_prediction(url, model_name="served", token=TOKEN):
    file = io.BytesIO()
    np.save(file, generate_blobs((24, 24, 24), 0.4))
    return requests.post(
        f"{url}/v1/models/{model_name}/predict",
        files={"file": ("a.npy", file.getvalue())},
        headers={"Authorization": f"Bearer {token}"},
        timeout=120,
    )


def test_deployment_requires_token_and_survives_registry_outage(stack, server_url):
    wait_until(lambda: is_server_ready(server_url), timeout_s=180)
    assert request_prediction(server_url, token="wrong").status_code == 401
    expected = request_prediction(server_url).json()
    assert expected["model"] == "models:/served/1"
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto(server_url)
        page.locator("#token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#about h2")).to_contain_text("About", timeout=60_000)

    def is_outage_detected():
        # A request makes the server refresh its view of the registry.
        assert request_prediction(server_url).json() == expected
        return requests.get(f"{server_url}/readyz").json()["registry"] == "down"

    stack.kill("mlflow")
    wait_until(is_outage_detected, timeout_s=60)
    assert request_prediction(server_url).json() == expected
    assert request_prediction(server_url, "other").status_code == 503
    stack.start()
    assert request_prediction(server_url, "other").status_code == 404
