"""The CUDA backend: the algorithm of ``cpu``, with one GPU thread for each cell."""

from typing import Any

import numpy as np
from numba import cuda

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float64Array
from lithoflow.porous.processing.compilation import record_cuda_compilation
from lithoflow.porous.processing.lbm.cells import (
    BYTES_PER_CELL,
    LANES,
    SLOTS_PER_GROUP,
    IndexArray,
    SignMasks,
    SparseLattice,
    get_cell_address,
)
from lithoflow.porous.processing.lbm.coarse_correction import CoarseNetwork
from lithoflow.porous.processing.lbm.lattice import (
    BALANCE_TERM_COUNT,
    WEIGHTS,
    CollisionCoefficients,
    Populations,
    PoreBalance,
    Q,
    collide,
    compute_balance_terms,
    compute_rest_population,
)

_THREADS_PER_BLOCK = 2 * LANES


def has_gpu_memory_for(cell_count: int) -> bool:
    """Return whether a lattice of ``cell_count`` cells fits in the free memory of the GPU."""
    return BYTES_PER_CELL * cell_count < cuda.current_context().get_memory_info().free


class CudaSimulation:
    """A ``devices.Simulation`` that runs on an NVIDIA GPU."""

    def __init__(self, lattice: SparseLattice, network: CoarseNetwork, viscosity: float) -> None:
        record_cuda_compilation()
        self.viscosity = viscosity
        self._pore_count = network.pore_count
        block_count = ceil_div(lattice.group_count * LANES, _THREADS_PER_BLOCK)
        self._launch_config = (block_count, _THREADS_PER_BLOCK)

        self._sources = cuda.to_device(lattice.sources)
        self._sign_masks = cuda.to_device(lattice.sign_masks)
        self._pore_of_cell = cuda.to_device(network.pore_of_cell)
        self._populations = cuda.device_array(lattice.group_count * SLOTS_PER_GROUP, np.float32)
        initialise_at_rest[self._launch_config](self._populations, viscosity)

    def advance(self, pair_count: int) -> None:
        """Run ``2 * pair_count`` time steps."""
        coefficients = CollisionCoefficients.from_viscosity(self.viscosity, np.float32)
        for _ in range(pair_count):
            stream_and_collide[self._launch_config](
                self._populations, self._sources, self._sign_masks, coefficients
            )
            collide_cells[self._launch_config](self._populations, coefficients)
        cuda.synchronize()

    def compute_balance(self) -> PoreBalance:
        """Sum the flow, and its change in the next step, over each pore in double precision."""
        # The last column collects the unused lanes.
        totals = cuda.to_device(np.zeros((BALANCE_TERM_COUNT, self._pore_count + 1)))
        coefficients = CollisionCoefficients.from_viscosity(self.viscosity, np.float64)
        sum_balance_terms[self._launch_config](
            self._populations,
            self._sources,
            self._sign_masks,
            coefficients,
            self._pore_of_cell,
            totals,
        )
        return PoreBalance(*totals.copy_to_host()[:, :-1])

    def add_density(self, density: Float64Array) -> None:
        """Add ``density[pore]`` to each cell of each pore."""
        device_density = cuda.to_device(np.append(density, 0))
        add_density[self._launch_config](self._populations, self._pore_of_cell, device_density)

    def get_populations(self) -> Populations:
        """Return a copy of the populations in main memory."""
        return self._populations.copy_to_host()


@cuda.jit
def initialise_at_rest(f: Populations, force: float) -> None:
    """Set each cell to the rest state."""
    cell = cuda.grid(1)
    if cell < len(f) // Q:
        for q in range(Q):
            f[get_cell_address(cell) + q * LANES] = compute_rest_population(q, force)


@cuda.jit(device=True)
def _gather_cell(
    incoming: Any, f: Populations, sources: IndexArray, sign_mask: int, cell: int
) -> None:
    """Copy the populations that stream into ``cell`` to the local array ``incoming``."""
    incoming[0] = f[get_cell_address(cell)]
    for q in range(1, Q):
        value = f[sources[cell // LANES, (q - 1) * LANES + cell % LANES]]
        incoming[q] = -value if sign_mask >> q & 1 else value


@cuda.jit(fastmath=True)
def stream_and_collide(
    f: Populations, sources: IndexArray, sign_masks: SignMasks, coefficients: CollisionCoefficients
) -> None:
    """Run the first step of a pair: gather, collide, and write back to the source addresses."""
    cell = cuda.grid(1)
    if cell < len(sign_masks):
        buffer = cuda.local.array(Q, np.float32)
        sign_mask = np.int32(sign_masks[cell])
        _gather_cell(buffer, f, sources, sign_mask, cell)
        collide(buffer, 0, 1, coefficients)

        f[get_cell_address(cell)] = buffer[0]
        for q in range(1, Q):
            source = sources[cell // LANES, (q - 1) * LANES + cell % LANES]
            f[source] = -buffer[q] if sign_mask >> q & 1 else buffer[q]


@cuda.jit(fastmath=True)
def collide_cells(f: Populations, coefficients: CollisionCoefficients) -> None:
    """Run the second step of a pair."""
    cell = cuda.grid(1)
    if cell < len(f) // Q:
        collide(f, get_cell_address(cell), LANES, coefficients)


@cuda.jit
def sum_balance_terms(
    f: Populations,
    sources: IndexArray,
    sign_masks: SignMasks,
    coefficients: CollisionCoefficients,
    pore_of_cell: IndexArray,
    totals: Float64Array,
) -> None:
    """Add each cell's terms to ``totals``, of shape (BALANCE_TERM_COUNT, pore_count + 1)."""
    cell = cuda.grid(1)
    if cell < len(sign_masks):
        incoming = cuda.local.array(Q, np.float64)
        outgoing = cuda.local.array(Q, np.float64)
        _gather_cell(incoming, f, sources, np.int32(sign_masks[cell]), cell)
        for q in range(Q):
            outgoing[q] = incoming[q]
        collide(outgoing, 0, 1, coefficients)

        for term in range(BALANCE_TERM_COUNT):
            total = 0.0
            for q in range(Q):
                population = incoming[q]
                change = outgoing[q] - f[get_cell_address(cell) + q * LANES]
                total += compute_balance_terms(q, population, change)[term]
            cuda.atomic.add(totals, (term, pore_of_cell[cell]), total)


@cuda.jit
def add_density(f: Populations, pore_of_cell: IndexArray, density: Float64Array) -> None:
    """Add ``density[pore]`` to each cell of each pore."""
    cell = cuda.grid(1)
    if cell < len(pore_of_cell):
        increment = np.float32(density[pore_of_cell[cell]])
        for q in range(Q):
            f[get_cell_address(cell) + q * LANES] += np.float32(WEIGHTS[q]) * increment
