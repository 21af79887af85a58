"""The executor behind ``learn()``, which runs every stage in this process."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.dataset import Dataset, compute_table_digest
from lithoflow.ml.executor import (
    BatchJob,
    Candidate,
    Executor,
    MakeRow,
    MetricSpec,
    ScoreFunction,
    TaskResources,
    TrialConfig,
    TrialResult,
    map_batches_serially,
)
from lithoflow.ml.selection.halving import HalvingSchedule
from lithoflow.progress import ProgressFactory, ignore_progress
from lithoflow.threads import KernelThreadPool

if TYPE_CHECKING:
    from lithoflow.ml.nn.trainer import TrainingTask


class LocalExecutor(Executor):
    """Runs the stages without Ray. It stores nothing, so it cannot resume."""

    def __init__(self, progress: ProgressFactory = ignore_progress) -> None:
        self.progress = progress
        self.gpus_per_worker = 0

    def count_gpus(self) -> int:
        return 0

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
        """Compute the rows in memory. No item is skipped, since no report would list it."""
        rows = self.map_items(title, make_row, items, shared, resources)
        columns = {"id": pa.array(range(len(rows)), pa.int64())}
        for key in rows[0] if rows else ():
            values = [row.get(key) for row in rows]
            # The default binary type holds at most 2 GiB.
            is_binary = any(isinstance(value, bytes) for value in values)
            columns[key] = pa.array(values, pa.large_binary() if is_binary else None)
        table = pa.table(columns)
        return Dataset("memory", compute_table_digest([table]), {}, lambda: table)

    def map_items[Item, Shared](
        self,
        title: str,
        make_row: MakeRow[Item, Shared],
        items: Sequence[Item],
        shared: Shared,
        resources: TaskResources,
    ) -> list[dict[str, Any]]:
        report_progress = self.progress(title, len(items))
        rows = []
        with KernelThreadPool() as pool:
            threads_per_item = max(pool.thread_count // max(len(items), 1), 1)
            for row in pool.map(lambda item: make_row(item, shared, threads_per_item), items):
                rows.append(row)
                report_progress(len(rows), "")
        return rows

    def map_batches(self, job: BatchJob) -> Iterator[Arrays]:
        report_progress = self.progress(job.title, len(job.items))
        for completed_count, arrays in enumerate(map_batches_serially(job), 1):
            report_progress(completed_count, "")
            yield arrays

    def search[Data](
        self,
        title: str,
        score: ScoreFunction[Data],
        candidates: Sequence[Candidate],
        data: Data,
        metric: MetricSpec,
        use_gpu: bool = False,
    ) -> list[TrialResult]:
        report_progress = self.progress(title, len(candidates))
        schedule = HalvingSchedule([candidate.halving_group for candidate in candidates])
        states: dict[int, Arrays] = {}
        while steps := schedule.list_pending_steps():
            for step in steps:
                index = step.candidate_index
                trial = TrialConfig(candidates[index], step.is_first_rung, states.get(index, {}))
                error, states[index] = score(trial, data)
                schedule.errors[step] = float(error)
                report_progress(len(schedule.list_final_steps()), "")

        results = []
        for step in schedule.list_final_steps():
            if not step.is_first_rung:
                load_state = states[step.candidate_index].copy
                results.append(TrialResult(step.candidate_index, schedule.errors[step], load_state))
        return results

    def train(
        self,
        name: str,
        params: Mapping[str, Any],
        task: TrainingTask,
        metric: MetricSpec,
        max_cpus: int | None = 1,
    ) -> Arrays:
        from lithoflow.ml.nn.trainer import train_locally

        self.progress(f"Training {name}", None)
        return train_locally(task)
