"""The steady pressures in a network of conductances, in approximately linear time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import NotConvergedError
from lithoflow.porous.processing.conjugate_gradient import (
    StoppingCriteria,
    solve_conjugate_gradient,
)
from lithoflow.threads import compute_dot_product

NodeIndices = NDArray[np.uint32]
_Preconditioner = Callable[[Float64Array], Float64Array]

# The boundary nodes come first, and their pressures are fixed.
INLET = 0
OUTLET = 1
BOUNDARY_NODE_COUNT = 2

_MAX_DIRECT_NODES = 2500
_MAX_COARSENING_RATIO = 0.8
_STOPPING_CRITERIA = StoppingCriteria(max_iterations=5000, energy_tolerance=3e-4)


class ConductanceNetwork(NamedTuple):
    """An undirected graph with a conductance on each link.

    Attributes:
        source: The first node of each link, which must not be a boundary node.
        target: The second node of each link.
        conductance: The conductance of each link.
        node_count: The number of nodes, including the boundary nodes.
    """

    source: NodeIndices
    target: NodeIndices
    conductance: Float64Array
    node_count: int


def find_percolating_links(network: ConductanceNetwork) -> BoolArray:
    """Return a mask of the links whose cluster connects to both the inlet and the outlet."""
    cluster_of_node, _ = _label_clusters(network.source, network.target, network.node_count)
    cluster_of_link = cluster_of_node[network.source]

    is_connected = np.zeros((BOUNDARY_NODE_COUNT, network.node_count), bool)
    for boundary in INLET, OUTLET:
        is_connected[boundary, cluster_of_link[network.target == boundary]] = True
    return (is_connected[INLET] & is_connected[OUTLET])[cluster_of_link]


def solve_pressures(network: ConductanceNetwork, pressure: Float64Array) -> None:
    """Solve for the steady pressures, in place.

    Conjugate gradients minimise the dissipation, which equals the flow rate at the solution, so
    the tolerance is relative to the dissipation.

    Args:
        network: A network in which every link percolates.
        pressure: The boundary pressures, followed by an initial guess for the other nodes.

    Raises:
        NotConvergedError: If the iteration limit is reached.
    """
    preconditioner = _build_preconditioner(network)

    def compute_correction(
        _: ConductanceNetwork, residual: Float64Array
    ) -> tuple[Float64Array, float]:
        correction = preconditioner(residual)
        return correction, compute_dot_product(residual, correction)

    inflow = np.empty(network.node_count)
    dissipation = _multiply_laplacian(network, pressure, inflow)
    np.negative(inflow, out=inflow)

    has_converged = solve_conjugate_gradient(
        network,
        _multiply_laplacian,
        compute_correction,
        _add_scaled,
        solution=pressure,
        residual=inflow,
        energy=dissipation,
        criteria=_STOPPING_CRITERIA,
    )
    if not has_converged:
        raise NotConvergedError(
            f"The pore network pressures did not converge in {_STOPPING_CRITERIA.max_iterations} "
            "iterations. Use `lithoflow porous permeability` instead."
        )


def _multiply_laplacian(
    network: ConductanceNetwork, pressure: Float64Array, outflow: Float64Array
) -> float:
    return _compute_outflow(network.source, network.target, network.conductance, pressure, outflow)


def _build_preconditioner(network: ConductanceNetwork) -> _Preconditioner:
    """Build an additive multilevel preconditioner.

    Each level applies the inverse of its diagonal, and merges each node with its best-conducting
    neighbour to form the next level. The coarsest level is solved directly.
    """
    source, target, conductance, node_count = network
    diagonal, strongest_neighbours = _compute_diagonal_and_strongest_neighbours(*network)
    if node_count <= _MAX_DIRECT_NODES:
        return _build_direct_solver(network, diagonal)

    nodes = np.arange(node_count, dtype=np.uint32)
    cluster_of_node, cluster_count = _label_clusters(nodes, strongest_neighbours, node_count)
    if cluster_count >= _MAX_COARSENING_RATIO * node_count:
        return _build_direct_solver(network, diagonal)

    inverse_diagonal = np.divide(1, diagonal, out=np.zeros(node_count), where=diagonal > 0)
    inverse_diagonal[:BOUNDARY_NODE_COUNT] = 0
    coarse_network = _merge_parallel_links(
        cluster_of_node[source], cluster_of_node[target], conductance, cluster_count
    )
    apply_coarse_level = _build_preconditioner(coarse_network)

    def apply_level(residual: Float64Array) -> Float64Array:
        coarse_correction = apply_coarse_level(_restrict(residual, cluster_of_node, cluster_count))
        return _interpolate_and_smooth(
            coarse_correction, cluster_of_node, inverse_diagonal, residual
        )

    return apply_level


def _build_direct_solver(network: ConductanceNetwork, diagonal: Float64Array) -> _Preconditioner:
    """Factorise the Laplacian of the nodes whose pressure is not fixed."""
    source, target, conductance, node_count = network
    links = sparse.csc_array((conductance, (source, target)), (node_count, node_count))
    nonzero_diagonal = np.where(diagonal > 0, diagonal, 1)
    laplacian = sparse.diags_array(nonzero_diagonal, format="csc") - links - links.T
    factorisation = splu(
        laplacian[BOUNDARY_NODE_COUNT:, BOUNDARY_NODE_COUNT:],
        "MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )

    def solve(residual: Float64Array) -> Float64Array:
        correction = factorisation.solve(residual[BOUNDARY_NODE_COUNT:])
        return np.concatenate([np.zeros(BOUNDARY_NODE_COUNT), correction])

    return solve


def _merge_parallel_links(
    source: NodeIndices, target: NodeIndices, conductance: Float64Array, node_count: int
) -> ConductanceNetwork:
    """Drop self-loops, and sum the conductances of duplicate links."""
    kept = np.flatnonzero(source != target)
    entries = (conductance[kept], (source[kept], target[kept]))
    links = sparse.csr_array(entries, (node_count, node_count)).tocoo()
    return ConductanceNetwork(
        links.row.astype(np.uint32), links.col.astype(np.uint32), links.data, node_count
    )


@njit(cache=True, nogil=True)
def _label_clusters(
    source: NodeIndices, target: NodeIndices, node_count: int
) -> tuple[NodeIndices, int]:
    """Label the connected components, ignoring links to boundary nodes. Also return their count."""
    # Rem's union-find algorithm, in which the root of a set is its smallest node.
    parent = np.arange(node_count, dtype=np.uint32)
    for link in range(len(source)):
        a = source[link]
        b = target[link]
        while b >= BOUNDARY_NODE_COUNT and parent[a] != parent[b]:
            if parent[a] < parent[b]:
                a, b = b, a
            previous_parent = parent[a]
            parent[a] = parent[b]
            a = previous_parent

    # A parent precedes its children, so its entry already holds the label.
    cluster_count = 0
    for node in range(node_count):
        is_root = parent[node] == node
        parent[node] = cluster_count if is_root else parent[parent[node]]
        cluster_count += is_root
    return parent, cluster_count


@njit(cache=True, nogil=True)
def _compute_diagonal_and_strongest_neighbours(
    source: NodeIndices, target: NodeIndices, conductance: Float64Array, node_count: int
) -> tuple[Float64Array, NodeIndices]:
    """Return each node's total conductance, and its best-conducting non-boundary neighbour.

    All isolated nodes get the same neighbour, so that they form one cluster.
    """
    diagonal = np.zeros(node_count)
    max_conductance = np.zeros(node_count)
    strongest = np.arange(node_count, dtype=np.uint32)
    for link, value in enumerate(conductance):
        for node, neighbour in (source[link], target[link]), (target[link], source[link]):
            diagonal[node] += value
            is_interior = min(node, neighbour) >= BOUNDARY_NODE_COUNT
            is_stronger = (value > max_conductance[node]) & is_interior
            max_conductance[node], strongest[node] = (
                (value, neighbour) if is_stronger else (max_conductance[node], strongest[node])
            )

    isolated_nodes = np.flatnonzero(diagonal == 0)
    if len(isolated_nodes):
        strongest[isolated_nodes] = isolated_nodes[0]
    return diagonal, strongest


@njit(cache=True, nogil=True, fastmath=True)
def _compute_outflow(
    source: NodeIndices,
    target: NodeIndices,
    conductance: Float64Array,
    pressure: Float64Array,
    outflow: Float64Array,
) -> float:
    """Write the net flow out of each node to ``outflow``, and return the dissipation."""
    outflow[:] = 0.0
    dissipation = 0.0
    for link in range(len(source)):
        pressure_drop = pressure[source[link]] - pressure[target[link]]
        flow = conductance[link] * pressure_drop
        outflow[source[link]] += flow
        outflow[target[link]] -= flow
        dissipation += flow * pressure_drop
    return dissipation


@njit(cache=True, nogil=True, fastmath=True)
def _add_scaled(target: Float64Array, factor: float, vector: Float64Array) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]


@njit(cache=True, nogil=True)
def _restrict(
    values: Float64Array, cluster_of_node: NodeIndices, cluster_count: int
) -> Float64Array:
    """Sum ``values`` over each cluster."""
    sums = np.zeros(cluster_count)
    for node in range(len(values)):
        sums[cluster_of_node[node]] += values[node]
    return sums


@njit(cache=True, nogil=True, fastmath=True)
def _interpolate_and_smooth(
    coarse_correction: Float64Array,
    cluster_of_node: NodeIndices,
    inverse_diagonal: Float64Array,
    residual: Float64Array,
) -> Float64Array:
    """Add the correction of each node's cluster to its Jacobi correction."""
    correction = np.empty_like(residual)
    for node in range(len(correction)):
        jacobi_correction = inverse_diagonal[node] * residual[node]
        correction[node] = coarse_correction[cluster_of_node[node]] + jacobi_correction
    return correction
