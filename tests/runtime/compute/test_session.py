"""Embedded Ray under complete commands: network isolation, interruption and resumption."""

import json
import os
import re
import shutil
import signal
import sys
from contextlib import suppress

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import requests
from mlflow import MlflowClient

from helpers import find_free_port, generate_blobs, run_recipe, wait_until

SMALL_SETTINGS = ["packs.shape=24,24,24", "packs.diameter_voxels=6,10", "samples=20", "trials=1"]
SMALL_RUN = ["run", "porous/quick", *SMALL_SETTINGS, "lstm.epochs=2", "models=knn,lstm", "--json"]
LOOPBACK_ADDRESSES = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

# Patterns in the output of strace.
LISTEN_ADDRESS = re.compile(r"listen\(\d+<TCP\S*?:\[\[?(.*?)\]?:\d+\]")
PEER_ADDRESS = re.compile(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"')
DNS_PORT = "htons(53)"

TWO_SESSIONS_SCRIPT = """
import ray
from lithoflow.runtime.compute.session import open_ray_session

for _ in range(2):
    with open_ray_session():
        assert ray.get(ray.put(1))
"""


def build_strace_prefix(trace_file):
    """Return a command prefix that records the network system calls of all descendants."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    options = ["-f", "-qq", "-yy", "--seccomp-bpf", "-s", "0", "-o", str(trace_file)]
    return ["strace", *options, "-e", "trace=bind,connect,listen,sendto,sendmmsg"]


def assert_loopback_only(trace_file):
    listen_addresses = set()
    peer_addresses = set()
    for line in trace_file.read_text().splitlines():
        assert DNS_PORT not in line, "expected no DNS query"
        listen_addresses.update(LISTEN_ADDRESS.findall(line))
        if "bind(" not in line:
            peer_addresses.update(PEER_ADDRESS.findall(line))
    assert listen_addresses, "expected the trace to include the servers"
    assert listen_addresses | peer_addresses <= LOOPBACK_ADDRESSES


def wait_for_files(process, directory, pattern, count=1):
    """Wait until a running command has written ``count`` files, and return them."""

    def has_enough_files():
        assert process.poll() is None, process.communicate()[1]
        return len(list(directory.glob(pattern))) >= count

    wait_until(has_enough_files)
    return list(directory.glob(pattern))


def send_interrupt(process):
    """Send SIGINT as a terminal does, and return the descendants that outlive the command."""
    descendants = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=60)
    assert "Traceback" not in stderr, stderr
    assert ("run --resume" in stderr) == ("run" in process.args)

    survivors = []
    _, alive = psutil.wait_procs(descendants, timeout=2)
    for descendant in alive:
        with suppress(psutil.NoSuchProcess):
            if descendant.status() != psutil.STATUS_ZOMBIE:
                survivors.append(descendant)
    return survivors


def test_run_on_one_cpu_stays_on_loopback_and_prints_only_result(start_command, tmp_path):
    trace_file = tmp_path / "trace"
    process = start_command(*SMALL_RUN, prefix=build_strace_prefix(trace_file), LITHOFLOW_CPUS="1")
    stdout, stderr = process.communicate(timeout=300)

    assert process.returncode == 0, stderr
    assert json.loads(stdout)["model"] == "models:/porous-quick/1"
    assert_loopback_only(trace_file)
    log_file = next((tmp_path / "state" / "logs").iterdir())
    assert "Started a local Ray" in log_file.read_text()
    assert "INFO" not in stderr
    assert "(Ray Data)" in stderr, "expected progress on standard error"


@pytest.mark.parametrize(("command", "path"), [("serve", "/v1/models"), ("ui", "/health")])
def test_server_stays_on_loopback_and_stops_on_interrupt(start_command, tmp_path, command, path):
    trace_file = tmp_path / "trace"
    arguments = [command, f"--port={find_free_port()}", "--json"]
    server = start_command(*arguments, prefix=build_strace_prefix(trace_file))
    url = json.loads(server.stdout.readline())["url"]

    assert requests.get(url + path).ok
    assert send_interrupt(server) == []
    assert_loopback_only(trace_file)


@pytest.mark.parametrize(
    ("stage_files", "long_setting"),
    [
        pytest.param("samples/[0-9]*.parquet", "samples=20000", id="data"),
        pytest.param("trials/[0-9]*.json", "trials=500", id="search", marks=pytest.mark.slow),
        pytest.param(
            "lstm/state.safetensors", "lstm.epochs=100000", id="training", marks=pytest.mark.slow
        ),
    ],
)
def test_interrupt_leaves_no_process_and_no_model(
    start_command, tmp_path, stage_files, long_setting
):
    process = start_command("run", "porous/quick", *SMALL_SETTINGS, long_setting, "models=knn,lstm")
    wait_for_files(process, tmp_path, f"state/storage/*/{stage_files}")

    assert send_interrupt(process) == []
    assert process.returncode == 130
    store_uri = f"sqlite:///{tmp_path}/state/mlflow.db"
    client = MlflowClient(store_uri, store_uri)
    runs = client.search_runs(client.get_experiment_by_name("porous").experiment_id)
    statuses = {run.info.run_name: run.info.status for run in runs}
    assert statuses["porous-quick"] == "KILLED"
    assert "RUNNING" not in statuses.values()
    assert not client.search_model_versions()


@pytest.mark.slow
def test_killed_run_resumes_with_same_result(start_command, tmp_path, cluster):
    np.save(tmp_path / "scan.npy", generate_blobs((100, 100, 100), 0.4))
    settings = [f"data={tmp_path}/scan.npy", "samples=300", "cut.size=24", "models=knn", "trials=1"]
    first_process = start_command("run", "porous/default", *settings, LITHOFLOW_CPUS="1")
    saved_files = wait_for_files(
        first_process, tmp_path, "state/storage/*/samples/[0-9]*.parquet", count=2
    )
    for process in [first_process, *first_process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()

    samples_directory = saved_files[0].parent
    run_id = samples_directory.parent.name
    assert not (samples_directory / "_manifest.json").exists()
    assert run_id in start_command("run", "--resume", "unknown").communicate()[1]

    resumed_process = start_command("run", "--resume", run_id, "--json")
    stdout, stderr = resumed_process.communicate(timeout=300)
    assert resumed_process.returncode == 0, stderr
    result = json.loads(stdout)
    assert result["run_id"] == run_id
    assert all(file.exists() for file in saved_files)
    assert pq.read_table(samples_directory).num_rows == 300, "expected each sample only once"
    baseline_result = run_recipe("porous/default", *settings, "name=baseline")
    assert result["metrics"] == baseline_result["metrics"]


@pytest.mark.slow
def test_session_can_start_twice_in_one_process(start_command):
    process = start_command(TWO_SESSIONS_SCRIPT, command=[sys.executable, "-c"])
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr


@pytest.mark.slow
def test_run_under_uv_keeps_virtual_environment(start_command):
    uv = pytest.importorskip("uv").find_uv_bin()
    process = start_command(*SMALL_RUN, prefix=[uv, "run", "--offline", "--no-project"])
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    assert json.loads(stdout)["model"] == "models:/porous-quick/1"
