"""Executors for a command, with its progress display and its log file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import BatchJob, MapBatches
from lithoflow.runtime.compute.executor import RayExecutor, should_use_ray
from lithoflow.runtime.storage.staging import Staging
from lithoflow_jobs.cli.output import open_logged_progress, open_progress_display


@contextmanager
def open_ray_executor(log_name: str, staging: Staging) -> Iterator[RayExecutor]:
    """Yield an executor, and redirect all that Ray prints to a log file named for the command."""
    with (
        open_logged_progress(log_name) as progress,
        RayExecutor(progress, staging.inputs) as executor,
    ):
        yield executor


@contextmanager
def open_batch_executor(log_name: str, staging: Staging) -> Iterator[MapBatches]:
    """Yield a function that runs small batch jobs in this process and large ones on Ray Data.

    The log file is opened only when a job needs Ray.
    """
    executors: dict[bool, RayExecutor] = {}
    with ExitStack() as stack:

        def open_executor(use_ray: bool) -> RayExecutor:
            if use_ray:
                return stack.enter_context(open_ray_executor(log_name, staging))
            progress = stack.enter_context(open_progress_display())
            return stack.enter_context(RayExecutor(progress))

        def map_batches(job: BatchJob) -> Iterator[Arrays]:
            use_ray = should_use_ray(job)
            if use_ray not in executors:
                executors[use_ray] = open_executor(use_ray)
            return executors[use_ray].map_batches(job)

        yield map_batches
