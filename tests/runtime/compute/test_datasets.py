import os

import pytest
import threadpoolctl

from lithoflow.errors import InputError
from lithoflow.ml.executor import TaskResources
from lithoflow.runtime.compute.datasets import build_dataset

pytestmark = pytest.mark.usefixtures("cluster")
RESOURCES = TaskResources()


def test_dataset_rows_are_ordered_and_computed_with_one_thread(stage_directory):
    def make_row(item, factor, thread_count):
        pool_sizes = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return {"value": item * factor, "threads": max(thread_count, *pool_sizes)}

    progress_counts = []

    def report_progress(completed_count, status):
        progress_counts.append(completed_count)

    dataset = build_dataset(make_row, range(70), 2, stage_directory, report_progress, RESOURCES)
    table = dataset.read_table()
    assert table["value"].to_pylist() == list(range(0, 140, 2))
    assert set(table["threads"].to_pylist()) == {1}
    assert progress_counts == list(range(1, 71))
    assert dataset.digest in (stage_directory / "_manifest.json").read().decode()

    equal = build_dataset(make_row, range(70), 2, stage_directory / "equal", print, RESOURCES)
    other = build_dataset(make_row, range(70), 3, stage_directory / "other", print, RESOURCES)
    assert dataset.digest == equal.digest != other.digest


def test_dataset_has_no_manifest_after_failure_and_resumes(stage_directory, tmp_path):
    def fail_on_item_40(item, *_):
        return {"value": 1 / (item - 40)}

    with pytest.raises(Exception, match="division by zero"):
        build_dataset(fail_on_item_40, range(50), None, stage_directory, print, RESOURCES)
    assert not list(tmp_path.rglob("_manifest.json"))
    (stage_directory / "_truncated.parquet").write(b"PAR1")

    dataset = build_dataset(
        lambda *_: {"value": 7.0}, range(50), None, stage_directory, print, RESOURCES
    )
    table = dataset.read_table()
    assert table["id"].to_pylist() == list(range(50))
    assert table["value"][0].as_py() == -1 / 40
    assert table["value"][40].as_py() == 7


def test_dataset_skips_invalid_items_up_to_max_bad_fraction(stage_directory):
    def make_row(item, *_):
        if item % 25 == 7:
            raise InputError(f"{item} is corrupt")
        return {"value": item}

    with pytest.raises(InputError, match=r"7 is corrupt\n32 is corrupt\n2 of 50 samples are"):
        build_dataset(make_row, range(50), None, stage_directory, print, RESOURCES, 0.03)
    assert not (stage_directory / "_manifest.json").exists()

    dataset = build_dataset(make_row, range(50), None, stage_directory, print, RESOURCES, 0.04)
    assert dataset.skip_reasons == {7: "7 is corrupt", 32: "32 is corrupt"}
    expected_values = [item for item in range(50) if item % 25 != 7]
    assert dataset.read_table()["value"].to_pylist() == expected_values


@pytest.mark.slow
def test_dataset_task_resumes_from_saved_rows_after_crash(stage_directory, tmp_path):
    def make_row(item, *_):
        from lithoflow.runtime.compute import datasets

        datasets._SAVE_INTERVAL_S = -1 if item < 3 else 5
        call_log = tmp_path / f"calls-{item}"
        with call_log.open("a") as file:
            file.write("x")
        if item == 2 and call_log.read_text() == "x":
            os._exit(1)
        return {"value": item}

    items = range(192)
    dataset = build_dataset(make_row, items, None, stage_directory, print, RESOURCES)
    assert dataset.read_table()["value"].to_pylist() == list(items)
    repeated_items = [item for item in items if (tmp_path / f"calls-{item}").read_text() != "x"]
    assert repeated_items == [2]
