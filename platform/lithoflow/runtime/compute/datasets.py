"""Resumable data sets: one row for each item, written as Parquet by Ray Data tasks.

A directory holds files named ``<id of the first row>.parquet``, and finally ``_manifest.json``.
"""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lithoflow.errors import LithoflowError, check_bad_fraction
from lithoflow.ml.dataset import Dataset, compute_table_digest
from lithoflow.ml.executor import MakeRow, TaskResources
from lithoflow.progress import ProgressCallback
from lithoflow.runtime.compute.data import ComputeRow, map_partitions
from lithoflow.runtime.storage.path import StoragePath
from lithoflow.runtime.storage.staging import StagedInput

FORMAT_VERSION = 1

# An interruption loses at most this much finished work, in addition to the items in progress.
_SAVE_INTERVAL_S = 5


def build_dataset[Item, Shared](
    make_row: MakeRow[Item, Shared],
    items: Sequence[Item],
    shared: Shared,
    directory: StoragePath,
    report_progress: ProgressCallback,
    resources: TaskResources,
    max_bad_fraction: float = 0,
    staged_inputs: Sequence[StagedInput] = (),
) -> Dataset:
    """Store ``make_row(item, shared, thread_count)`` for each item that ``directory`` lacks.

    An item for which ``make_row`` raises ``LithoflowError`` is skipped. Every file is written
    atomically. The manifest is written last, and marks the data set as complete.

    Raises:
        InputError: If more than ``max_bad_fraction`` of the items are skipped.
    """
    stored_ids = set(_index_files(directory))
    pending_items = {index: item for index, item in enumerate(items) if index not in stored_ids}
    skip_reasons: dict[int, str] = {}
    if pending_items:
        errors_by_partition = map_partitions(
            make_row,
            pending_items,
            shared,
            lambda completed_count, status: report_progress(
                len(stored_ids) + completed_count, status
            ),
            resources,
            partial(_store_partition, directory),
            staged_inputs,
        )
        for errors in errors_by_partition:
            skip_reasons.update(errors)
    check_bad_fraction(list(skip_reasons.values()), len(items), max_bad_fraction)

    digest = compute_table_digest(_iterate_tables(directory))
    manifest = {
        "format_version": FORMAT_VERSION,
        "rows": len(items) - len(skip_reasons),
        "digest": digest,
        "set_aside": skip_reasons,
    }
    (directory / "_manifest.json").write(json.dumps(manifest).encode())
    return Dataset(str(directory), digest, skip_reasons, partial(_read_table, directory))


def _store_partition(
    directory: StoragePath, indices: list[int], compute_row: ComputeRow
) -> list[tuple[int, str]]:
    """Compute and store the rows of one task, and return the index and error of each skipped item.

    Each file is named after its first row, so a retried task finds the rows that it has saved.
    """
    errors = []
    unsaved_rows: list[dict[str, Any]] = []
    saved_ids: set[int] = set()
    last_save_time = time.monotonic()
    for index in indices:
        if not unsaved_rows and index not in saved_ids:
            file = directory / f"{index}.parquet"
            if file.exists():
                saved_ids.update(_read_ids(file))

        if index not in saved_ids:
            try:
                unsaved_rows.append({"id": index} | compute_row(index))
            except LithoflowError as error:
                errors.append((index, str(error)))

        is_save_due = index == indices[-1] or time.monotonic() - last_save_time > _SAVE_INTERVAL_S
        if unsaved_rows and is_save_due:
            _write_rows(directory, unsaved_rows)
            unsaved_rows = []
            last_save_time = time.monotonic()
    return errors


def _write_rows(directory: StoragePath, rows: list[dict[str, Any]]) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    (directory / f"{rows[0]['id']}.parquet").write(buffer.getvalue())


def _read_table(directory: StoragePath) -> pa.Table:
    return pa.concat_tables(_iterate_tables(directory), promote_options="permissive")


def _iterate_tables(directory: StoragePath) -> Iterator[pa.Table]:
    """Yield the rows in order of ``id``, once each, even if the files of resumed runs overlap."""
    file_names = _index_files(directory)
    for file_name, consecutive_ids in groupby(sorted(file_names), key=file_names.__getitem__):
        selected_ids = set(consecutive_ids)
        table = _read_parquet(directory / file_name)
        yield table.filter([row_id in selected_ids for row_id in table["id"].to_pylist()])


def _index_files(directory: StoragePath) -> dict[int, str]:
    """Return the name of the file that stores each row, by row id."""
    file_names: dict[int, str] = {}
    for file in directory.list_entries():
        is_temporary = file.name.startswith("_")
        if file.name.endswith(".parquet") and not is_temporary:
            file_names |= dict.fromkeys(_read_ids(file), file.name)
    return file_names


def _read_ids(file: StoragePath) -> list[int]:
    return _read_parquet(file, ["id"])["id"].to_pylist()


def _read_parquet(file: StoragePath, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(file.path, filesystem=file.filesystem) as parquet_file:
        return parquet_file.read(columns, use_threads=False)
