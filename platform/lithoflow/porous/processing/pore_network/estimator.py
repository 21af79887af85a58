"""A fast physical estimate of permeability, which the residual model then corrects.

The pore space is reduced to a network. Each throat conducts as a bundle of laminar stream tubes,
whose velocities are proportional to their squared distance from the wall.
"""

from typing import NamedTuple

import numpy as np

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import check_choice
from lithoflow.memory import require_memory
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.processing.lbm.connectivity import Sides
from lithoflow.porous.processing.pore_network.graph import BLOCK_SIZE, Throats, extract_throats
from lithoflow.porous.processing.pore_network.pressure import (
    INLET,
    OUTLET,
    ConductanceNetwork,
    find_percolating_links,
    solve_pressures,
)
from lithoflow.threads import KernelThreadPool, compute_dot_product

TRAIT_NAMES = (
    "width",  # logarithm of the mean squared distance to solid
    "width_squared",
    "at_wall",  # whether every voxel of the throat touches solid
    "area",  # logarithm of the number of voxel faces
    "area_squared",
    "width_by_area",
    "single_voxel",  # whether the area is one face
    "whole_face",  # whether the area is the full face of a block
    "sideways",  # whether the throat is perpendicular to the flow axis
    "concentration",  # Euclidean norm of the dissipation fractions
)
"""The input features of the residual model. Stored models depend on these names and their order."""

_BYTES_PER_VOXEL = 8  # an upper bound; sandstone needs about 4

# The conductance of a circular tube, divided by its integral of the squared distance to the wall.
_TUBE_CONDUCTANCE_FACTOR = 0.75

# Subtracted from each squared distance, because the wall lies between the voxel centres.
_WALL_OFFSET_VOXEL2 = 0.7


class NetworkEstimate(NamedTuple):
    """The permeability of the pore network, and features of the throats that limit its flow.

    Attributes:
        k_voxel2: The permeability in voxel^2; 0 for a sealed sample.
        traits: The features named in ``TRAIT_NAMES``. All but the last are means over the throats,
            weighted by dissipation, so they do not depend on the sample size. The last approaches
            1 if a single throat limits the flow.
    """

    k_voxel2: float
    traits: Float64Array


def estimate(
    pore: BoolArray, axis: int = 0, *, sides: Sides = "wall", threads: int | None = None
) -> NetworkEstimate:
    """Estimate the permeability of a pore image from its pore network, with open ends.

    A square duct of side a has k = 0.035 a^2:

    >>> round(estimate(np.ones((8, 40, 40), dtype=bool)).k_voxel2 / 40**2, 3)
    0.034

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The flow axis: 0, 1 or 2.
        sides: The lateral boundary condition: ``wall``, ``mirror`` or ``periodic``.
        threads: The number of threads. By default, one for each core.

    Returns:
        The estimate in voxel^2, which is 0 if and only if the sample is sealed, and its features.

    Raises:
        InputError: If the image or an argument is invalid, or the memory is insufficient.
        NotConvergedError: If the network pressures do not converge.
    """
    pore = move_flow_axis_first(pore, axis)
    check_choice("sides", sides, Sides)
    require_memory(
        _BYTES_PER_VOXEL * pore.size, "The pore network estimate", "Select a part with region=."
    )

    with KernelThreadPool(threads) as pool:
        throats, node_count = extract_throats(pore, sides, pool)
    conductance = (
        _TUBE_CONDUCTANCE_FACTOR
        * (throats.squared_distance_sum - 2 * _WALL_OFFSET_VOXEL2 * throats.area)
        / throats.double_length
    )

    network = ConductanceNetwork(throats.source, throats.target, conductance, node_count)
    percolating = np.flatnonzero(find_percolating_links(network))
    if not len(percolating):
        return NetworkEstimate(0.0, np.zeros(len(TRAIT_NAMES)))
    throats = Throats(*(column[percolating] for column in throats))
    conductance = conductance[percolating]
    network = ConductanceNetwork(throats.source, throats.target, conductance, node_count)

    pressure = _initialise_pressures(throats, node_count, len(pore))
    solve_pressures(network, pressure)
    dissipation = conductance * (pressure[throats.source] - pressure[throats.target]) ** 2
    flow_rate = float(dissipation.sum())  # equal under a unit pressure drop
    return NetworkEstimate(
        k_voxel2=flow_rate * len(pore) / pore[0].size,
        traits=_compute_traits(throats, dissipation / flow_rate),
    )


def _initialise_pressures(throats: Throats, node_count: int, length_voxels: int) -> Float64Array:
    """Return node pressures that fall linearly from 1 at the inlet to 0 at the outlet."""
    linear_pressure = 1 - (throats.layer + 0.5) * BLOCK_SIZE / length_voxels
    pressure = np.zeros(node_count)
    pressure[throats.target] = linear_pressure
    pressure[throats.source] = linear_pressure
    pressure[INLET] = 1
    pressure[OUTLET] = 0
    return pressure


def _compute_traits(throats: Throats, dissipation_fractions: Float64Array) -> Float64Array:
    """Compute the features in the order of ``TRAIT_NAMES``."""
    log_width = np.log(throats.squared_distance_sum / throats.area / 2)
    log_area = np.log(throats.area)
    throat_features = (
        log_width,
        log_width**2,
        log_width == 0,
        log_area,
        log_area**2,
        log_width * log_area,
        throats.area == 1,
        throats.area == BLOCK_SIZE**2,
        throats.axis > 0,
    )
    means = [compute_dot_product(dissipation_fractions, feature) for feature in throat_features]
    concentration = compute_dot_product(dissipation_fractions, dissipation_fractions) ** 0.5
    return np.array([*means, concentration])
