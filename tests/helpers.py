"""Synthetic inputs and command runners that several test modules use."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import ndimage

COMMAND = [sys.executable, "-m", "lithoflow_jobs"]
COMMAND_TIMEOUT_S = 600
LSTM = {"kind": "lstm", "channels": [0], "layers": 1, "hidden": 8, "dense": 8}
LSTM |= {"batch": 8, "rate": 0.03, "schedule": "cosine", "epochs": 3}


def generate_blobs(shape, porosity, width=1.5, seed=0):
    """Generate a pore space by thresholding smoothed noise at a porosity."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width)
    return noise < np.quantile(noise, porosity)


def run_cli(*arguments, **environment):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def run_cli_json(*arguments, **environment):
    """Run a command with --json, and return the one object that it prints."""
    process = run_cli(*arguments, "--json", **environment)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def run_cli_expecting_error(*arguments):
    """Run a command on invalid input, and return its one error message."""
    process = run_cli(*arguments)
    assert (process.returncode, process.stdout) == (2, ""), process.stderr
    assert "Traceback" not in process.stderr
    assert process.stderr.count("Error: ") == 1
    return process.stderr.split("Error: ")[1]


def build_lstm_task(**overrides):
    """Regress the mean of six numbers on 33 samples, so that the last batch holds just one."""
    from lithoflow.porous.training.task import build_network_task

    x = np.random.default_rng(0).normal(size=(50, 6, 1))
    y = x.mean(axis=(1, 2)) * 6**0.5
    return build_network_task(LSTM | overrides, (x[:33], y[:33]), (x[33:], y[33:]), seed=0)


def run_recipe(recipe, *overrides):
    from lithoflow_jobs.recipes import load_recipe
    from lithoflow_jobs.workflow import run_training

    return run_training(load_recipe(recipe, overrides))


def load_registered_predictor(reference):
    import lithoflow

    return lithoflow.load(reference).predictor


def evaluate_registered_model(reference, *settings):
    from lithoflow_jobs.cli.arguments import apply_overrides
    from lithoflow_jobs.workflow import run_evaluation

    return run_evaluation(reference, apply_overrides(settings))


def write_deepore_file(path, images, permeabilities):
    """Write images and their permeabilities in DeePore's layout."""
    import h5py

    properties = np.full((len(permeabilities), 1515, 1), 0.5, np.float32)
    properties[:, 0, 0] = permeabilities
    with h5py.File(path, "w") as file:
        file["X"] = images
        file["Y"] = properties
    return path


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class BackgroundCommand:
    """A command that runs with --json while the test continues."""

    def __init__(self, *arguments, **options):
        self.start(*arguments, **options)

    def start(self, *arguments, prefix=()):
        self.process = subprocess.Popen(
            [*prefix, *COMMAND, *map(str, arguments), "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.stderr = ""

    def wait_for_line(self, prefix):
        """Return the next line of standard error that starts with ``prefix``."""
        for line in self.process.stderr:
            self.stderr += line
            if line.startswith(prefix):
                return line
        raise AssertionError(self.stderr)

    def wait_for_result(self):
        """Wait for success, and return the printed object."""
        stdout, stderr = self.process.communicate(timeout=COMMAND_TIMEOUT_S)
        assert self.process.returncode == 0, self.stderr + stderr
        return json.loads(stdout)

    def wait_for_error(self):
        """Wait for exit status 1, and return the error message."""
        stderr = self.stderr + self.process.communicate(timeout=COMMAND_TIMEOUT_S)[1]
        assert self.process.returncode == 1, stderr
        assert "Traceback" not in stderr, stderr
        return stderr.split("Error: ")[-1]


def wait_until(condition, timeout_s=300):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"The condition was false for {timeout_s} s."
        time.sleep(0.1)


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium")
    if not executable:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
