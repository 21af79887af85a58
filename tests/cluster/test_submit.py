"""``lithoflow submit`` against a single-node Ray cluster, which needs no external programs."""

import hashlib
import json
import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest
import requests

from helpers import COMMAND, find_free_port, generate_blobs, wait_until
from lithoflow import strata

CONFIGURATION_PREFIXES = ("RAY_", "MLFLOW_", "LITHOFLOW_")


@pytest.fixture
def environment(tmp_path):
    """The variables that the head and the client have in common."""
    home_directory = tmp_path / "user"
    home_directory.mkdir()
    # With this file in its home directory, Ray does not query the cloud metadata addresses.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(CONFIGURATION_PREFIXES)
    }
    return variables | {
        "HOME": str(home_directory),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback on every system
    }


@pytest.fixture
def dashboard_url(environment, tmp_path):
    """Start a Ray head with its job server on loopback."""
    dashboard_port = find_free_port()
    url = f"http://127.0.0.1:{dashboard_port}"
    head_environment = environment | {
        "RAY_preload_python_modules": "lithoflow.runtime.gc_tuning",
        # The head posts one report even with statistics disabled; this sends it to the head itself.
        "RAY_USAGE_STATS_REPORT_URL": f"{url}/discard",
    }
    log_file = tmp_path / "head.log"

    def is_ready():
        assert head.poll() is None, log_file.read_text()
        headers = {"Authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"}
        with suppress(requests.ConnectionError, KeyError):
            response = requests.get(f"{url}/api/v0/nodes", headers=headers)
            return response.ok and response.json()["data"]["result"]["result"]
        return False

    # Ray's sockets need a short path, which tmp_path is not.
    with (
        TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as ray_directory,
        log_file.open("wb") as log,
    ):
        command = [
            Path(sys.executable).with_name("ray"),
            *("start", "--head", "--block", "--num-cpus=2", "--disable-usage-stats"),
            *("--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"),
            *("--port=0", f"--dashboard-port={dashboard_port}", "--dashboard-agent-listen-port=0"),
            *("--min-worker-port=0", "--max-worker-port=0", f"--temp-dir={ray_directory}"),
        ]
        head = psutil.Popen(command, env=head_environment, stdout=log, stderr=log)
        try:
            wait_until(is_ready)
            yield url
        finally:
            kill_process_tree(head)


def kill_process_tree(root):
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    root.wait()


def test_submit_uploads_local_input_and_delivers_output(environment, dashboard_url, tmp_path):
    site_directory = tmp_path / "site"
    site_directory.mkdir()
    site = strata.generated_site(strata=3, soundings=0, boreholes=12, depth_m=10, logged=0.75)
    site.write(site_directory)
    state_directory = tmp_path / "state"
    output_directory = tmp_path / "layers"
    settings = [f"data={site_directory}", f"output={output_directory}"]
    settings += ["name=submitted", "folds=2", "samples.kind=knn"]

    process = subprocess.run(
        [*COMMAND, "submit", "strata/default", *settings, "--address", dashboard_url, "--json"],
        env=environment | {"LITHOFLOW_HOME": str(state_directory)},
        capture_output=True,
        text=True,
    )

    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["model"] == "models:/submitted/1"
    assert f"Job {result['job_id']}" in process.stderr
    assert f"Run {result['run_id']}" in process.stderr

    input_files = list(site_directory.glob("*.csv"))
    assert input_files
    for file in input_files:
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        assert (state_directory / "storage/inputs" / digest).exists()

    assert len((output_directory / "layers.csv").read_text().splitlines()) > 12
    assert str(output_directory) in process.stdout
    assert "storage://" not in process.stdout
    assert not list(state_directory.glob("storage/deliveries/*"))


def test_job_with_failed_input_delivers_other_results(environment, dashboard_url, tmp_path):
    np.save(tmp_path / "valid.npy", generate_blobs((20, 20, 20), 0.5))
    (tmp_path / "corrupt.npy").write_text("not an array")
    table_path = tmp_path / "k.csv"

    def run_on_cluster(home_name, *arguments):
        return subprocess.run(
            [*COMMAND, *arguments, "--address", dashboard_url, "--json"],
            env=environment | {"LITHOFLOW_HOME": str(tmp_path / home_name)},
            capture_output=True,
            text=True,
        )

    scans = [tmp_path / "valid.npy", tmp_path / "corrupt.npy"]
    process = run_on_cluster("state", "porous", "permeability", *scans, "-o", table_path)

    assert process.returncode == 2, process.stderr
    assert f"1 of 2 scans have no result.\n{scans[1]}: " in process.stderr
    result = json.loads(process.stdout)
    assert [scan["file"] for scan in result["scans"]] == list(map(str, scans))
    assert result["scans"][0]["axes"]["0"]["k_voxel2"] > 0
    assert len(table_path.read_text().splitlines()) == 3

    follower = run_on_cluster("other-state", "jobs", "follow", result["job_id"])
    assert json.loads(follower.stdout)["scans"] == result["scans"]
