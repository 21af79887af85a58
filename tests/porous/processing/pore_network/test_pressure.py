"""The iterative pressure solver, against a direct one."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from lithoflow.porous.processing.pore_network.pressure import (
    INLET,
    OUTLET,
    ConductanceNetwork,
    solve_pressures,
)


def build_heterogeneous_grid():
    """Return a 60x12x12 grid with conductances over five decades, and one tight layer."""
    nodes = np.arange(2, 2 + 60 * 12 * 12, dtype=np.uint32).reshape(60, 12, 12)
    sources = [nodes[0], nodes[-1]]
    targets = [np.full_like(nodes[0], INLET), np.full_like(nodes[-1], OUTLET)]
    for axis in range(3):
        sources.append(np.delete(nodes, -1, axis))
        targets.append(np.delete(nodes, 0, axis))
    source = np.concatenate(sources, axis=None)
    target = np.concatenate(targets, axis=None)

    conductance = 10 ** np.random.default_rng(0).uniform(-2, 3, len(source))
    conductance[np.isin(source, nodes[30]) & np.isin(target, nodes[31])] = 1e-4
    return ConductanceNetwork(source, target, conductance, nodes.size + 2)


def test_solve_pressures_matches_direct_flow_rate():
    network = build_heterogeneous_grid()
    source, target, conductance, node_count = network
    pressure = np.zeros(node_count)
    pressure[INLET] = 1
    solve_pressures(network, pressure)
    dissipation = conductance @ (pressure[source] - pressure[target]) ** 2

    links = sparse.csr_array((conductance, (source, target)), (node_count, node_count))
    laplacian = sparse.csgraph.laplacian(links + links.T).tocsc()
    inlet_conductance = -laplacian[2:, [INLET]].toarray()[:, 0]
    exact_flow_rate = inlet_conductance @ (1 - spsolve(laplacian[2:, 2:], inlet_conductance))
    assert dissipation == pytest.approx(exact_flow_rate, rel=0.005)
