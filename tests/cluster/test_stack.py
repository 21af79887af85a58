"""Jobs on the local cluster, whose nodes share no file system."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient

from helpers import (
    BackgroundCommand,
    generate_blobs,
    load_registered_predictor,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    wait_until,
)
from lithoflow.micrograph.synthetic import generate_grains
from lithoflow.runtime.compute.job_client import PAYLOAD_FILE, JobClient
from lithoflow.runtime.storage.path import StoragePath, get_storage_root

pytestmark = pytest.mark.slow

SMALL_SETTINGS = ["samples=40", "packs.shape=24,24,24", "packs.diameter_voxels=6,10"]
SMALL_SETTINGS += ["models=knn", "trials=1"]
SMALL_RUN_ENTRYPOINT = ["--", "lithoflow", "run", "porous/quick", *SMALL_SETTINGS]

# Every Ray Data task calls this function.
FAILING_OVERRIDE = """

def download_inputs(staged_inputs):
    raise InputError("changed code")
"""


@pytest.fixture
def address_option(stack):
    return ["--address", stack.get_url("dashboard")]


@pytest.fixture
def prediction_paths(field, request, tmp_path):
    """An input for a model of ``field``, and the name of the output."""
    match field:
        case "porous":
            np.save(tmp_path / "scan.npy", generate_blobs((40, 40, 40), 0.4))
            return tmp_path / "scan.npy", "k.json"
        case "micrograph":
            np.save(tmp_path / "grey.npy", generate_grains((64, 64), 0))
            return tmp_path / "grey.npy", "upscaled.npy"
        case "seismic":
            run_cli_json("seismic", "generate", "-o", tmp_path / "survey", "--shape", "30,40,128")
            return tmp_path / "survey/survey.sgy", "facies"
        case "strata":
            return request.getfixturevalue("site_directory"), "layers.csv"
        case "fracture":
            return request.getfixturevalue("fracture_video_directory") / "test01.mp4", "stages.csv"


def run_ray_job_submit(*arguments, variables=None):
    """Run ``ray job submit``, with additional environment ``variables`` in the job."""
    command = [Path(sys.executable).with_name("ray"), "job", "submit"]
    if variables:
        command += ["--runtime-env-json", json.dumps({"env_vars": variables})]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def list_uploaded_blobs():
    """Return the modification time of each uploaded file, by path. Manifests are omitted."""
    files = (get_storage_root() / "inputs").list_files()
    return {file.path: file.mtime for file in files if file.extension != "json"}


def read_output_files(directory):
    """Return the contents of the files in a directory tree, except HTML reports."""
    files = [path for path in directory.rglob("*") if path.suffix not in ("", ".html")]
    return {file.relative_to(directory): file.read_bytes() for file in files}


def list_log_files(stack, home):
    """List the logs of the client and of all services, and the payloads of the jobs."""
    files = [*home.glob("logs/*")]
    files += stack.directory.glob("*.log")
    files += stack.directory.glob("*/.local/**/*.log")
    for ray_directory in stack.directory.glob("*/ray"):
        for directory, _, names in os.walk(ray_directory):
            for name in names:
                if "/logs" in directory or name == PAYLOAD_FILE:
                    files.append(Path(directory, name))
    return files


@pytest.mark.parametrize("field", ["porous", "micrograph", "seismic", "strata", "fracture"])
def test_quick_recipe_trains_and_remote_prediction_matches_local(
    stack, address_option, field, prediction_paths, tmp_path
):
    model_uri = run_cli_json("submit", f"{field}/quick")["model"]
    assert model_uri == f"models:/{field}-quick/1"
    example, settings = load_registered_predictor(model_uri).make_input_example()
    mlflow.set_tracking_uri(stack.get_url("mlflow"))
    assert len(mlflow.pyfunc.load_model(model_uri).predict(example[np.newaxis], settings)) == 1

    input_path, output_name = prediction_paths
    local_output = tmp_path / "local" / output_name
    remote_output = tmp_path / "remote" / output_name
    for output, options in [(local_output, []), (remote_output, address_option)]:
        output.parent.mkdir()
        process = run_cli("predict", model_uri, input_path, "-o", output, *options)
        assert process.returncode == 0, process.stderr
        assert ("(Ray Data)" in process.stderr) == bool(options)
        assert "storage://" not in process.stdout

    local_files = read_output_files(local_output.parent)
    remote_files = read_output_files(remote_output.parent)
    assert local_files.keys() == remote_files.keys()
    match field:
        case "porous":
            local_prediction = json.loads(local_output.read_text())
            remote_prediction = json.loads(remote_output.read_text())
            assert remote_prediction["input"] == str(input_path)
            assert remote_prediction["k_voxel2"] == pytest.approx(local_prediction["k_voxel2"])
        case "micrograph":
            assert np.allclose(np.load(local_output), np.load(remote_output), atol=1e-5)
        case "strata" | "fracture":
            pd.testing.assert_frame_equal(pd.read_csv(local_output), pd.read_csv(remote_output))
        case "seismic":
            assert local_files == remote_files


def test_submit_uploads_table_of_images_once_and_matches_run(address_option, tmp_path):
    scan_directory = tmp_path / "my scans"
    scan_directory.mkdir()
    rows = ["image,k_voxel2"]
    for index in range(30):
        image = generate_blobs((20, 20, 20), 0.3 + index / 100, seed=index)
        np.save(scan_directory / f"{index}.npy", image)
        rows.append(f"my scans/{index}.npy,{0.01 * (index + 1)}")
    table = tmp_path / "k.csv"
    table.write_text("\n".join(rows))

    recipe = ["porous/default", f"data={table}", "models=knn", "trials=1", "name=table"]
    result = run_cli_json("submit", *recipe)
    embedded_result = run_cli_json("run", *recipe, LITHOFLOW_CPUS="2")
    assert result["metrics"] == pytest.approx(embedded_result["metrics"])

    blobs_before = list_uploaded_blobs()
    shutil.copytree(scan_directory, tmp_path / "copy")
    run_cli_json("predict", "table", tmp_path / "copy/3.npy", *address_option)
    assert list_uploaded_blobs() == blobs_before

    lineage = run_cli_json("models", "show", result["model"])["lineage"]
    assert lineage["dataset"]["location"] == f"s3://lithoflow/storage/{result['run_id']}/samples"
    assert len(lineage["sources"]) == 31
    assert lineage["sources"][0]["path"] == str(table)

    shutil.rmtree(scan_directory)
    assert run_cli_json("submit", "--from", result["model"])["metrics"] == result["metrics"]


def test_job_reads_and_writes_bucket_without_uploading(address_option, tmp_path):
    scan_uris = [f"s3://lithoflow/our scans/{index}.npy" for index in range(2)]
    for index, uri in enumerate(scan_uris):
        local_file = tmp_path / f"{index}.npy"
        np.save(local_file, generate_blobs((24, 24, 24), 0.4, seed=index))
        StoragePath.from_location(uri).copy_from(StoragePath.from_location(local_file))
    blob_count = len(list_uploaded_blobs())
    command = ["porous", "permeability"]
    expected_k = run_cli_json(*command, tmp_path / "1.npy")["axes"]["0"]["k_voxel2"]

    table_uri = "s3://lithoflow/k.csv"
    scans = run_cli_json(*command, *scan_uris, "-o", table_uri, *address_option)["scans"]
    assert [scan["file"] for scan in scans] == scan_uris
    assert scans[1]["axes"]["0"]["k_voxel2"] == pytest.approx(expected_k)
    assert len(StoragePath.from_location(table_uri).read().splitlines()) == 3

    vtk_command = [*command, scan_uris[1], "--vtk", tmp_path / "flow.vti", *address_option]
    remote_k = run_cli_json(*vtk_command)["axes"]["0"]["k_voxel2"]
    assert remote_k == pytest.approx(expected_k, rel=0.005)
    assert "exists already" in run_cli_expecting_error(*vtk_command)
    assert len(list_uploaded_blobs()) == blob_count


def test_submit_sends_local_code_to_workers(stack, tmp_path):
    for package in Path(__file__).parents[2].glob("*/lithoflow*"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, tmp_path / package.name, ignore=ignore)
    with (tmp_path / "lithoflow/runtime/storage/staging.py").open("a") as file:
        file.write(FAILING_OVERRIDE)

    process = run_cli("submit", "porous/quick", *SMALL_SETTINGS, PYTHONPATH=str(tmp_path))
    assert process.returncode == 2, process.stderr
    assert "Error: changed code" in process.stderr


def test_job_can_be_listed_stopped_and_resumed(stack):
    settings = [*SMALL_SETTINGS, "samples=600", "packs.shape=40,32,32", "name=stopped"]
    job_id = run_cli_json("submit", "porous/quick", *settings, "--detach")["job_id"]
    follower = BackgroundCommand("jobs", "follow", job_id)
    run_id = follower.wait_for_line("Run ").split()[1]
    wait_until((get_storage_root() / run_id / "samples").list_files)

    statuses = {job["job_id"]: job["status"] for job in run_cli_json("jobs")["jobs"]}
    assert statuses[job_id] == "RUNNING"
    assert "is still running" in run_cli_expecting_error("run", "--resume", run_id)

    assert run_cli_json("jobs", "stop", job_id)["status"] == "STOPPED"
    assert f"--resume {run_id}" in follower.wait_for_error()
    assert MlflowClient(stack.get_url("mlflow")).get_run(run_id).info.status == "KILLED"
    assert run_cli_json("submit", "--resume", run_id)["model"] == "models:/stopped/1"


def test_ray_job_submit_runs_installed_code(stack):
    process = run_ray_job_submit(*SMALL_RUN_ENTRYPOINT, "name=plain")
    assert "Model: models:/plain/1" in process.stdout


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LITHOFLOW_STORAGE": "/tmp/private"}, "cannot use the storage /tmp/private"),
        ({"MLFLOW_TRACKING_URI": "sqlite:////nowhere/x.db"}, "cannot reach the tracking store"),
    ],
)
def test_preflight_names_each_failing_node_before_run_starts(stack, variables, message):
    process = run_ray_job_submit(*SMALL_RUN_ENTRYPOINT, "name=preflight", variables=variables)
    assert process.returncode != 0
    failing_nodes = set(re.findall(rf"Node \S+ \((\w+)\) {message}", process.stdout))
    assert len(failing_nodes) >= 2, process.stdout
    assert "Run " not in process.stdout


def test_job_commands_reject_invalid_requests(stack, tmp_path, monkeypatch):
    message = run_cli_expecting_error("submit", "porous/quick", "gpus_per_worker=1")
    assert "fit at most 0 such workers" in message
    assert "Job unknown does not exist" in run_cli_expecting_error("jobs", "follow", "unknown")

    monkeypatch.setenv("LITHOFLOW_STORAGE", str(tmp_path))
    message = run_cli_expecting_error("submit", "seismic/quick", f"output={tmp_path}/out")
    assert "storage is s3://" in message

    monkeypatch.setattr("ray.__version__", "2.60.0")
    with pytest.raises(ValueError, match=r"this machine runs 2\.60\.0"):
        JobClient(stack.get_url("dashboard")).check_version()

    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    assert "RAY_AUTH_TOKEN" in run_cli_expecting_error("jobs")


def test_secrets_do_not_reach_logs_parameters_or_storage(stack, home, monkeypatch):
    bucket_secret = stack.secrets["bucket"]
    tracking_url = stack.get_url("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_url.replace("//", "//ann:tracking-secret@"))
    monkeypatch.setenv("LITHOFLOW_STORAGE", f"s3://lithoflow:{bucket_secret}@lithoflow/storage")
    data_setting = f"data=s3://lithoflow:{bucket_secret}@lithoflow/scan.npy"
    assert "in the environment" in run_cli_expecting_error("submit", "porous/default", data_setting)

    contents = []
    settings = [*SMALL_SETTINGS, "models=knn,lstm", "lstm.epochs=2", "name=secrets"]
    for command in ("run", "submit"):
        process = run_cli(command, "porous/quick", *settings, "--json")
        run = MlflowClient(tracking_url).get_run(json.loads(process.stdout)["run_id"])
        contents += [process.stdout.encode(), process.stderr.encode(), repr(run).encode()]
    bucket = StoragePath.from_location("s3://lithoflow")
    contents += [StoragePath(bucket.filesystem, file.path).read() for file in bucket.list_files()]
    log_files = list_log_files(stack, home)
    assert len(log_files) > 50

    for secret in ("tracking-secret", *stack.secrets.values()):
        needle = secret.encode()
        assert not [file for file in log_files if file.is_file() and needle in file.read_bytes()]
        assert not [content[:200] for content in contents if needle in content]


def test_cluster_without_workers_requires_declared_nodes(stack):
    """The test acts as the autoscaler: it adds nodes once Ray reports an unmet demand."""

    def get_cluster_status():
        response = requests.get(
            f"{stack.get_url('dashboard')}/api/cluster_status?format=1",
            headers={"Authorization": f"Bearer {stack.secrets['token']}"},
        )
        return response.json()["data"]["clusterStatus"]

    stack.kill("worker1")
    stack.kill("worker2")
    wait_until(lambda: "CPU" not in get_cluster_status())
    assert "LITHOFLOW_NODES" in run_cli_expecting_error("submit", "porous/quick")

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            run_ray_job_submit,
            *SMALL_RUN_ENTRYPOINT,
            "name=from-zero",
            variables={"LITHOFLOW_NODES": "2:1:0:4"},
        )
        wait_until(lambda: "{'CPU': 1" in get_cluster_status())
        stack.start()
    assert "Model: models:/from-zero/1" in job.result().stdout
