import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.ml.executor import TaskResources
from lithoflow.runtime.compute.data import map_items
from lithoflow.runtime.storage.staging import Staging, upload_input

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.mark.parametrize(
    ("item_count", "memory_bytes", "expected_threads"), [(6, 0, 1), (6, 2**60, 3), (1, 0, 3)]
)
def test_map_items_gives_all_cpus_to_serial_tasks(item_count, memory_bytes, expected_threads):
    def make_row(item, shared, thread_count):
        return {"threads": thread_count}

    rows = map_items(make_row, range(item_count), None, print, TaskResources(memory_bytes))
    assert rows == [{"threads": expected_threads}] * item_count


def test_map_items_raises_task_error_unwrapped():
    def raise_input_error(*_):
        raise InputError("the cause")

    with pytest.raises(InputError, match=r"^the cause$"):
        map_items(raise_input_error, [1], None, print, TaskResources())


def test_map_items_deserialises_shared_value_once_per_worker():
    def make_row(item, shared, thread_count):
        return {"worker": os.getpid(), "copy": shared.setdefault("copy", time.time_ns())}

    rows = map_items(make_row, range(100), {}, print, TaskResources())
    copy_count = len({row["copy"] for row in rows})
    worker_count = len({row["worker"] for row in rows})
    assert copy_count == worker_count < 10


def test_map_items_accepts_items_of_several_megabytes():
    items = [np.full(2**18, 0.0), np.full(2**18, 1.0)]
    rows = map_items(lambda item, *_: {"sum": item.sum()}, items, None, print, TaskResources())
    assert rows == [{"sum": 0}, {"sum": 2**18}]


def test_map_items_downloads_staged_inputs_in_task(tmp_path):
    (tmp_path / "scan.txt").write_text("pores")
    staging = Staging()
    uri = upload_input(str(tmp_path / "scan.txt"), lambda _: [])
    path = Path(staging.download_input(uri, lambda _: []))
    shutil.rmtree(path.parent)  # as on a node that has no mirror yet

    def make_row(item, *_):
        return {"text": item.read_text()}

    rows = map_items(make_row, [path], None, print, TaskResources(), staging.inputs)
    assert rows == [{"text": "pores"}]
