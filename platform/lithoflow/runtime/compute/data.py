"""Ray Data: a parallel map over items, whose tasks are retried if their worker or node dies."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa
import ray
import ray.data
import safetensors.numpy
from ray.data.block import BlockMetadata

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import BatchJob, MakeRow, TaskResources
from lithoflow.progress import ProgressCallback
from lithoflow.runtime.compute.messaging import SendMessage, forward_errors, open_message_channel
from lithoflow.runtime.compute.resources import compute_cpus_per_task, count_cluster_resource
from lithoflow.runtime.storage.path import StoragePath
from lithoflow.runtime.storage.staging import StagedInput, download_inputs
from lithoflow.threads import limit_threads

type ComputeRow = Callable[[int], dict[str, Any]]
"""Computes the row of the item with the given index."""

type ProcessPartition = Callable[[list[int], ComputeRow], Any]
"""Processes the items of one task, given their indices, and returns a small JSON value.

Ray calls it again if its worker dies.
"""

type _ReadFunction = Callable[[], Iterator[pa.Table]]

# Enough tasks for the CPUs to finish together, and few enough to keep the output files large.
_TASKS_PER_CPU = 48
# Without a limit, an item that crashes its worker would be retried indefinitely.
_MAX_RETRIES = 5


def map_items[Item, Shared](
    make_row: MakeRow[Item, Shared],
    items: Sequence[Item],
    shared: Shared,
    report_progress: ProgressCallback,
    resources: TaskResources,
    staged_inputs: Sequence[StagedInput] = (),
) -> list[dict[str, Any]]:
    """Return ``make_row(item, shared, thread_count)`` for each item. Row keys may differ."""

    def collect_rows(indices: list[int], compute_row: ComputeRow) -> list[dict[str, Any]]:
        return [compute_row(index) for index in indices]

    partitions = map_partitions(
        make_row,
        dict(enumerate(items)),
        shared,
        report_progress,
        resources,
        collect_rows,
        staged_inputs,
    )
    return [row for rows in partitions for row in rows]


def store_batches(
    job: BatchJob,
    directory: StoragePath,
    report_progress: ProgressCallback,
    staged_inputs: Sequence[StagedInput] = (),
) -> Iterator[Arrays]:
    """Compute and store the arrays of each item that ``directory`` does not contain yet.

    Returns:
        An iterator that loads the arrays of one item at a time, in order. It does not need Ray.
    """
    # The closures below are sent to the workers, so they must not refer to `job` and its items.
    compute_arrays = job.compute

    def get_file(index: int) -> StoragePath:
        return directory / f"{index}.safetensors.zst"

    def compute_with_threads(item: Any, shared: Any, thread_count: int) -> Arrays:
        with limit_threads(thread_count):
            return compute_arrays(item, shared)

    def store_partition(indices: list[int], compute_row: ComputeRow) -> None:
        for index in indices:
            if not get_file(index).exists():
                get_file(index).write(safetensors.numpy.save(compute_row(index)))

    stored_names = {file.name for file in directory.list_entries()}
    pending_items = {
        index: item
        for index, item in enumerate(job.items)
        if get_file(index).name not in stored_names
    }
    if pending_items:
        stored_count = len(job.items) - len(pending_items)
        use_gpu = job.prefers_gpu and job.is_large and count_cluster_resource("GPU") > 0
        map_partitions(
            compute_with_threads,
            pending_items,
            job.shared,
            lambda completed_count, status: report_progress(stored_count + completed_count, status),
            TaskResources(job.memory_bytes, gpus=int(use_gpu), is_short_task=not job.is_large),
            store_partition,
            staged_inputs,
        )
    return (safetensors.numpy.load(get_file(index).read()) for index in range(len(job.items)))


def run_on_worker[Item, Result](
    function: Callable[[Item, int], Result],
    item: Item,
    resources: TaskResources,
    staged_inputs: Sequence[StagedInput] = (),
) -> Result:
    """Return ``function(item, thread_count)``, computed on a node that has the ``resources``."""
    cpu_count = compute_cpus_per_task(resources, item_count=1)

    def run_task(task_item: Item, send_message: SendMessage) -> Result:
        with forward_errors(send_message):
            download_inputs(staged_inputs)
            return function(task_item, cpu_count)

    remote: Any = ray.remote(num_cpus=cpu_count, num_gpus=resources.gpus)
    with open_message_channel(lambda _message: None) as send_message:
        return ray.get(remote(run_task).remote(item, send_message))


def map_partitions[Item, Shared](
    make_row: MakeRow[Item, Shared],
    items: dict[int, Item],
    shared: Shared,
    report_progress: ProgressCallback,
    resources: TaskResources,
    process_partition: ProcessPartition,
    staged_inputs: Sequence[StagedInput],
) -> list[Any]:
    """Partition the items, and process each partition in one Ray Data task.

    Args:
        make_row: Computes the row of one item.
        items: The items by their index, in ascending order.
        shared: Passed to ``make_row``. A node stores one copy, and a worker deserialises it once.
        report_progress: Called in the driver with the number of completed items.
        resources: The requirements of one item.
        process_partition: Called in each task. It decides which rows to compute and to store.
        staged_inputs: Downloaded on the node of each task.

    Returns:
        The result of ``process_partition`` for each partition, in order.
    """
    shared_ref = ray.put(shared)
    # A read function must stay below 1 MB, so whatever can be large is passed by reference.
    staged_inputs_ref = ray.put(list(staged_inputs))
    cpus_per_task = compute_cpus_per_task(resources, len(items))
    partitions = _partition_items(items, _choose_task_count(resources, len(items)))
    completed_indices: set[int] = set()  # a set, since a retried task reports its items again

    def on_item_completed(index: int) -> None:
        completed_indices.add(index)
        report_progress(len(completed_indices), "")

    def run_task(partition: dict[int, Item], send_message: SendMessage) -> Iterator[pa.Table]:
        def compute_row(index: int) -> dict[str, Any]:
            try:
                return make_row(partition[index], _load_shared(shared_ref), cpus_per_task)
            finally:
                send_message(index)

        with forward_errors(send_message), limit_threads(1):
            download_inputs(ray.get(staged_inputs_ref))
            _load_shared(shared_ref)
            result = process_partition(list(partition), compute_row)
            yield pa.table({"first_index": [min(partition)], "json": [json.dumps(result)]})

    def make_read_function(partition: dict[int, Item], send_message: SendMessage) -> _ReadFunction:
        partition_ref = ray.put(partition)

        def read_partition() -> Iterator[pa.Table]:  # Ray Data requires a function with a name.
            return run_task(ray.get(partition_ref), send_message)

        return read_partition

    with open_message_channel(on_item_completed) as send_message:
        read_functions = [make_read_function(partition, send_message) for partition in partitions]
        rows = ray.data.read_datasource(
            _FunctionDatasource(read_functions),
            override_num_blocks=len(partitions),
            num_cpus=cpus_per_task,
            num_gpus=resources.gpus,
            max_retries=_MAX_RETRIES,
        ).take_all()
    return [json.loads(row["json"]) for row in sorted(rows, key=lambda row: row["first_index"])]


def _choose_task_count(resources: TaskResources, item_count: int) -> int:
    if resources.gpus:  # Ray starts a new process for every GPU task, so each GPU gets one task.
        return min(item_count, count_cluster_resource("GPU"))
    return min(item_count, _TASKS_PER_CPU * count_cluster_resource("CPU"))


def _partition_items[Item](items: dict[int, Item], partition_count: int) -> list[dict[int, Item]]:
    """Split the items into contiguous partitions of nearly equal size."""
    entries = list(items.items())
    boundaries = [len(entries) * index // partition_count for index in range(partition_count + 1)]
    return [dict(entries[start:stop]) for start, stop in pairwise(boundaries)]


@lru_cache(maxsize=1)
def _load_shared(shared_ref: Any) -> Any:
    return ray.get(shared_ref)


class _FunctionDatasource(ray.data.Datasource):
    """A data source with one read task for each of the given functions."""

    def __init__(self, read_functions: list[_ReadFunction]) -> None:
        super().__init__()
        self.read_functions = read_functions

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_arguments: Any, **_options: Any) -> list[ray.data.ReadTask]:
        metadata = BlockMetadata(num_rows=1, size_bytes=None, exec_stats=None, input_files=None)
        return [ray.data.ReadTask(function, metadata) for function in self.read_functions]
