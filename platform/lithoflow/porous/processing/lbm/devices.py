"""The interface of a solver backend, and the choice between the CPU and a GPU."""

from importlib.util import find_spec
from typing import Literal, Protocol

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError
from lithoflow.porous.processing.lbm.cells import BYTES_PER_CELL, SparseLattice
from lithoflow.porous.processing.lbm.coarse_correction import CoarseNetwork
from lithoflow.porous.processing.lbm.cpu import CpuSimulation
from lithoflow.porous.processing.lbm.lattice import Populations, PoreBalance
from lithoflow.threads import KernelThreadPool

Device = Literal["auto", "cpu", "cuda"]

AUTO_MIN_CELLS = 2_000_000
"""The smallest lattice for which ``auto`` uses a GPU.

The CPU solves a smaller one in about a second, which is less than the start-up time of a GPU.
"""


class Simulation(Protocol):
    """The populations of a lattice on one device. They start at rest."""

    viscosity: float

    def advance(self, pair_count: int) -> None:
        """Run ``2 * pair_count`` time steps."""

    def compute_balance(self) -> PoreBalance:
        """Sum the flow, and its change in the next step, over each pore in double precision."""

    def add_density(self, density: Float64Array) -> None:
        """Add ``density[pore]`` to each cell of each pore."""

    def get_populations(self) -> Populations:
        """Return the populations in main memory."""


def is_cuda_installed() -> bool:
    """Return whether the package numba-cuda is installed, without importing it."""
    return find_spec("numba_cuda") is not None


def is_cuda_available() -> bool:
    """Return whether this process can use a CUDA GPU."""
    if not is_cuda_installed():
        return False
    from numba import cuda

    return bool(cuda.is_available())


def check_device(device: Device) -> None:
    """Raise an InputError if ``device`` is ``cuda`` and no GPU is available."""
    if device == "cuda" and not is_cuda_available():
        raise InputError(
            "device is cuda, but no CUDA GPU is available. Install an NVIDIA driver and "
            "lithoflow's `cuda` extra, or set device to cpu."
        )


def create_simulation(
    device: Device,
    lattice: SparseLattice,
    network: CoarseNetwork,
    viscosity: float,
    pool: KernelThreadPool,
) -> Simulation:
    """Create a simulation on ``device``.

    ``auto`` selects a GPU if the lattice has at least ``AUTO_MIN_CELLS`` cells and fits on it.

    Raises:
        InputError: If ``device`` is ``cuda`` and the GPU has too little free memory.
    """
    is_large = lattice.cell_count >= AUTO_MIN_CELLS
    if device == "cuda" or (device == "auto" and is_large and is_cuda_available()):
        from lithoflow.porous.processing.lbm.cuda import CudaSimulation, has_gpu_memory_for

        if has_gpu_memory_for(lattice.cell_count):
            return CudaSimulation(lattice, network, viscosity)
        if device == "cuda":
            required_gb = BYTES_PER_CELL * lattice.cell_count / 1e9
            raise InputError(
                f"The solver needs {required_gb:.1f} GB of GPU memory, and less is free. Set "
                "device to cpu, or solve sub-volumes with --blocks."
            )
    return CpuSimulation(lattice, network, viscosity, pool)
