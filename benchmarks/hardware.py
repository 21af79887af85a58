"""The update rate of the solver's kernel, as a fraction of the memory bandwidth limit."""

from functools import partial

import numba
import numpy as np

from lithoflow.porous import sphere_pack
from lithoflow.porous.processing.lbm.cells import build_sparse_lattice
from lithoflow.porous.processing.lbm.coarse_correction import build_coarse_network
from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores
from lithoflow.porous.processing.lbm.devices import create_simulation, is_cuda_available
from lithoflow.threads import KernelThreadPool
from timing import time_call

# 19 floats are read and written in every step, and 18 indices are read in every second step.
BYTES_PER_UPDATE = 19 * 4 * 2 + 18 * 4 / 2

# The bandwidth test reads and writes 1 GiB of 4-byte values, in several concurrent streams.
VALUE_COUNT = 2**28
TRAFFIC_BYTES = 2 * 4 * VALUE_COUNT
STREAM_COUNT = 4
STREAM_PADDING = 272

VISCOSITY = 0.2
PAIRS_PER_TIMING = 10
TIMING_COUNT = 21


@numba.njit(nogil=True)
def _increment_streams(start, stop, values):
    a = values[0, start:stop]
    b = values[1, start:stop]
    c = values[2, start:stop]
    d = values[3, start:stop]
    for i in range(stop - start):
        # All four loads precede the stores.
        a[i], b[i], c[i], d[i] = a[i] + 1, b[i] + 1, c[i] + 1, d[i] + 1


def create_cpu_bandwidth_test(pool):
    """Return a function that updates 1 GiB of main memory in place."""
    stream_length = VALUE_COUNT // STREAM_COUNT
    values = np.ones((STREAM_COUNT, stream_length + STREAM_PADDING), np.int32)
    return partial(pool.map_ranges, _increment_streams, stream_length, values)


def create_gpu_bandwidth_test():
    """Return a function that copies 1 GiB of GPU memory."""
    from numba import cuda

    source = cuda.to_device(np.ones(VALUE_COUNT, np.float32))
    target = cuda.to_device(np.ones(VALUE_COUNT, np.float32))

    def copy_memory():
        target.copy_to_device(source)
        cuda.synchronize()

    return copy_memory


def measure_kernel_rate(pore, sides, device):
    """Time the kernel and the bandwidth test alternately, because the bandwidth varies."""
    update_rates = []
    bandwidths = []
    with KernelThreadPool() as pool:
        flowing = find_flowing_pores(pore, sides, "open")
        lattice = build_sparse_lattice(flowing, sides, "open", pool)
        network = build_coarse_network(flowing, lattice, True, pool)
        simulation = create_simulation(device, lattice, network, VISCOSITY, pool)
        run_bandwidth_test = (
            create_cpu_bandwidth_test(pool) if device == "cpu" else create_gpu_bandwidth_test()
        )

        for _ in range(TIMING_COUNT):
            kernel_seconds, _ = time_call(partial(simulation.advance, PAIRS_PER_TIMING))
            traffic_seconds, _ = time_call(run_bandwidth_test)
            update_rates.append(2 * PAIRS_PER_TIMING * lattice.cell_count / kernel_seconds)
            bandwidths.append(TRAFFIC_BYTES / traffic_seconds)

    fractions_of_limit = np.array(update_rates) * BYTES_PER_UPDATE / bandwidths
    return {
        "updates_per_s": float(np.median(update_rates)),
        "bandwidth_gb_s": float(np.median(bandwidths)) / 1e9,
        "share_of_limit": float(np.median(fractions_of_limit)),
    }


def main():
    pack = sphere_pack((400, 400, 400), 0)
    devices = ["cpu", "cuda"] if is_cuda_available() else ["cpu"]
    for device in devices:
        print(device, measure_kernel_rate(pack, "periodic", device))


if __name__ == "__main__":
    main()
