"""The version of the running code, which every run and job records."""

import os
import subprocess
from importlib.metadata import version
from pathlib import Path

CODE_VERSION_VARIABLE = "LITHOFLOW_CODE_VERSION"
"""Set in a Ray job to the version of the code that was submitted with it."""


def is_ray_job() -> bool:
    """Return whether this process runs code that was submitted to a cluster as a job."""
    return CODE_VERSION_VARIABLE in os.environ


def get_code_version() -> str:
    """Return the package version, followed in a git checkout by ``+<commit>``."""
    if is_ray_job():
        return os.environ[CODE_VERSION_VARIABLE]

    repository = Path(__file__).parents[3]
    if not (repository / ".git").exists():
        return version("lithoflow")

    command = ["git", "-C", str(repository), "describe", "--always", "--dirty", "--abbrev=12"]
    commit = subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return f"{version('lithoflow')}+{commit}"
