"""A coarse network of pores and throats, which accelerates the solver and estimates its error.

On the lattice, pressure needs thousands of steps to diffuse along a sample. One solve on the
network gives the pressure change that would remove the mass imbalance of every pore. The
conductances are approximate. They affect only the rate of convergence, because the correction is
zero at the steady state.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray
from scipy import sparse

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, UInt8Array
from lithoflow.porous.processing.conjugate_gradient import (
    StoppingCriteria,
    solve_conjugate_gradient,
)
from lithoflow.porous.processing.lbm.cells import LANES, IndexArray, SparseLattice, get_source_cell
from lithoflow.porous.processing.lbm.lattice import WEIGHTS, Q
from lithoflow.threads import KernelThreadPool

# The row pointers, column indices and values of a CSR matrix.
_CsrArrays = tuple[IndexArray, IndexArray, Float64Array]

# No pore extends beyond a block of this size, which subdivides fractures and vugs.
_BLOCK_SIZE_VOXELS = 16
# A shorter length only slows the corrections; a longer one makes them overshoot.
_THROAT_LENGTH_VOXELS = 4.0
_MAX_WALL_DISTANCE_VOXELS = 64
_SMOOTHING_PASSES = 2
_CELLS_PER_CHUNK = 2**15

# An approximate solution is sufficient for a correction.
_RESIDUAL_TOLERANCE = 0.03
_MAX_ITERATIONS = 2000

# Temporary labels in _label_basins.
_UNVISITED = -1
_ON_CURRENT_PATH = -2


@dataclass(frozen=True)
class CoarseNetwork:
    """The pores of a lattice, and the conductances between them at unit viscosity.

    Attributes:
        pore_of_cell: The pore index of each lane. Unused lanes have the index ``pore_count``.
        volume: The number of cells in each pore.
        mobility: The approximate mean velocity in each pore under a unit force.
        scale: The inverse square root of each pore's total conductance.
        matrix: The Laplacian of the network, multiplied by ``scale`` on both sides.
    """

    pore_of_cell: IndexArray
    volume: IndexArray
    mobility: Float64Array
    scale: Float64Array
    matrix: sparse.csr_array

    @property
    def pore_count(self) -> int:
        return len(self.volume)

    def solve_pressure(self, mass_gain: Float64Array) -> Float64Array:
        """Return the pressure change in each pore that removes ``mass_gain`` at unit viscosity."""
        matrix = (self.matrix.indptr, self.matrix.indices, self.matrix.data)
        return self.scale * _solve_approximately(matrix, self.scale * mass_gain)


def build_coarse_network(
    flowing: BoolArray, lattice: SparseLattice, has_open_ends: bool, pool: KernelThreadPool
) -> CoarseNetwork:
    """Partition the cells of ``lattice`` into pores, and compute the conductances between them."""
    cell_mobility = _estimate_mobility(lattice.sources, lattice.touches_wall)
    pore_of_cell, pore_count = _partition_into_pores(flowing, lattice, cell_mobility, pool)
    throats = _build_throat_matrix(lattice, pore_of_cell, pore_count, cell_mobility, pool)

    # The small excess on the diagonal keeps the matrix invertible if no end fixes the pressure.
    total_conductance = throats.sum(axis=1) * (1 + 1e-7) + 1e-9
    if has_open_ends:
        inlet_cells = slice(lattice.plane_starts[1])
        outlet_cells = slice(*lattice.plane_starts[-2:])
        for end_cells in inlet_cells, outlet_cells:
            end_conductance = 2 * cell_mobility[end_cells] / _THROAT_LENGTH_VOXELS
            total_conductance += np.bincount(pore_of_cell[end_cells], end_conductance, pore_count)

    scale = sparse.diags_array(total_conductance**-0.5)
    cell_pores = pore_of_cell[: lattice.cell_count]
    volume = np.bincount(cell_pores)
    return CoarseNetwork(
        pore_of_cell=pore_of_cell,
        volume=volume,
        mobility=np.bincount(cell_pores, cell_mobility) / volume,
        scale=scale.diagonal(),
        matrix=(sparse.eye_array(pore_count) - scale @ throats @ scale).tocsr(),
    )


def _partition_into_pores(
    flowing: BoolArray, lattice: SparseLattice, mobility: Float32Array, pool: KernelThreadPool
) -> tuple[NDArray[np.int32], int]:
    """Label the watershed basins of the smoothed mobility. Return the labels and their count."""
    cell_count = lattice.cell_count
    height = mobility
    for _ in range(_SMOOTHING_PASSES):
        smoothed = np.empty_like(height)
        pool.map_ranges(_smooth_cell_values, cell_count, lattice.sources, height, smoothed)
        height = smoothed

    block_labels = _label_blocks(flowing, cell_count)
    successors = np.empty(cell_count, np.int64)
    pool.map_ranges(
        _find_highest_neighbours, cell_count, lattice.sources, height, block_labels, successors
    )
    return _label_basins(successors, lattice.group_count * LANES)


def _build_throat_matrix(
    lattice: SparseLattice,
    pore_of_cell: IndexArray,
    pore_count: int,
    mobility: Float32Array,
    pool: KernelThreadPool,
) -> sparse.csr_array:
    """Return the symmetric matrix of the conductances between pores."""

    def list_chunk_throats(start: int) -> tuple[IndexArray, IndexArray, Float32Array]:
        stop = min(start + _CELLS_PER_CHUNK, lattice.cell_count)
        return _list_throats(start, stop, lattice.sources, pore_of_cell, mobility)

    chunks = pool.map(list_chunk_throats, range(0, lattice.cell_count, _CELLS_PER_CHUNK))
    rows, columns, conductances = map(np.concatenate, zip(*chunks, strict=True))
    shape = (pore_count, pore_count)
    throats = sparse.csr_array((conductances, (rows, columns)), shape=shape).astype(float)
    throats += throats.T
    return throats


@njit(cache=True, nogil=True, error_model="numpy")
def _solve_approximately(matrix: _CsrArrays, right_hand_side: Float64Array) -> Float64Array:
    """Solve a linear system to ``_RESIDUAL_TOLERANCE``, or as far as the iteration limit allows."""
    solution = np.zeros_like(right_hand_side)
    criteria = StoppingCriteria(_MAX_ITERATIONS, _RESIDUAL_TOLERANCE, 0.0)
    solve_conjugate_gradient(
        matrix,
        _multiply_csr,
        _apply_identity,
        _add_scaled,
        solution,
        right_hand_side.copy(),
        0.0,
        criteria,
    )
    return solution


@register_jitable
def _multiply_csr(matrix: _CsrArrays, vector: Float64Array, product: Float64Array) -> float:
    """Write ``matrix @ vector`` to ``product``, and return its dot product with ``vector``."""
    row_starts, columns, values = matrix
    for row in range(len(vector)):
        total = 0.0
        for entry in range(row_starts[row], row_starts[row + 1]):
            total += values[entry] * vector[columns[entry]]
        product[row] = total
    return (vector * product).sum()


@register_jitable
def _apply_identity(_matrix: _CsrArrays, residual: Float64Array) -> tuple[Float64Array, float]:
    """Apply no preconditioner, because the matrix is already scaled to a unit diagonal."""
    return residual.copy(), np.square(residual).sum()


@register_jitable
def _add_scaled(target: Float64Array, factor: float, vector: Float64Array) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]


@njit(cache=True, nogil=True)
def _estimate_mobility(sources: IndexArray, touches_wall: BoolArray) -> Float32Array:
    """Estimate each cell's velocity under a unit force from its city-block distance to a wall."""
    cell_count = len(touches_wall)
    distance = np.empty(cell_count, np.float32)
    for cell in range(cell_count):
        distance[cell] = 0.5 if touches_wall[cell] else _MAX_WALL_DISTANCE_VOXELS

    # A forward sweep reads directions 1, 3 and 5, and a backward sweep directions 2, 4 and 6.
    for first, last, step, q in (0, cell_count, 1, 1), (cell_count - 1, -1, -1, 2):
        for cell in range(first, last, step):
            x_neighbour = get_source_cell(sources, cell, q)
            y_neighbour = get_source_cell(sources, cell, q + 2)
            z_neighbour = get_source_cell(sources, cell, q + 4)
            nearest = min(distance[x_neighbour], distance[y_neighbour], distance[z_neighbour])
            distance[cell] = min(distance[cell], nearest + np.float32(1))

    mobility = distance  # overwritten in place, to save memory
    for cell in range(cell_count):
        mobility[cell] = 0.5 * distance[cell] ** 2 + 0.15
    return mobility


@njit(cache=True, nogil=True)
def _smooth_cell_values(
    start: int, stop: int, sources: IndexArray, values: Float32Array, smoothed: Float32Array
) -> None:
    """Sum the value of each cell and those of its face neighbours."""
    for cell in range(start, stop):
        total = values[cell]
        for q in range(1, 7):
            neighbour = get_source_cell(sources, cell, q)
            total += values[neighbour] * np.float32(neighbour != cell)
        smoothed[cell] = total


@njit(cache=True, nogil=True)
def _label_blocks(flowing: BoolArray, cell_count: int) -> UInt8Array:
    """Label each cell with its block indices modulo 6, which distinguish adjacent blocks."""
    labels = np.empty(cell_count + 1, np.uint8)
    cell = 0
    for x in range(flowing.shape[0]):
        for y in range(flowing.shape[1]):
            for z in range(flowing.shape[2]):
                labels[cell] = (
                    x // _BLOCK_SIZE_VOXELS % 6 * 36
                    + y // _BLOCK_SIZE_VOXELS % 6 * 6
                    + z // _BLOCK_SIZE_VOXELS % 6
                )
                cell += flowing[x, y, z]
    return labels


@njit(cache=True, nogil=True)
def _find_highest_neighbours(
    start: int,
    stop: int,
    sources: IndexArray,
    height: Float32Array,
    block_labels: UInt8Array,
    successors: IndexArray,
) -> None:
    """Write each cell's highest neighbour in the same block to ``successors``."""
    for cell in range(start, stop):
        successor = cell
        max_height = np.float32(0)
        for q in range(1, Q):
            neighbour = get_source_cell(sources, cell, q)
            is_candidate = (block_labels[neighbour] == block_labels[cell]) & (neighbour != cell)
            candidate_height = height[neighbour] * np.float32(is_candidate)
            successor = neighbour if candidate_height > max_height else successor
            max_height = max(candidate_height, max_height)
        successors[cell] = successor


@njit(cache=True, nogil=True)
def _label_basins(successors: IndexArray, lane_count: int) -> tuple[NDArray[np.int32], int]:
    """Label the sets of cells whose paths along ``successors`` merge.

    Every path ends in a cycle at a local maximum.

    Returns:
        The label of each lane, and the label count, which is also the label of the unused lanes.
    """
    labels = np.full(lane_count, _UNVISITED, np.int32)
    label_count = 0
    for first_cell in range(len(successors)):
        cell = first_cell
        while labels[cell] == _UNVISITED:
            labels[cell] = _ON_CURRENT_PATH
            cell = successors[cell]

        label = labels[cell]
        if label == _ON_CURRENT_PATH:
            label = label_count
            label_count += 1

        cell = first_cell
        while labels[cell] == _ON_CURRENT_PATH:
            labels[cell] = label
            cell = successors[cell]

    for lane in range(len(successors), lane_count):
        labels[lane] = label_count
    return labels, label_count


@njit(cache=True, nogil=True)
def _list_throats(
    start: int, stop: int, sources: IndexArray, pore_of_cell: IndexArray, mobility: Float32Array
) -> tuple[IndexArray, IndexArray, Float32Array]:
    """List each lattice link between two pores once, as COO rows, columns and conductances.

    Consecutive links between the same two pores are summed into one entry.
    """
    capacity = (stop - start) * (Q // 2)
    rows = np.empty(capacity, np.int32)
    columns = np.empty(capacity, np.int32)
    conductances = np.empty(capacity, np.float32)
    count = 0
    for cell in range(start, stop):
        for q in range(1, Q, 2):
            neighbour = get_source_cell(sources, cell, q)
            pore = pore_of_cell[cell]
            neighbour_pore = pore_of_cell[neighbour]
            if neighbour_pore == pore:
                continue

            if count == 0 or rows[count - 1] != pore or columns[count - 1] != neighbour_pore:
                rows[count] = pore
                columns[count] = neighbour_pore
                conductances[count] = 0
                count += 1
            mean_mobility = (mobility[cell] + mobility[neighbour]) / 2
            conductances[count - 1] += 6 * WEIGHTS[q] * mean_mobility / _THROAT_LENGTH_VOXELS
    return rows[:count].copy(), columns[:count].copy(), conductances[:count].copy()
