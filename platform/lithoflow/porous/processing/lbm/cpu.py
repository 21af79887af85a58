"""The CPU backend: populations in main memory, and the kernels that update them in place.

Time steps run in pairs. The first step gathers each cell's incoming populations, collides them,
and writes the results back to the addresses that it read. That leaves the next incoming
populations in each cell's own slots, so the second step is only a collision. It runs a few planes
behind the first step, while those planes are still in the cache.
"""

import numpy as np
from numba import njit

from lithoflow.array_types import Float64Array
from lithoflow.porous.processing.lbm.cells import (
    LANES,
    LINKS_PER_GROUP,
    SLOTS_PER_GROUP,
    IndexArray,
    SignMasks,
    SparseLattice,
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
from lithoflow.porous.processing.lbm.prefetch import FLOATS_PER_LINE, prefetch
from lithoflow.threads import KernelThreadPool

_LINES_PER_GROUP = LINKS_PER_GROUP // FLOATS_PER_LINE

# Prefetch distances, in groups.
_SOURCE_TABLE_LOOKAHEAD = 3
_POPULATION_LOOKAHEAD = 2
_NEXT_PLANE_LOOKAHEAD = 8


class CpuSimulation:
    """A ``devices.Simulation`` that runs on the threads of a pool."""

    def __init__(
        self,
        lattice: SparseLattice,
        network: CoarseNetwork,
        viscosity: float,
        pool: KernelThreadPool,
    ) -> None:
        self.viscosity = viscosity
        self._lattice = lattice
        self._network = network
        self._pool = pool
        self._populations = _allocate_aligned(lattice.group_count * SLOTS_PER_GROUP)
        pool.map_ranges(_initialise_at_rest, lattice.group_count, self._populations, viscosity)

    def advance(self, pair_count: int) -> None:
        """Run ``2 * pair_count`` time steps."""
        lattice = self._lattice
        link_span = lattice.link_span
        coefficients = CollisionCoefficients.from_viscosity(self.viscosity, np.float32)
        for _ in range(pair_count):
            self._pool.map_ranges(
                _run_step_pair,
                lattice.group_count,
                self._populations,
                lattice.sources,
                lattice.sign_masks,
                coefficients,
                link_span,
            )
            self._pool.map_ranges(
                _finish_step_pair, lattice.group_count, self._populations, coefficients, link_span
            )

    def compute_balance(self) -> PoreBalance:
        """Sum the flow, and its change in the next step, over each pore in double precision."""
        lattice = self._lattice
        totals_by_thread = self._pool.map_ranges(
            _sum_balance_terms,
            lattice.group_count,
            self._populations,
            lattice.sources,
            lattice.sign_masks,
            CollisionCoefficients.from_viscosity(self.viscosity, np.float64),
            self._network.pore_of_cell,
            self._network.pore_count,
            lattice.link_span,
        )
        return PoreBalance(*np.sum(totals_by_thread, axis=0).T)

    def add_density(self, density: Float64Array) -> None:
        """Add ``density[pore]`` to each cell of each pore."""
        self._pool.map_ranges(
            _add_density,
            self._lattice.group_count,
            self._populations,
            self._network.pore_of_cell,
            np.append(density, 0),  # the last entry is for the unused lanes
        )

    def get_populations(self) -> Populations:
        """Return the populations, without a copy."""
        return self._populations


def _allocate_aligned(size: int) -> Populations:
    """Allocate an uninitialised float32 array that starts on a cache line."""
    buffer = np.empty(size + FLOATS_PER_LINE, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % FLOATS_PER_LINE
    return buffer[start : start + size]


@njit(cache=True, nogil=True)
def _initialise_at_rest(start: int, stop: int, f: Populations, force: float) -> None:
    for group in range(start, stop):
        for q in range(Q):
            for lane in range(LANES):
                f[group * SLOTS_PER_GROUP + q * LANES + lane] = compute_rest_population(q, force)


@njit(cache=True, nogil=True, fastmath=True)
def _collide_group(f: Populations, coefficients: CollisionCoefficients) -> None:
    """Collide the group that starts at ``f[0]``."""
    for lane in range(LANES):
        collide(f, lane, LANES, coefficients)


@njit(cache=True, nogil=True)
def _negate_at_open_ends(incoming: Populations, sign_masks: SignMasks, group: int) -> None:
    """Change the sign of those populations of a group that cross an open end."""
    masks = sign_masks[group * LANES :]
    combined_mask = 0
    for lane in range(LANES):
        combined_mask |= masks[lane]

    if combined_mask:
        for q in range(1, Q):
            for lane in range(LANES):
                value = incoming[q * LANES + lane]
                incoming[q * LANES + lane] = -value if masks[lane] >> q & 1 else value


@njit(cache=True, nogil=True)
def _gather_group(
    incoming: Populations, f: Populations, sources: IndexArray, group: int, link_span: int
) -> None:
    """Copy the populations that stream into a group to ``incoming``."""
    group_slots = f[group * SLOTS_PER_GROUP :]
    group_sources = sources[group]
    for lane in range(LANES):
        incoming[lane] = group_slots[lane]

    next_plane_offset = (link_span // 2 + _NEXT_PLANE_LOOKAHEAD) * SLOTS_PER_GROUP
    for line in range(_LINES_PER_GROUP):
        line_start = line * FLOATS_PER_LINE
        prefetch(group_sources, _SOURCE_TABLE_LOOKAHEAD * LINKS_PER_GROUP + line_start)
        prefetch(group_slots, next_plane_offset + LANES + line_start)
        for link in range(FLOATS_PER_LINE):
            incoming[LANES + line_start + link] = f[group_sources[line_start + link]]


@njit(cache=True, nogil=True)
def _run_step_pair(
    start: int,
    stop: int,
    f: Populations,
    sources: IndexArray,
    sign_masks: SignMasks,
    coefficients: CollisionCoefficients,
    link_span: int,
) -> None:
    """Run the first step of a pair on groups ``start`` to ``stop``.

    The second step follows for the groups that have no link to another thread's range.
    """
    buffer = np.empty(SLOTS_PER_GROUP, np.float32)
    for group in range(start, stop):
        _gather_group(buffer, f, sources, group, link_span)
        _negate_at_open_ends(buffer, sign_masks, group)
        _collide_group(buffer, coefficients)
        _negate_at_open_ends(buffer, sign_masks, group)

        group_slots = f[group * SLOTS_PER_GROUP :]
        group_sources = sources[group]
        upcoming_sources = sources[min(group + _POPULATION_LOOKAHEAD, stop - 1)]
        for lane in range(LANES):
            group_slots[lane] = buffer[lane]
        for line in range(_LINES_PER_GROUP):
            line_start = line * FLOATS_PER_LINE
            prefetch(group_slots, -link_span * SLOTS_PER_GROUP + LANES + line_start)
            for link in range(0, FLOATS_PER_LINE, 4):
                prefetch(f, upcoming_sources[line_start + link])
            for link in range(FLOATS_PER_LINE):
                f[group_sources[line_start + link]] = buffer[LANES + line_start + link]

        if group - link_span >= start + link_span:
            _collide_group(f[(group - link_span) * SLOTS_PER_GROUP :], coefficients)


@njit(cache=True, nogil=True)
def _finish_step_pair(
    start: int, stop: int, f: Populations, coefficients: CollisionCoefficients, link_span: int
) -> None:
    """Run the second step on the groups that ``_run_step_pair`` skipped in the same range."""
    for group in range(start, stop):
        if not start + link_span <= group < stop - link_span:
            _collide_group(f[group * SLOTS_PER_GROUP :], coefficients)


@njit(cache=True, nogil=True, fastmath=True)
def _sum_balance_terms(
    start: int,
    stop: int,
    f: Populations,
    sources: IndexArray,
    sign_masks: SignMasks,
    coefficients: CollisionCoefficients,
    pore_of_cell: IndexArray,
    pore_count: int,
    link_span: int,
) -> Float64Array:
    """Return the sums over a range of groups, with shape (pore_count, BALANCE_TERM_COUNT)."""
    totals = np.zeros((pore_count + 1, BALANCE_TERM_COUNT))
    incoming = np.empty(SLOTS_PER_GROUP, np.float32)
    outgoing = np.empty(SLOTS_PER_GROUP)
    lane_totals = np.empty(BALANCE_TERM_COUNT * LANES)

    for group in range(start, stop):
        _gather_group(incoming, f, sources, group, link_span)
        _negate_at_open_ends(incoming, sign_masks, group)
        for slot in range(SLOTS_PER_GROUP):
            outgoing[slot] = incoming[slot]
        _collide_group(outgoing, coefficients)

        group_slots = f[group * SLOTS_PER_GROUP :]
        for i in range(BALANCE_TERM_COUNT * LANES):
            lane_totals[i] = 0
        upcoming_sources = sources[min(group + _POPULATION_LOOKAHEAD, stop - 1)]
        for q in range(Q):
            for link in range(0, LANES, 8):
                prefetch(f, upcoming_sources[max(q - 1, 0) * LANES + link])
            for lane in range(LANES):
                index = np.uint64(q * LANES + lane)
                momentum, defect, mass_gain, momentum_gain = compute_balance_terms(
                    q, float(incoming[index]), outgoing[index] - group_slots[index]
                )
                lane_totals[lane] += momentum
                lane_totals[LANES + lane] += defect
                lane_totals[2 * LANES + lane] += mass_gain
                lane_totals[3 * LANES + lane] += momentum_gain

        for lane in range(LANES):
            pore = np.uint64(pore_of_cell[group * LANES + lane])
            for term in range(BALANCE_TERM_COUNT):
                totals[pore, term] += lane_totals[term * LANES + lane]
    return totals[:pore_count]


@njit(cache=True, nogil=True, fastmath=True)
def _add_density(
    start: int, stop: int, f: Populations, pore_of_cell: IndexArray, density: Float64Array
) -> None:
    increments = np.empty(LANES, np.float32)
    for group in range(start, stop):
        group_slots = f[group * SLOTS_PER_GROUP :]
        for lane in range(LANES):
            increments[lane] = density[pore_of_cell[group * LANES + lane]]
        for q in range(Q):
            for lane in range(LANES):
                group_slots[q * LANES + lane] += np.float32(WEIGHTS[q]) * increments[lane]
