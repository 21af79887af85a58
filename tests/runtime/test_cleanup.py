import os
import time
from pathlib import Path

from helpers import run_cli_json
from lithoflow.runtime.cleanup import find_unreferenced_paths
from lithoflow.runtime.storage.path import get_storage_root
from lithoflow.runtime.storage.staging import upload_input
from lithoflow.runtime.tracking.client import create_client
from lithoflow.runtime.tracking.run import open_run

PURGED_RUN_ID = "0" * 32
FOREIGN_RUN_ID = "f" * 32  # of another tracking store that shares the storage
EIGHT_DAYS_S = 8 * 24 * 3600


def create_finished_run(name, input_directory):
    """Create a run with an uploaded input that contains its name, a data set and a checkpoint."""
    input_file = input_directory / name
    input_file.write_text(name)
    with open_run("porous", name, {"data": upload_input(str(input_file), lambda _: [])}) as run:
        (run.directory / "data/_manifest.json").write(b"{}")
        (run.directory / "lstm/state.safetensors").write(b"{}")
    return run.id


def test_clean_lists_then_removes_only_unreferenced_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("LITHOFLOW_HOME", str(tmp_path / "home"))
    client = create_client()
    root = Path(get_storage_root().path)
    names = ["model", "parent", "evaluation", "orphan", "stopped", "deleted", "purged"]
    run_ids = {name: create_finished_run(name, tmp_path) for name in names}

    client.set_tag(run_ids["model"], "init_run_id", run_ids["parent"])
    client.create_registered_model("rock")
    version_tags = {f"evaluation.{run_ids['evaluation']}": ""}
    client.create_model_version("rock", "x", run_ids["model"], version_tags)
    client.set_terminated(run_ids["stopped"], "KILLED")
    client.delete_run(run_ids["deleted"])
    (root / run_ids["purged"]).rename(root / PURGED_RUN_ID)
    for name in (
        f"{FOREIGN_RUN_ID}/data",
        f"predictions/{'a' * 64}/0",
        f"results/lithoflow-{'b' * 12}.json",
        "inputs/core.sgy",
        "notes.txt",
    ):
        (get_storage_root() / name).write(b"x")

    expected = {run_ids["orphan"], run_ids["deleted"], PURGED_RUN_ID}
    expected |= {f"{run_ids[name]}/lstm" for name in ("model", "parent", "evaluation")}
    listed = {os.path.relpath(entry.path.path, root) for entry in find_unreferenced_paths()}
    assert listed == expected

    expired_time = time.time() - EIGHT_DAYS_S
    for path in root.rglob("*"):
        os.utime(path, (expired_time, expired_time))
    paths_before = sorted(root.rglob("*"))
    dry_run = run_cli_json("clean")
    assert sorted(root.rglob("*")) == paths_before
    assert run_cli_json("clean", "--remove")["unused"] == dry_run["unused"]
    assert not list(find_unreferenced_paths())

    kept_inputs = {file.read_text() for file in (root / "inputs").iterdir() if not file.suffix}
    assert kept_inputs == {"model", "parent", "evaluation", "stopped"}
    assert (root / "inputs/core.sgy").exists()
    remaining = {path.name for path in root.iterdir() if path.is_file() or any(path.rglob("*"))}
    kept_run_ids = {run_ids[name] for name in kept_inputs}
    assert remaining == kept_run_ids | {FOREIGN_RUN_ID, "inputs", "notes.txt"}
