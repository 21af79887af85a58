"""Running ``python -m lithoflow_jobs`` with ``--json``."""

import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest import mock

import pytest


def build_environment(home: Path) -> dict[str, str]:
    """Return the environment of a subprocess whose state is in ``home``."""
    return os.environ | {"LITHOFLOW_HOME": str(home)}


def run_in_subprocess(home: Path, *arguments: str) -> Any:
    """Run a command that may start Ray, and return the JSON object that it prints."""
    process = subprocess.run(
        [sys.executable, "-m", "lithoflow_jobs", *arguments, "--json"],
        env=build_environment(home),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def run_in_process(*arguments: str) -> Any:
    """Run a command that starts no Ray, and return the JSON object that it prints."""
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    # Some commands redirect file descriptors, so the streams must be real files.
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        try:
            with (
                mock.patch.object(sys, "argv", ["lithoflow", *arguments, "--json"]),
                redirect_stdout(stdout),
                redirect_stderr(stderr),
                pytest.raises(SystemExit) as exit_info,
            ):
                runpy.run_module("lithoflow_jobs", run_name="__main__")
        finally:
            signal.signal(signal.SIGTERM, sigterm_handler)
        stdout.seek(0)
        stderr.seek(0)
        assert not exit_info.value.code, stderr.read()
        return json.load(stdout)
