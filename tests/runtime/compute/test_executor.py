import subprocess
import sys

import numpy as np
import pytest

from lithoflow.ml.executor import BatchJob
from lithoflow.progress import ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor

SMALL_JOB_SCRIPT = """
import sys
from lithoflow.ml.executor import BatchJob
from lithoflow.progress import ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor

job = BatchJob(lambda item, shared: {}, [1], None, "digest", is_large=False, memory_bytes=0)
with RayExecutor(ignore_progress) as executor:
    assert list(executor.map_batches(job)) == [{}]
assert not {"ray", "torch", "mlflow"} & sys.modules.keys()
"""


def test_executor_runs_small_job_without_importing_ray():
    subprocess.run([sys.executable, "-c", SMALL_JOB_SCRIPT], check=True)


def test_executor_keeps_batch_results_until_it_succeeds(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("LITHOFLOW_STORAGE", str(tmp_path))

    def run_job(factor, is_interrupted):
        def multiply(item, shared):
            return {"product": np.array([item * shared])}

        job = BatchJob(multiply, [1, 2, 3], factor, "same-digest", is_large=True, memory_bytes=0)
        with RayExecutor(ignore_progress) as executor:
            products = [arrays["product"].item() for arrays in executor.map_batches(job)]
            if is_interrupted:
                raise InterruptedError
        return products

    with pytest.raises(InterruptedError):
        run_job(factor=10, is_interrupted=True)
    assert run_job(factor=100, is_interrupted=False) == [10, 20, 30]
    assert not list(tmp_path.glob("predictions/*"))
