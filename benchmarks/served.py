"""The models and the server processes that the serving and interface benchmarks measure."""

import socket
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import requests

import lithoflow
from lithoflow import fracture, micrograph, porous, seismic, strata

FIELD_NAMES = ("porous", "micrograph", "strata", "seismic", "fracture")
"""The fields, in the order in which they are measured."""

HEALTH_POLL_INTERVAL_S = 1
SHUTDOWN_TIMEOUT_S = 30


def train_default_model(field_name, seed=0):
    """Train a model of the default size for a few steps, which does not affect its latency.

    ``seed`` applies only to the porous model, of which the load test needs two versions.
    """
    match field_name:
        case "porous":
            packs = [
                porous.generate(index, (32, 32, 32), diameter_voxels=8 + index % 5)
                for index in range(40)
            ]
            return porous.learn(packs, sides="periodic", seed=seed)
        case "micrograph":
            return micrograph.learn(micrograph.generate(), network={"steps": 20, "epochs": 1})
        case "seismic":
            return seismic.learn(seismic.generate(), network={"steps": 40, "epochs": 1})
        case "strata":
            return strata.learn(strata.generate(boreholes=0), folds=2, soundings={"steps": 30})
        case "fracture":
            videos = [fracture.generate(index, seconds=40, height=270, fps=1) for index in range(3)]
            return fracture.learn(videos, folds=2, model={"steps": 30})
    raise ValueError(f"field_name is {field_name!r}; expected one of {FIELD_NAMES}.")


def load_or_train_model(cache_directory, field_name, seed=0):
    """Open a model in ``cache_directory``, and train it first if no earlier run has saved it."""
    path = cache_directory / f"{field_name}-{seed}"
    if not path.exists():
        train_default_model(field_name, seed).save(path)
    return lithoflow.Model.open(path)


@contextmanager
def start_server_process(*arguments, health_path):
    """Run ``python -m ARGUMENTS --port=PORT`` on a free port within the block.

    Yields:
        The server's URL and its process, once ``health_path`` responds with success.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    process = psutil.Popen([sys.executable, "-m", *arguments, f"--port={port}"], stdout=sys.stderr)
    try:
        while process.poll() is None and not _is_healthy(url + health_path):
            time.sleep(HEALTH_POLL_INTERVAL_S)
        yield url, process
    finally:
        _stop_process_tree(process)


def _is_healthy(health_url):
    try:
        return requests.get(health_url).ok
    except requests.ConnectionError:
        return False


def _stop_process_tree(process):
    descendants = process.children(recursive=True)
    process.terminate()
    psutil.wait_procs([process], SHUTDOWN_TIMEOUT_S)
    for descendant in descendants:
        with suppress(psutil.NoSuchProcess):
            descendant.kill()
