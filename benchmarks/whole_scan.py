"""The whole Berea scan along three axes: time, memory, and the error of upscaling from blocks."""

import json
import resource

import numpy as np

from lithoflow.porous import Options, analyse, millidarcy, permeability
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory
from lithoflow.porous.processing.upscaling import BlockGrid, solve_block, upscale_permeability
from lithoflow.threads import get_thread_count
from rocks import read_rock_scan
from timing import time_call

VOXEL_SIZE = "5.345um"
BLOCK_SIZES = (50, 100, 200)


def get_peak_memory_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux reports KiB


def upscale_from_blocks(scan, grid, sides):
    """Return the upscaled permeability of a packed scan along each axis, in voxel^2."""
    rows = [
        solve_block(block, scan, get_thread_count(), sides=sides) for block in grid.list_blocks()
    ]
    k_by_block = np.reshape([row["k_voxel2"] for row in rows], (*grid.shape, 3))
    return np.array([upscale_permeability(k_by_block, grid, axis) for axis in range(3)])


def main():
    pore = read_rock_scan("berea")
    permeability(pore[:64, :64, :64])  # loads the kernels

    initial_peak_bytes = get_peak_memory_bytes()
    seconds, analysis = time_call(lambda: analyse(pore, Options(axes=(0, 1, 2))))
    k_voxel2 = np.array([flow.k_voxel2 for flow in analysis.flows.values()])
    results = {
        "seconds": seconds,
        "steps": [flow.steps for flow in analysis.flows.values()],
        "k_md": [millidarcy(k, VOXEL_SIZE) for k in k_voxel2],
        "memory_gb": (get_peak_memory_bytes() - initial_peak_bytes) / 1e9,
        "memory_bound_gb": estimate_solver_memory(int(pore.sum()), pore.size) / 1e9,
    }

    scan = np.packbits(pore, axis=2)
    for size in BLOCK_SIZES:
        grid = BlockGrid.from_shape(pore.shape, size)
        for sides in "wall", "mirror":
            errors = upscale_from_blocks(scan, grid, sides) / k_voxel2 - 1
            results[f"error_of_{size}_{sides}"] = np.round(errors, 3).tolist()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
