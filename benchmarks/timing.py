"""Timing of calls and commands, in isolation from the user's own state."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from threading import Event

import psutil

MIN_SAMPLING_INTERVAL_S = 0.05
SAMPLING_DUTY_RATIO = 30  # Sampling memory then takes about 3% of a core.


@contextmanager
def isolate_home():
    """Yield an empty LITHOFLOW_HOME, and unset the user's tracking store, storage and cluster."""
    with TemporaryDirectory() as home:
        for name in "MLFLOW_TRACKING_URI", "LITHOFLOW_STORAGE", "RAY_ADDRESS", "LITHOFLOW_TOKEN":
            os.environ.pop(name, None)
        os.environ["LITHOFLOW_HOME"] = home
        yield home


def time_call(function):
    """Return the duration of a call in seconds, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_best_time(function, repeats=5):
    """Return the shortest duration of several calls, which excludes compilation."""
    return min(time_call(function)[0] for _ in range(repeats))


def measure_time_and_memory(function, list_processes):
    """Return the duration of a call, and the peak total proportional set size of some processes."""
    finished = Event()

    def sample_memory():
        with suppress(psutil.Error):
            return sum(process.memory_full_info().pss for process in list_processes())
        return 0

    def monitor_memory():
        sampling_s, peak_bytes = time_call(sample_memory)
        while not finished.wait(max(SAMPLING_DUTY_RATIO * sampling_s, MIN_SAMPLING_INTERVAL_S)):
            sampling_s, size_bytes = time_call(sample_memory)
            peak_bytes = max(peak_bytes, size_bytes)
        return max(peak_bytes, sample_memory())

    with ThreadPoolExecutor(1) as pool:
        peak_future = pool.submit(monitor_memory)
        try:
            seconds, _ = time_call(function)
        finally:
            finished.set()
    return {"seconds": seconds, "peak_gb": peak_future.result() / 1e9}


def list_process_tree(process):
    return [process, *process.children(recursive=True)]


def measure_command(*arguments, list_other_processes=list):
    """Measure a lithoflow command. Its memory includes that of ``list_other_processes()``."""
    command = [sys.executable, "-m", "lithoflow_jobs", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        measurements = measure_time_and_memory(
            process.communicate, lambda: list_process_tree(process) + list_other_processes()
        )
    if process.returncode:
        sys.exit(process.returncode)
    return measurements
