"""Time --help, a warm predict and the solver in this checkout and in another, interleaved."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from timing import isolate_home, time_call

CHECKOUT = Path(__file__).resolve().parents[1]
SETUP = """
import numpy as np, lithoflow
from lithoflow import porous
packs = [porous.generate(seed, (24, 24, 24), diameter_voxels=6 + seed / 4) for seed in range(24)]
lithoflow.register(porous.learn(packs), "benchmark")
np.save("scan.npy", porous.generate(99, (170, 170, 170), diameter_voxels=18))
"""
TIME_SOLVER = """
import time, numpy as np
from lithoflow import porous
pore = np.load("scan.npy")
porous.permeability(pore[:48, :48, :48])
start = time.perf_counter()
porous.permeability(pore)
print(time.perf_counter() - start)
"""
COMMANDS = {
    "help": ["--help"],
    "predict": ["predict", "benchmark", "scan.npy"],
    "permeability": ["porous", "permeability", "scan.npy"],
}


def run_python(checkout, directory, *arguments):
    """Run Python with a checkout's packages, and return its standard output."""
    source_roots = [str(checkout / name) for name in ("platform", "jobs", "serving")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(source_roots)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, *arguments]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
    if process.returncode:
        sys.exit(process.stderr.decode())
    return process.stdout


def time_case(case, checkout, directory):
    if case == "solver":
        return float(run_python(checkout, directory, "-c", TIME_SOLVER))
    arguments = ["-m", "lithoflow_jobs", *COMMANDS[case]]
    return time_call(lambda: run_python(checkout, directory, *arguments))[0]


def compare_case(case, baseline, directory, repeats):
    """Return the median seconds of both checkouts. A first round only warms the caches."""
    durations = {baseline: [], CHECKOUT: []}
    for round_index in range(repeats + 1):
        order = list(durations) if round_index % 2 else list(reversed(durations))
        for checkout in order:
            durations[checkout].append(time_case(case, checkout, directory))
    baseline_s = statistics.median(durations[baseline][1:])
    current_s = statistics.median(durations[CHECKOUT][1:])
    return {"baseline_s": baseline_s, "current_s": current_s, "ratio": current_s / baseline_s}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the other checkout")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    baseline = arguments.baseline.resolve()
    with isolate_home() as home:
        run_python(baseline, home, "-c", SETUP)
        results = {
            case: compare_case(case, baseline, home, arguments.repeats)
            for case in [*COMMANDS, "solver"]
        }
    print(json.dumps(results, indent=2))
