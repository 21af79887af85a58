"""The overhead of Ray Data in labelling, and the growth of the driver's memory with the samples."""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from multiprocessing import get_context

import psutil

from lithoflow.ml.executor import TaskResources
from lithoflow.porous import permeability
from lithoflow.porous.data.pack_study import STUDY_RANGES, STUDY_SEED
from lithoflow.porous.data.sampling import plan_packs
from lithoflow.porous.processing.sample_features import label_sample
from lithoflow.progress import ignore_progress
from lithoflow.threads import get_thread_count
from timing import isolate_home, time_call

SMALL_PACK_OVERRIDES = (
    "packs.shape=96,16,16",
    "packs.diameter_voxels=6,8",
    "models=residual",
    "residual.epochs=2",
)


def time_solver(pack):
    pore = pack.load_image([])
    return time_call(lambda: permeability(pore, sides="periodic", threads=1, device="cpu"))[0]


def measure_efficiency(pack_count, directory):
    """Compare Ray Data with the bare solver on each core, which is timed without pack generation.

    The bare solver takes half of the packs before Ray Data and half after, to cancel any drift.
    """
    from lithoflow.runtime.compute.datasets import build_dataset
    from lithoflow.runtime.compute.session import open_ray_session
    from lithoflow.runtime.storage.path import StoragePath

    packs = plan_packs(pack_count, STUDY_RANGES, STUDY_SEED)
    core_count = get_thread_count()

    def time_ray_data(items, name):
        make_row = partial(label_sample, sides="periodic", device="cpu")
        path = StoragePath.from_location(directory) / name
        arguments = (make_row, items, [], path, ignore_progress(name, None), TaskResources())
        return time_call(partial(build_dataset, *arguments))[0]

    with ProcessPoolExecutor(core_count, get_context("spawn")) as pool:
        list(pool.map(time_solver, packs[:core_count]))
        solver_s = sum(pool.map(time_solver, packs[::2]))
        with open_ray_session():
            first_stage_s = time_ray_data(packs[:core_count], "first")
            ray_s = time_ray_data(packs, "all")
        solver_s += sum(pool.map(time_solver, packs[1::2]))
    return {
        "efficiency": solver_s / core_count / ray_s,
        "ray_packs_per_s": pack_count / ray_s,
        "bare_packs_per_s": pack_count * core_count / solver_s,
        "first_stage_s": first_stage_s,
    }


def measure_driver_gb(sample_count):
    """Return the peak resident memory of a run's driver, without Ray's processes."""
    command = [sys.executable, "-m", "lithoflow_jobs", "run", "porous/quick"]
    command += [f"samples={sample_count}", *SMALL_PACK_OVERRIDES]
    peak_bytes = 0
    with psutil.Popen(command, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            peak_bytes = max(peak_bytes, driver.memory_info().rss)
            time.sleep(0.1)
    if driver.returncode:
        sys.exit(driver.returncode)
    return peak_bytes / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packs", type=int, default=96, help="packs of the published study")
    parser.add_argument("--json", action="store_true", help="print on one line")
    arguments = parser.parse_args()
    with isolate_home() as home:
        with redirect_stdout(sys.stderr):
            results = measure_efficiency(arguments.packs, home)
        results["driver_gb"] = {count: measure_driver_gb(count) for count in (1000, 10_000)}
    print(json.dumps(results, indent=None if arguments.json else 2))
