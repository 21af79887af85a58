"""The executor behind recipes and batch commands, which runs stages on Ray Data, Tune and Train.

A small prediction uses this executor without starting Ray. The methods therefore import Ray, torch
and MLflow only when they need them.
"""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from filelock import FileLock

from lithoflow.io.paths import compute_digest
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import (
    BatchJob,
    Candidate,
    Executor,
    MakeRow,
    MetricSpec,
    ScoreFunction,
    TaskResources,
    TrialResult,
    map_batches_serially,
)
from lithoflow.progress import ProgressFactory
from lithoflow.runtime.code_version import is_ray_job
from lithoflow.runtime.storage.path import StoragePath, get_home_directory, get_storage_root

if TYPE_CHECKING:
    from lithoflow.ml.dataset import Dataset
    from lithoflow.ml.nn.trainer import TrainingTask
    from lithoflow.runtime.storage.staging import StagedInput
    from lithoflow.runtime.tracking.run import Run


class WorkerOptions(NamedTuple):
    """The recipe keys that control Ray Train and Ray Tune.

    Attributes:
        workers: The number of data-parallel training workers.
        cpus_per_worker: The CPUs of each worker, or None to let the pipeline choose.
        gpus_per_worker: The GPUs of each worker, and of each trial that uses a GPU.
        stop_early: Whether a search uses successive halving.
    """

    workers: int = 1
    cpus_per_worker: int | None = None
    gpus_per_worker: int = 0
    stop_early: bool = True


_DEFAULT_OPTIONS = WorkerOptions()


def should_use_ray(job: BatchJob) -> bool:
    """Return whether a batch job runs on Ray Data, as opposed to this process.

    In a Ray job even a small one does, because the head node may be shared and have few CPUs.
    """
    return bool(job.items) and (job.is_large or is_ray_job())


class RayExecutor(Executor):
    """Runs stages on Ray, and stores their results so that an interrupted command can resume.

    Use it as a context manager. It starts Ray when first needed, and stops it on exit.

    Attributes:
        staged_inputs: The inputs that every task downloads to its node.
        run: Provides the storage directory and the child runs. ``build_dataset``, ``search`` and
            ``train`` require it. It can be assigned after Ray has started.
        options: The resources of training workers and trials.
    """

    def __init__(
        self,
        progress: ProgressFactory,
        staged_inputs: Sequence[StagedInput] = (),
        run: Run | None = None,
        options: WorkerOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self.progress = progress
        self.staged_inputs = staged_inputs
        self.run = run
        self.options = options
        self.gpus_per_worker = options.gpus_per_worker
        self._exit_stack = ExitStack()
        self._has_session = False
        self._batch_directories: dict[str, StoragePath] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Stop Ray. Stored batch results are deleted on success, and otherwise kept to resume."""
        if error_type is None:
            for directory in self._batch_directories.values():
                self._exit_stack.callback(directory.remove)
        self._batch_directories = {}
        self._has_session = False
        self._exit_stack.__exit__(error_type, error, traceback)

    def start(self) -> None:
        """Start Ray now, and check that the training workers fit on the cluster.

        Raises:
            InputError: If a node fails the preflight check, or the workers do not fit.
        """
        from lithoflow.runtime.compute.resources import require_resources

        self._ensure_session()
        options = self.options
        require_resources(options.workers, options.cpus_per_worker or 1, options.gpus_per_worker)

    def count_gpus(self) -> int:
        from lithoflow.runtime.compute.resources import count_cluster_resource

        self._ensure_session()
        return count_cluster_resource("GPU")

    def build_dataset[Item, Shared](
        self,
        title: str,
        name: str,
        make_row: MakeRow[Item, Shared],
        items: Sequence[Item],
        shared: Shared,
        resources: TaskResources,
        max_bad_fraction: float = 0,
    ) -> Dataset:
        from lithoflow.runtime.compute.datasets import build_dataset

        self._ensure_session()
        return build_dataset(
            make_row,
            items,
            shared,
            self._require_run().directory / name,
            self.progress(f"{title} (Ray Data)", len(items)),
            resources,
            max_bad_fraction,
            self.staged_inputs,
        )

    def map_items[Item, Shared](
        self,
        title: str,
        make_row: MakeRow[Item, Shared],
        items: Sequence[Item],
        shared: Shared,
        resources: TaskResources,
    ) -> list[dict[str, Any]]:
        from lithoflow.runtime.compute.data import map_items

        self._ensure_session()
        report_progress = self.progress(f"{title} (Ray Data)", len(items))
        return map_items(make_row, items, shared, report_progress, resources, self.staged_inputs)

    def run_on_worker[Item, Result](
        self, function: Callable[[Item, int], Result], item: Item, resources: TaskResources
    ) -> Result:
        """Return ``function(item, thread_count)``, computed on a node with the ``resources``."""
        from lithoflow.runtime.compute.data import run_on_worker

        self._ensure_session()
        return run_on_worker(function, item, resources, self.staged_inputs)

    def map_batches(self, job: BatchJob) -> Iterator[Arrays]:
        """Run a batch job, on Ray Data if ``should_use_ray(job)``, and yield its arrays in order.

        Consume the iterator before the executor exits.
        """
        if not should_use_ray(job):
            return self._track_progress(job.title, len(job.items), map_batches_serially(job))

        from lithoflow.runtime.compute.data import store_batches

        directory = self._reserve_batch_directory(job.digest)
        self._ensure_session()
        report_progress = self.progress(f"{job.title} (Ray Data), resumable", len(job.items))
        batches = store_batches(job, directory, report_progress, self.staged_inputs)
        return self._track_progress("Collecting results", len(job.items), batches)

    def search[Data](
        self,
        title: str,
        score: ScoreFunction[Data],
        candidates: Sequence[Candidate],
        data: Data,
        metric: MetricSpec,
        use_gpu: bool = False,
    ) -> list[TrialResult]:
        from lithoflow.runtime.compute.tune import TrialOutcome, search_candidates

        self._ensure_session()
        run = self._require_run()
        report_progress = self.progress(f"{title} (Ray Tune)", len(candidates))
        children = run.list_children()
        reported_indices: set[int] = set()

        def log_trial(outcome: TrialOutcome) -> None:
            index = outcome.candidate_index
            key = f"trial {index}"  # stored: a resumed run finds the child run by it
            is_logged = key in children and children[key].status == "FINISHED"
            if index not in reported_indices and not is_logged:
                candidate = candidates[index]
                params = candidate.params | {"stopped_early": outcome.is_stopped_early or None}
                with run.open_child(key, candidate.name, params, children) as child:
                    child.log(metrics={metric.key: metric.from_error(outcome.error)})
            reported_indices.add(index)
            report_progress(len(reported_indices), "")

        if not self.options.stop_early:
            candidates = [candidate._replace(halving_group=None) for candidate in candidates]
        outcomes = search_candidates(
            score,
            candidates,
            data,
            run.directory / "trials",
            log_trial,
            self.gpus_per_worker if use_gpu else 0,
            self.staged_inputs,
        )
        return [
            TrialResult(outcome.candidate_index, outcome.error, outcome.load_state)
            for outcome in outcomes
            if not outcome.is_stopped_early
        ]

    def train(
        self,
        name: str,
        params: Mapping[str, Any],
        task: TrainingTask,
        metric: MetricSpec,
        max_cpus: int | None = 1,
    ) -> Arrays:
        from lithoflow.runtime.compute.train import train_network

        self._ensure_session()
        run = self._require_run()
        report_progress = self.progress(f"Training {name} (Ray Train)", task.epochs)
        key = f"training {name}"  # stored: a resumed run finds the child run by it
        with run.open_child(key, name, params, run.list_children()) as child:

            def log_epoch(epoch: int, error: float) -> None:
                value = metric.from_error(error)
                child.log(metrics={metric.key: value}, step=epoch)
                report_progress(epoch, f"{metric.title} {value:.3f}")

            return train_network(
                task,
                run.directory / name,
                log_epoch,
                workers=self.options.workers,
                cpus_per_worker=self._choose_cpus_per_worker(max_cpus),
                gpus_per_worker=self.gpus_per_worker,
                staged_inputs=self.staged_inputs,
            )

    def _ensure_session(self) -> None:
        from lithoflow.runtime.compute.session import open_ray_session

        if not self._has_session:
            self.progress("Starting Ray", None)
            self._exit_stack.enter_context(open_ray_session())
            self._has_session = True

    def _require_run(self) -> Run:
        if self.run is None:
            raise RuntimeError("RayExecutor.run is None; this stage stores its results in a run.")
        return self.run

    def _choose_cpus_per_worker(self, max_cpus: int | None) -> int:
        from lithoflow.runtime.compute.resources import get_cpus_per_worker

        if self.options.cpus_per_worker:
            return self.options.cpus_per_worker
        available_cpus = get_cpus_per_worker(self.options.workers)
        return available_cpus if max_cpus is None else min(available_cpus, max_cpus)

    def _reserve_batch_directory(self, job_digest: str) -> StoragePath:
        """Return the directory of a batch job's results, locked until the executor exits."""
        if job_digest not in self._batch_directories:
            home_directory = get_home_directory()
            self._exit_stack.enter_context(FileLock(home_directory / "locks" / job_digest))
            # The lock is local, so other machines that share the storage use other directories.
            name = compute_digest([job_digest, socket.gethostname(), home_directory])
            self._batch_directories[job_digest] = get_storage_root() / "predictions" / name
        return self._batch_directories[job_digest]

    def _track_progress(
        self, title: str, item_count: int, batches: Iterator[Arrays]
    ) -> Iterator[Arrays]:
        report_progress = self.progress(title, item_count)
        for completed_count, arrays in enumerate(batches, 1):
            report_progress(completed_count, "")
            yield arrays
