"""A run whose ``LITHOFLOW_HOME`` is on a file system that runs out of space."""

import subprocess
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from helpers import BackgroundCommand, run_cli_json, wait_until

pytestmark = pytest.mark.slow

DISK_BYTES = 2**24
RECIPE = [
    "porous/quick",
    *("samples=300", "packs.shape=40,32,32", "packs.diameter_voxels=6,14"),
    *("models=knn,lstm", "trials=1", "lstm.epochs=200", "lstm.batch=64"),
]


class SmallDisk(NamedTuple):
    """The prefix of a command whose home is on the disk, and the disk's path in this process."""

    command_prefix: list[str]
    path: Path

    def has_file(self, pattern):
        return any(self.path.glob(pattern))


@pytest.fixture(scope="module")
def baseline_result():
    return run_cli_json("run", *RECIPE, "name=baseline")


@pytest.fixture
def small_disk(tmp_path):
    """Mount a tmpfs in a new mount namespace, which lives as long as the process ``cat``."""
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    script = f'mount -t tmpfs -o size={DISK_BYTES} none "$0" && echo mounted && exec cat'
    command = ["unshare", "-Urm", "sh", "-c", script, mount_point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline()
        nsenter = ["nsenter", "-t", str(owner.pid), "-U", "-m", "--preserve-credentials"]
        yield SmallDisk(
            command_prefix=[*nsenter, "env", f"LITHOFLOW_HOME={mount_point}"],
            path=Path(f"/proc/{owner.pid}/root{mount_point}"),
        )


def test_run_reports_full_disk_and_resumes_after_space_is_freed(small_disk, baseline_result):
    command = BackgroundCommand("run", *RECIPE, prefix=small_disk.command_prefix)
    run_id = command.wait_for_line("Run ").split()[1]
    filler_file = small_disk.path / "filler"
    modification_times = {}

    for stage_files in ("samples/[0-9]*.parquet", "lstm/state.safetensors"):
        wait_until(partial(small_disk.has_file, f"storage/{run_id}/{stage_files}"))
        with pytest.raises(OSError, match="No space"):
            filler_file.write_bytes(bytes(DISK_BYTES))
        message = command.wait_for_error()
        assert message.startswith("The disk is full."), message
        assert f"--resume {run_id}" in message

        for file in small_disk.path.rglob("[0-9]*.parquet"):
            modification_times[file] = file.stat().st_mtime_ns
        filler_file.unlink()
        command.start("run", "--resume", run_id, prefix=small_disk.command_prefix)

    result = command.wait_for_result()
    assert result["model"] == "models:/porous-quick/1"
    assert result["metrics"] == baseline_result["metrics"]
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}
