"""Solver jobs: their life cycle over HTTP, and the release of their memory."""

import asyncio
import gc
import io
import json
from contextlib import contextmanager

import numpy as np
import pytest
import requests

from helpers import run_cli_json, wait_until
from lithoflow.porous.processing import analysis
from lithoflow_serving.deployments.solver import SolverDeployment
from lithoflow_serving.http.schemas import SolverJob

JOBS_PATH = "/v1/solver/jobs"


def fetch_job(job_url):
    return SolverJob(**requests.get(job_url).json())


def test_solver_runs_queued_job_after_cancellation(server_url, upload_array, pack, tmp_path):
    slow_response = upload_array(np.ones((400, 80, 80), bool), JOBS_PATH, tolerance=1e-6)
    queued_response = upload_array(pack, JOBS_PATH, axis=1)
    slow_url = server_url + slow_response.headers["Location"]
    queued_url = server_url + queued_response.headers["Location"]

    wait_until(lambda: fetch_job(slow_url).status == "running", timeout_s=120)
    assert fetch_job(slow_url).progress
    assert queued_response.status_code == 202
    assert fetch_job(queued_url).status == "waiting"
    assert upload_array(pack).ok  # A running job does not block predictions.

    assert requests.delete(slow_url).json()["status"] == "cancelled"
    wait_until(lambda: fetch_job(queued_url).status == "finished", timeout_s=120)
    np.save(tmp_path / "scan.npy", pack)
    expected = run_cli_json("porous", "permeability", tmp_path / "scan.npy", "--axis", 1)
    assert fetch_job(queued_url).result["axes"]["1"] == pytest.approx(expected["axes"]["1"])
    assert fetch_job(slow_url).status == "cancelled"


def test_solver_rejects_invalid_scan_on_submission(upload_array, pack):
    response = upload_array(pack.astype(int), JOBS_PATH)
    assert response.status_code == 422
    assert "scan.npy: Specify the pore value" in response.json()["detail"]


def test_solver_returns_404_for_unknown_job(server_url):
    assert requests.get(f"{server_url}{JOBS_PATH}/unknown").status_code == 404


@contextmanager
def record_cyclic_garbage():
    """Yield a list that, after the block, holds the objects that only the collector could free."""
    garbage = []
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield garbage
        gc.collect()
        garbage.extend(gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def run_job_in_process(request, monkeypatch, *, cancel):
    """Run one job without Ray, and return its final status. ``cancel`` stops it mid-solve."""
    deployment = SolverDeployment(max_memory_bytes=2**30, core_count=1)

    def cancel_and_report(report_progress, record):
        (job_id,) = deployment._jobs
        asyncio.run(deployment.cancel_job(job_id))
        report_progress(record.steps, "")

    if cancel:
        monkeypatch.setattr(analysis, "_report_convergence", cancel_and_report)
    job_id = json.loads(asyncio.run(deployment.submit_job(request)).body)["job_id"]
    deployment._executor.shutdown()
    return json.loads(asyncio.run(deployment.get_job(job_id)).body)["status"]


@pytest.mark.parametrize(
    ("settings", "expected_status"),
    [({}, "finished"), ({"max_steps": 1}, "failed"), ({}, "cancelled")],
)
def test_solver_job_leaves_no_data_in_reference_cycles(
    build_form_request, pack, monkeypatch, settings, expected_status
):
    request = build_form_request(pack, **settings)
    cancel = expected_status == "cancelled"
    # Imports and compilation leave cycles of their own, but only in the first run.
    run_job_in_process(request, monkeypatch, cancel=cancel)
    with record_cyclic_garbage() as garbage:
        status = run_job_in_process(request, monkeypatch, cancel=cancel)
    assert status == expected_status

    # The collector does not track arrays, so they appear only as referents of the garbage.
    retained_data = [
        type(referent)
        for referent in gc.get_referents(*garbage)
        if isinstance(referent, np.ndarray | io.BytesIO)
    ]
    assert retained_data == []
