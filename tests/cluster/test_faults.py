"""Killed processes: each run must keep its finished work, and end with the baseline's result."""

import io
import os
import time
from collections import Counter

import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from mlflow import MlflowClient

from helpers import BackgroundCommand, load_registered_predictor, run_cli_json, wait_until
from lithoflow.runtime.environment import override_environment
from lithoflow.runtime.storage.path import get_storage_root

pytestmark = pytest.mark.slow

SAMPLE_COUNT = 240
EPOCH_COUNT = 500
OUTAGE_DURATION_S = 30
RECIPE = [
    "porous/quick",
    *(f"samples={SAMPLE_COUNT}", "models=knn,forest,lstm", "trials=4", "workers=2"),
    *(f"lstm.epochs={EPOCH_COUNT}", "lstm.batch=64", "lstm.hidden=8", "lstm.layers=1"),
]
FIRST_RUNG_SUFFIX = "-brief.json"


class SubmittedRun(BackgroundCommand):
    """A submitted ``RECIPE``, whose progress is read from its directory in the storage."""

    def __init__(self, model_name):
        super().__init__("submit", *RECIPE, f"name={model_name}")
        self.run_id = self.wait_for_line("Run ").split()[1]
        self.directory = get_storage_root() / self.run_id

    def list_modification_times(self, *suffixes):
        """Return the modification time of each stored file with one of the suffixes, by path."""
        files = self.directory.list_files()
        return {file.path: file.mtime for file in files if file.path.endswith(suffixes)}

    def count_files(self, suffix):
        return len(self.list_modification_times(suffix))

    def count_saved_epochs(self):
        file = self.directory / "lstm/state.safetensors"
        return int(safetensors.numpy.load(file.read())["epochs"]) if file.exists() else 0


@pytest.fixture(scope="module")
def baseline_result(services):
    services.start()
    with override_environment(services.environment):
        return run_cli_json("submit", *RECIPE, "name=baseline")


@pytest.fixture
def job(stack, baseline_result, request):
    job = SubmittedRun(request.node.name)
    yield job
    job.process.kill()


def kill_last_matching_process(stack, node_name, command_text):
    processes = stack.list_processes(node_name)
    matches = [process for process in processes if command_text in " ".join(process.cmdline())]
    matches[-1].kill()


def compute_model_digest(result):
    return load_registered_predictor(result["model"]).to_artifact().compute_digest()


def count_stored_samples(run_id):
    entries = (get_storage_root() / run_id / "samples").list_entries()
    files = [entry for entry in entries if "parquet" in entry.name]
    return sum(len(pq.read_table(io.BytesIO(file.read()))) for file in files)


def assert_matches_baseline(result, baseline_result, saved_epoch_count=EPOCH_COUNT):
    """Check the result, and that no sample, trial or saved epoch was computed twice."""
    assert result["metrics"] == baseline_result["metrics"]
    assert result["model"].endswith("/1")
    assert compute_model_digest(result) == compute_model_digest(baseline_result)
    assert count_stored_samples(result["run_id"]) == SAMPLE_COUNT

    client = MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    experiment_id = client.get_experiment_by_name("porous").experiment_id
    children = client.search_runs(experiment_id, f"tags.mlflow.parentRunId = '{result['run_id']}'")
    assert Counter(child.info.run_name for child in children) == {"knn": 4, "forest": 4, "lstm": 1}
    assert {child.info.status for child in children} == {"FINISHED"}

    (lstm_run_id,) = [child.info.run_id for child in children if child.info.run_name == "lstm"]
    history = client.get_metric_history(lstm_run_id, "validation_rmse")
    counts_by_epoch = Counter(metric.step for metric in history)
    assert counts_by_epoch[EPOCH_COUNT]
    assert all(counts_by_epoch[epoch] <= 1 for epoch in range(saved_epoch_count + 1))


def test_run_survives_node_failure_during_labelling(stack, job, baseline_result):
    wait_until(lambda: job.count_files(".parquet") >= 6)
    stack.kill("worker1")
    saved_files = job.list_modification_times(".parquet")
    assert job.count_files("_manifest.json") == 0

    wait_until(lambda: job.count_files("_manifest.json"), timeout_s=600)  # on the other node alone
    stack.start()
    assert_matches_baseline(job.wait_for_result(), baseline_result)
    assert saved_files.items() < job.list_modification_times(".parquet").items()


def test_run_survives_training_worker_failure(stack, job, baseline_result):
    wait_until(lambda: job.count_saved_epochs() > 1)
    kill_last_matching_process(stack, "worker2", "ray::RayTrainWorker")
    saved_epoch_count = job.count_saved_epochs()
    assert saved_epoch_count < EPOCH_COUNT
    assert_matches_baseline(job.wait_for_result(), baseline_result, saved_epoch_count)


def test_run_resumes_after_driver_failure_in_every_stage(stack, job, baseline_result):
    stage_conditions = [
        lambda: job.count_files(".parquet") >= 6,
        lambda: job.count_files(FIRST_RUNG_SUFFIX) >= 2,
        lambda: job.count_saved_epochs() > 1,
    ]
    saved_files = {}
    for is_stage_in_progress in stage_conditions:
        wait_until(is_stage_in_progress)
        kill_last_matching_process(stack, "head", "lithoflow_jobs.remote.entrypoint")
        assert "has failed" in job.wait_for_error()
        # The earliest modification time of each file is kept.
        saved_files = job.list_modification_times(".parquet", FIRST_RUNG_SUFFIX) | saved_files
        saved_epoch_count = job.count_saved_epochs()
        job.start("submit", "--resume", job.run_id)

    assert saved_epoch_count < EPOCH_COUNT
    assert_matches_baseline(job.wait_for_result(), baseline_result, saved_epoch_count)
    final_files = job.list_modification_times(".parquet", FIRST_RUNG_SUFFIX)
    assert saved_files.items() <= final_files.items()


def test_run_survives_tracking_server_outage(stack, job, baseline_result):
    wait_until(job.count_saved_epochs, timeout_s=600)
    stack.kill("mlflow")
    time.sleep(OUTAGE_DURATION_S)
    stack.start()
    assert_matches_baseline(job.wait_for_result(), baseline_result)


def test_concurrent_runs_register_separate_versions(stack, baseline_result):
    commands = [BackgroundCommand("submit", *RECIPE, "name=both") for _ in range(2)]
    results = [command.wait_for_result() for command in commands]
    assert sorted(result["model"] for result in results) == ["models:/both/1", "models:/both/2"]
    assert [result["metrics"] for result in results] == [baseline_result["metrics"]] * 2
