import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from helpers import COMMAND
from lithoflow.runtime.storage.path import get_storage_root

CONFIGURATION_PREFIXES = ("RAY_", "MLFLOW_", "TUNE_", "AWS_", "LITHOFLOW_", "CI", "PYTEST_")


@pytest.fixture
def stage_directory(tmp_path, monkeypatch):
    """The directory ``stage`` of a storage whose root is ``tmp_path``."""
    monkeypatch.setenv("LITHOFLOW_STORAGE", tmp_path.as_uri())
    return get_storage_root() / "stage"


@pytest.fixture
def start_command(tmp_path):
    """Start commands as a user does: in a new process group, with no Ray or MLflow variable set.

    ``LITHOFLOW_HOME`` is ``tmp_path / "state"``.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(CONFIGURATION_PREFIXES)
    }
    long_directory = tmp_path / ("long" * 30)  # too long to contain a Unix socket
    long_directory.mkdir()
    environment["HOME"] = str(long_directory)
    environment["TMPDIR"] = str(long_directory)
    environment["LITHOFLOW_HOME"] = str(tmp_path / "state")
    processes = []

    def start_command(*arguments, prefix=(), command=COMMAND, **variables):
        process = psutil.Popen(
            [*prefix, *command, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment | variables,
            cwd=long_directory,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start_command
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
