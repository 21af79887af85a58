"""Time to a permeability within 0.5% of its converged value: lithoflow against lbmpy.

lithoflow is timed from the image to the result, with its own stopping criterion. lbmpy is timed on
its time steps alone, up to the step from which it stays within 0.5%. It is given only the connected
pores, its fastest streaming pattern and its best relaxation time.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage.measure import euler_number

from hardware import measure_kernel_rate
from lbmpy_flow import LbmpyFlow
from lithoflow.array_types import BoolArray
from lithoflow.porous import features, permeability, sphere_pack
from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores
from lithoflow.threads import get_thread_count
from rocks import read_rock_scan
from timing import measure_best_time, time_call

TOLERANCE = 0.005
REFERENCE_TOLERANCE = 1e-5
STEPS_PER_CHECK = 10
MAX_LBMPY_STEPS = 20_000
STREAMING_PATTERNS = ("pull", "aa", "esotwist", "esopull")
THREAD_COUNT = get_thread_count()


class Case(NamedTuple):
    """An image, its boundary, and the relaxation times that --search tries, with the best first."""

    load_image: Callable[[], BoolArray]
    sides: str
    relaxation_times: tuple[float, ...]


def generate_pack():
    return sphere_pack((400, 128, 128), 0)


def read_berea_cube(size=128):
    return read_rock_scan("berea")[:size, :size, :size]


CASES = {
    "pack": Case(generate_pack, "periodic", (0.775, 0.7, 0.75, 0.76, 0.77, 0.78, 0.8, 1.0)),
    "berea": Case(read_berea_cube, "wall", (0.55, 0.53, 0.54, 0.545, 0.555, 0.56, 0.57)),
}


def run_steps(flow):
    for _ in range(STEPS_PER_CHECK):
        flow.step()


def time_until_converged(flow, converged_k_voxel2, max_steps):
    """Find the step from which ``flow`` stays within the tolerance for twice as many steps again.

    Returns:
        That step count and its seconds, or two infinities if it exceeds ``max_steps``.
    """
    step_count = 0
    seconds = 0.0
    step_limit = max_steps
    first_converged = None
    while step_count < step_limit:
        elapsed_seconds, _ = time_call(partial(run_steps, flow))
        seconds += elapsed_seconds
        step_count += STEPS_PER_CHECK

        is_converged = abs(flow.compute_k_voxel2() / converged_k_voxel2 - 1) < TOLERANCE
        if not is_converged:
            first_converged = None
            step_limit = max_steps
        elif first_converged is None:
            first_converged = (step_count, seconds)
            step_limit = 3 * step_count
    return first_converged or (math.inf, math.inf)


def time_lbmpy(pore, sides, relaxation_times, converged_k_voxel2):
    """Time lbmpy with its fastest streaming pattern and the best of ``relaxation_times``."""
    flowing = find_flowing_pores(pore, sides, "open")

    def create_flow(tau, pattern):
        return LbmpyFlow(flowing, sides == "periodic", tau, pattern, THREAD_COUNT)

    def time_pattern(pattern):
        return measure_best_time(partial(run_steps, create_flow(relaxation_times[0], pattern)), 3)

    pattern = min(STREAMING_PATTERNS, key=time_pattern)
    best = {"steps": MAX_LBMPY_STEPS}
    for tau in relaxation_times:
        flow = create_flow(tau, pattern)
        steps, seconds = time_until_converged(flow, converged_k_voxel2, best["steps"])
        print(f"lbmpy, {pattern}, tau {tau}: {steps} steps (inf: slower)", file=sys.stderr)
        if steps < best["steps"]:
            k_voxel2 = flow.compute_k_voxel2()
            best = {"steps": steps, "seconds": seconds, "tau": tau, "k_voxel2": k_voxel2}
    return best | {"pattern": pattern}


def compare_solvers(pore, sides, relaxation_times):
    """Compare the median of three lithoflow runs with lbmpy."""
    # This solve also compiles the kernels.
    converged_k_voxel2 = permeability(pore, sides=sides, tolerance=REFERENCE_TOLERANCE).k_voxel2

    runs = [time_call(lambda: permeability(pore, sides=sides, device="cpu")) for _ in range(3)]
    seconds, flow = sorted(runs, key=lambda run: run[0])[1]
    error = flow.k_voxel2 / converged_k_voxel2 - 1
    if abs(error) > TOLERANCE:
        sys.exit(
            f"lithoflow stopped with an error of {error:.2%}; expected {TOLERANCE:.1%} at most."
        )

    lbmpy_result = time_lbmpy(pore, sides, relaxation_times, converged_k_voxel2)
    return {
        "speedup": lbmpy_result["seconds"] / seconds,
        "converged_k_voxel2": converged_k_voxel2,
        "lithoflow": {"seconds": seconds, "steps": flow.steps, "error": error},
        "lbmpy": lbmpy_result,
        "kernel": measure_kernel_rate(pore, sides, "cpu"),
    }


def compute_reference_sequences(pore):
    """Compute the three features of each slice with SciPy and scikit-image."""
    rows = []
    for plane in pore:
        surface = plane & ~ndimage.binary_erosion(plane, border_value=1)
        rows.append(
            (plane.mean(), surface.sum() / plane.sum(), euler_number(plane, connectivity=1))
        )
    return rows


def time_other_operations():
    """Time the slice sequences, the generation of a pack, and the whole command."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "cube.npy")
        np.save(path, read_berea_cube(64))
        command = [sys.executable, "-m", "lithoflow_jobs", "porous", "permeability", path]
        command_seconds = measure_best_time(
            lambda: subprocess.run(command, check=True, capture_output=True)
        )

    pack = generate_pack()
    reference_seconds = measure_best_time(partial(compute_reference_sequences, pack))
    return {
        "sequences_speedup": reference_seconds / measure_best_time(partial(features, pack)),
        "pack_seconds": measure_best_time(generate_pack),
        "command_seconds": command_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the results on one line")
    parser.add_argument("--search", action="store_true", help="try lbmpy's other relaxation times")
    arguments = parser.parse_args()

    results = {"threads": THREAD_COUNT, **time_other_operations()}
    for name, case in CASES.items():
        relaxation_times = case.relaxation_times if arguments.search else case.relaxation_times[:1]
        results[name] = compare_solvers(case.load_image(), case.sides, relaxation_times)
    print(json.dumps(results, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
