"""Upscaling: the permeability of a large scan, estimated from those of a grid of blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import spsolve

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float64Array, Int64Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.volumes import format_region
from lithoflow.memory import has_memory_for
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.data.sampling import MIN_CUBE_SIZE
from lithoflow.porous.data.scans import PackedPoreSpace, unpack_block
from lithoflow.porous.processing.lbm.connectivity import Sides, find_flowing_pores
from lithoflow.porous.processing.lbm.solver import permeability

BLOCK_SIDES: Sides = "mirror"
"""The default for blocks. It has the smaller error on Berea: see docs/validation/solver.md."""

MAX_BLOCKS = 40**3

Block = tuple[slice, ...]

# Prevents a division by zero between two sealed blocks.
_EPSILON = 1e-300


@dataclass(frozen=True)
class BlockGrid:
    """A partition of a scan into blocks.

    Attributes:
        edges: For each axis, the voxel coordinates of the block boundaries, from 0 to its size.
    """

    edges: tuple[list[int], ...]

    @classmethod
    def from_shape(cls, shape: Sequence[int], size: int) -> BlockGrid:
        """Divide each axis of ``shape`` evenly into blocks of at most ``size`` voxels.

        Raises:
            InputError: If ``size`` is below ``MIN_CUBE_SIZE`` or gives over ``MAX_BLOCKS`` blocks.
        """
        block_counts = [ceil_div(length, max(size, 1)) for length in shape]
        if size < MIN_CUBE_SIZE or np.prod(block_counts) > MAX_BLOCKS:
            raise InputError(
                f"The block size {size} is too small; expected at least {MIN_CUBE_SIZE} voxels, "
                f"and at most {MAX_BLOCKS:,} blocks. Increase --blocks."
            )

        edges = []
        for length, block_count in zip(shape, block_counts, strict=True):
            edges.append([length * index // block_count for index in range(block_count + 1)])
        return cls(tuple(edges))

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of blocks along each axis."""
        return tuple(len(axis_edges) - 1 for axis_edges in self.edges)

    def list_blocks(self) -> list[Block]:
        """List the region of each block, in C order."""
        slices_by_axis = []
        for axis_edges in self.edges:
            slices_by_axis.append([slice(start, stop) for start, stop in pairwise(axis_edges)])
        return list(product(*slices_by_axis))


def solve_block(
    block: Block, scan: PackedPoreSpace, threads: int, *, sides: Sides, **solver_arguments: Any
) -> dict[str, Any]:
    """Solve one block of ``scan`` along each axis.

    Returns:
        A Ray Data row with the block's ``porosity``, and its three values of ``k_voxel2``.
    """
    pore = unpack_block(scan, block)
    if pore.all():
        # Without solid, only walls give a finite permeability.
        sides = "wall"

    with prefix_errors(f"block {format_region(block)}"):
        k_voxel2 = [
            permeability(pore, axis, sides=sides, threads=threads, **solver_arguments).k_voxel2
            for axis in range(3)
        ]
    return {"porosity": float(pore.mean()), "k_voxel2": k_voxel2}


def has_crossing_path(scan: PackedPoreSpace, shape: Sequence[int], axis: int) -> bool | None:
    """Check that a pore path crosses the whole scan, which its blocks cannot show.

    Returns:
        Whether there is a path along ``axis``, or None if the memory is insufficient to check.
    """
    voxel_count = math.prod(shape)
    bytes_per_voxel = 8 if voxel_count < 2**31 else 12  # with 32-bit or 64-bit cluster labels
    if not has_memory_for(bytes_per_voxel * voxel_count):
        return None

    pore = unpack_block(scan, tuple(slice(0, length) for length in shape))
    return bool(find_flowing_pores(move_flow_axis_first(pore, axis), "wall", "open").any())


def upscale_permeability(k_voxel2: Float64Array, grid: BlockGrid, axis: int) -> float:
    """Solve Darcy flow through a grid of blocks, with two-point fluxes.

    Layers in series give their harmonic mean:

    >>> layers = np.array([1.0, 3.0]).reshape(2, 1, 1, 1).repeat(3, axis=3)
    >>> round(upscale_permeability(layers, BlockGrid.from_shape((32, 16, 16), 16), axis=0), 9)
    1.5

    Args:
        k_voxel2: The permeability of each block along each axis, with shape (*grid.shape, 3).
        grid: The blocks.
        axis: The flow axis.

    Returns:
        The effective permeability in voxel^2, or 0 if no chain of permeable blocks crosses.
    """
    conductances = _build_conductance_matrix(k_voxel2, grid, axis)
    inlet = math.prod(grid.shape)
    outlet = inlet + 1

    _, cluster_of_node = connected_components(conductances)
    if cluster_of_node[inlet] != cluster_of_node[outlet]:
        return 0.0

    # The inlet has pressure 1 and the outlet 0.
    unknown_nodes = np.flatnonzero(cluster_of_node[:inlet] == cluster_of_node[inlet])
    inlet_conductances = conductances[[inlet]].toarray()[0, unknown_nodes]
    matrix = laplacian(conductances).tocsc()[unknown_nodes][:, unknown_nodes]
    pressure = spsolve(matrix, inlet_conductances)

    flow_rate = inlet_conductances @ (1 - pressure)
    scan_shape = [axis_edges[-1] for axis_edges in grid.edges]
    return float(flow_rate * scan_shape[axis] ** 2 / math.prod(scan_shape))


def _build_conductance_matrix(
    k_voxel2: Float64Array, grid: BlockGrid, flow_axis: int
) -> sparse.csr_array:
    """Return the symmetric conductances between the blocks, then the inlet and the outlet."""
    widths = np.meshgrid(*(np.diff(axis_edges) for axis_edges in grid.edges), indexing="ij")
    volumes = np.prod(widths, axis=0, dtype=float)
    block_nodes = np.arange(volumes.size).reshape(grid.shape)
    inlet = volumes.size
    outlet = inlet + 1
    shape = (outlet + 1, outlet + 1)

    def build_links(
        values: Float64Array, rows: Int64Array, columns: Int64Array
    ) -> sparse.csr_array:
        return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), shape)

    matrix = sparse.csr_array(shape)
    for axis in range(3):
        # The conductance from the centre of a block to its face, with `axis` first.
        half_block = np.moveaxis(2 * k_voxel2[..., axis] * volumes / widths[axis] ** 2, axis, 0)
        nodes = np.moveaxis(block_nodes, axis, 0)
        in_series = half_block[1:] * half_block[:-1] / (half_block[1:] + half_block[:-1] + _EPSILON)
        matrix += build_links(in_series, nodes[1:], nodes[:-1])
        if axis == flow_axis:
            matrix += build_links(half_block[0], nodes[0], np.full_like(nodes[0], inlet))
            matrix += build_links(half_block[-1], nodes[-1], np.full_like(nodes[-1], outlet))

    matrix += matrix.T
    matrix.eliminate_zeros()
    return matrix
