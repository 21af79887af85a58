"""A home directory that commit dfe8ae2 wrote: its registered model and its unfinished runs."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from mlflow import MlflowClient

import lithoflow
from compatibility.commands import run_in_process, run_in_subprocess
from compatibility.snapshots import (
    FIELDS,
    assert_contains,
    assert_key_types,
    extract_archive,
    load_snapshot,
)

RUNS = load_snapshot("runs")
REGISTRY = load_snapshot("registry")

# The micrograph and seismic metrics depend on training that continues on this CPU, in bfloat16
# where that is supported. Those of strata and fracture come from the stored trials.
METRIC_TOLERANCES = {
    "porous": {"rtol": 1e-3, "atol": 1e-4},
    "micrograph": {"rtol": 0.05, "atol": 0.05},
    "seismic": {"rtol": 0.1, "atol": 0.1},
    "strata": {"rtol": 1e-3, "atol": 1e-4},
    "fracture": {"rtol": 1e-3, "atol": 1e-4},
}


def restore_home(directory):
    """Extract the home directory, and substitute its path for the placeholder ``<HOME>``."""
    extract_archive("home", directory)
    for path in [directory / "mlflow.sql", *directory.glob("artifacts/*/artifacts/data.json")]:
        text = path.read_text("utf-8").replace("file://<HOME>", directory.as_uri())
        path.write_text(text.replace("<HOME>", str(directory)), "utf-8")
    with closing(sqlite3.connect(directory / "mlflow.db")) as database:
        database.executescript((directory / "mlflow.sql").read_text("utf-8"))
    return directory


@pytest.fixture
def stored_home(tmp_path, monkeypatch):
    directory = restore_home(tmp_path / "home")
    monkeypatch.setenv("LITHOFLOW_HOME", str(directory))
    return directory


@pytest.fixture
def pack_path(tmp_path):
    return extract_archive("models/porous", tmp_path / "porous") / "pack.npy"


def create_client(home):
    uri = f"sqlite:///{home / 'mlflow.db'}"
    return MlflowClient(uri, uri)


def test_registered_model_prediction(stored_home, pack_path):
    result = run_in_process("predict", "porous-pinned", str(pack_path), "voxel_size=5um")
    assert result["model"] == "models:/porous-pinned/1"
    assert_contains(result, REGISTRY["prediction"], rtol=1e-4)

    model = lithoflow.load("porous-pinned@champion")
    assert_contains(model.predict(pack_path, voxel_size="5um"), REGISTRY["prediction"], rtol=1e-4)
    assert_contains(dict(model.scores), RUNS["porous"]["metrics"])


def test_registered_model_pyfunc_prediction(stored_home, pack_path):
    source = create_client(stored_home).get_model_version_download_uri("porous-pinned", "1")
    model = mlflow.pyfunc.load_model(source)
    table = model.predict(np.load(pack_path)[None], params={"voxel_size": "5um"})
    assert_contains(table.to_dict("records"), [REGISTRY["prediction"]], rtol=1e-4)


def test_registry_command_json_keys(stored_home):
    lithoflow.register(lithoflow.load("porous-pinned"), "porous-pinned")
    for command, expected in REGISTRY["json_keys"].items():
        assert_key_types(run_in_process(*command.split()), expected)


def list_child_runs(client, run):
    nested = f"tags.mlflow.parentRunId = '{run.info.run_id}'"
    return client.search_runs([run.info.experiment_id], nested)


def describe_datasets(storage):
    """Return the columns of each stored data set, and the array names within binary columns."""
    datasets = {}
    for manifest in sorted(storage.glob("*/_manifest.json")):
        table = pq.read_table(manifest.with_name("0.parquet"))
        columns = {field.name: str(field.type) for field in table.schema}
        row = table.to_pylist()[0]
        if "logs" in row:
            columns["logs.arrays"] = sorted(safetensors.numpy.load(row["logs"][0]))
        if "areas" in row:
            columns["areas.arrays"] = sorted(safetensors.numpy.load(row["areas"]))
        datasets[manifest.parent.name] = columns
    return datasets


def describe_run(home, run_id):
    """Describe a finished run. Names are mapping keys, so that later versions may add to them."""
    client = create_client(home)
    run = client.get_run(run_id)
    artifacts = Path.from_uri(run.info.artifact_uri)
    (version,) = client.search_model_versions(f"run_id = '{run_id}'")
    children = {}
    for child in list_child_runs(client, run):
        children[child.data.tags["key"]] = {
            "status": child.info.status,
            "params": dict.fromkeys(sorted(child.data.params)),
            "metric_steps": {
                key: sorted(item.step for item in client.get_metric_history(child.info.run_id, key))
                for key in child.data.metrics
            },
        }
    return {
        "status": run.info.status,
        "inputs_digest": run.data.tags["inputs_digest"],
        "tags": dict.fromkeys(sorted(run.data.tags)),
        "params": dict.fromkeys(sorted(run.data.params)),
        "artifacts": dict.fromkeys(
            sorted(path.relative_to(artifacts).as_posix() for path in artifacts.rglob("*.*"))
        ),
        "version_tags": dict.fromkeys(sorted(version.tags)),
        "children": dict(sorted(children.items())),
        "datasets": describe_datasets(home / "storage" / run_id),
    }


def stat_stored_work(storage):
    """Return the inode and modification time of each data set file and each trial result."""
    paths = [*storage.rglob("*.parquet"), *storage.glob("trials/*")]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def delete_one_completed_trial(directory):
    """Leave a trial with only its first fold, so that the search has to continue as well."""
    path = min(path for path in directory.glob("*.json") if path.stem.isdigit())
    path.unlink()
    path.with_suffix(".safetensors").unlink()


def assert_same_metrics(field, actual, expected):
    """The fixture stores null for NaN."""
    metrics = {key: None if math.isnan(value) else value for key, value in actual.items()}
    assert_contains(metrics, expected, **METRIC_TOLERANCES[field], path="metrics")


@pytest.mark.parametrize(
    "field",
    [
        field if field == "porous" else pytest.param(field, marks=pytest.mark.slow)
        for field in FIELDS
    ],
)
def test_resume_reuses_stored_work(stored_home, field):
    expected = RUNS[field]
    run_id = expected["unfinished_run_id"]
    storage = stored_home / "storage" / run_id
    if field == "porous":
        delete_one_completed_trial(storage / "trials")
    stored_work = stat_stored_work(storage)

    result = run_in_subprocess(stored_home, "run", "--resume", run_id)

    assert result["run_id"] == run_id
    assert result["model"] == f"models:/{field}-pinned/{2 if field == 'porous' else 1}"
    assert_key_types(result, expected["result_keys"])
    assert_contains(stat_stored_work(storage), stored_work)
    assert set(storage.rglob("*.parquet")) <= stored_work.keys()
    # A repeated epoch or trial would appear twice in "metric_steps".
    assert_contains(describe_run(stored_home, run_id), expected["run"])

    client = create_client(stored_home)
    run = client.get_run(run_id)
    assert len(list_child_runs(client, run)) == len(expected["run"]["children"])
    assert run.data.tags["data_digest"] == expected["data_digest"]
    assert_same_metrics(field, run.data.metrics, expected["metrics"])


@pytest.mark.slow
@pytest.mark.parametrize("field", FIELDS)
def test_new_run_writes_same_records(tmp_path, field):
    """A resumed run cannot show this: it inherits its columns, tags and parameters."""
    expected = RUNS[field]
    result = run_in_subprocess(tmp_path, "run", f"{field}/quick", *expected["overrides"])
    actual = describe_run(tmp_path, result["run_id"])
    assert_contains(actual, expected["run"])
    # An added column would change data_digest.
    assert actual["datasets"] == expected["run"]["datasets"]
