"""Permeability of a pore image, by lattice Boltzmann simulation of Stokes flow."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError, NotConvergedError, check_choice
from lithoflow.memory import require_memory
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.processing.compilation import release_compiler_frames
from lithoflow.porous.processing.lbm.cells import (
    BYTES_PER_64_BIT_CELL,
    BYTES_PER_CELL,
    MAX_32_BIT_CELLS,
    build_sparse_lattice,
)
from lithoflow.porous.processing.lbm.coarse_correction import CoarseNetwork, build_coarse_network
from lithoflow.porous.processing.lbm.connectivity import Ends, Sides, find_flowing_pores
from lithoflow.porous.processing.lbm.devices import (
    Device,
    Simulation,
    check_device,
    create_simulation,
)
from lithoflow.porous.processing.lbm.flow_field import FlowField
from lithoflow.threads import KernelThreadPool, compute_dot_product

_MIN_TOLERANCE = 1e-6
_MAX_TOLERANCE = 0.1
_BYTES_PER_VOXEL = 6

# The coarse network resolves only part of the remaining error, and the drift of k over the last
# third of the steps shows the rest. benchmarks/convergence.py checks their sum against long runs.
_PRESSURE_ERROR_FACTOR = 10
_VELOCITY_ERROR_FACTOR = 4

# The interval between corrections grows with the step count, so that a slow flow has more time to
# respond to each.
_MIN_PAIRS_PER_CORRECTION = 5
_STEPS_PER_ADDITIONAL_PAIR = 24

# The gain of the correction decreases after an overshoot, and otherwise recovers towards 1.
_GAIN_DECAY = 0.7
_GAIN_GROWTH = 1.05


class ConvergenceRecord(NamedTuple):
    """The permeability after ``steps`` time steps, and its estimated relative error."""

    steps: int
    k_voxel2: float
    error: float

    def __str__(self) -> str:
        error = f"estimated error {self.error:.2%}" if self.error < 1 else "not converged"
        return f"step {self.steps}: {self.k_voxel2:.4g} voxel^2, {error}"


@dataclasses.dataclass(frozen=True)
class Permeability:
    """The converged permeability along one axis.

    Attributes:
        k_voxel2: The permeability in voxel^2; 0 for a sealed sample.
        connected_porosity: The volume fraction of the pore clusters that cross the sample.
        steps: The number of lattice Boltzmann time steps.
        error: The estimated relative error with respect to the steady state. It excludes the
            discretisation error of the voxels.
        tortuosity: The mean speed over the mean velocity along the axis; None for a sealed sample.
        history: The intermediate results, one for each pressure correction.
        field: The velocity and pressure, if ``keep_field`` was set and the sample is not sealed.
    """

    k_voxel2: float
    connected_porosity: float
    steps: int = 0
    error: float = 0.0
    tortuosity: float | None = None
    history: tuple[ConvergenceRecord, ...] = dataclasses.field(default=(), repr=False)
    field: FlowField | None = dataclasses.field(default=None, repr=False)

    @property
    def sealed(self) -> bool:
        """Whether no pore path crosses the sample."""
        return self.connected_porosity == 0


@release_compiler_frames()
def permeability(
    pore: BoolArray,
    axis: int = 0,
    *,
    sides: Sides = "wall",
    ends: Ends = "open",
    within: BoolArray | None = None,
    tolerance: float = 0.005,
    max_steps: int = 50_000,
    viscosity: float | None = None,
    keep_field: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    on_progress: Callable[[ConvergenceRecord], None] | None = None,
) -> Permeability:
    """Simulate Stokes flow through a pore image, and compute its permeability.

    A square duct of side a has k = 0.03514 a^2:

    >>> round(permeability(np.ones((8, 40, 40), dtype=bool)).k_voxel2 / 40**2, 3)
    0.035

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The flow axis: 0, 1 or 2.
        sides: The lateral boundary condition: a ``wall`` just outside the image, its ``mirror``
            image, or ``periodic`` copies.
        ends: ``open`` fixes the pressure on each end face; ``periodic`` connects the two faces.
        within: A 2-D mask of the pixels of a slice across ``axis`` that belong to the sample, such
            as the cross-section of a plug. Other pixels count as neither pore nor area.
        tolerance: The estimated relative error at which to stop, from 1e-6 to 0.1.
        max_steps: The number of time steps after which to fail.
        viscosity: The viscosity in lattice units. It affects the step count but not the result.
            By default it is derived from the pore widths.
        keep_field: Also return the velocity and pressure. Their relative error is about the square
            root of that of the permeability, so use a lower ``tolerance``.
        device: ``cpu``, ``cuda``, or ``auto``, which uses an available GPU for a large sample.
        threads: The number of CPU threads. By default, one for each core.
        on_progress: Called with each intermediate result. An exception from it stops the solver.

    Returns:
        The permeability in voxel^2, with its error estimate and related quantities.

    Raises:
        InputError: If the image or an argument is invalid, or the memory is insufficient.
        NotConvergedError: If the error exceeds ``tolerance`` after ``max_steps`` steps.
    """
    pore = move_flow_axis_first(pore, axis)
    voxel_count = pore.size
    if within is not None:
        pore = pore & within
        voxel_count = len(pore) * int(np.count_nonzero(within))
    _check_arguments(pore, sides, ends, device, tolerance)

    flowing = find_flowing_pores(pore, sides, ends)
    if not flowing.any():
        return Permeability(k_voxel2=0.0, connected_porosity=0.0)

    with KernelThreadPool(threads) as pool:
        lattice = build_sparse_lattice(flowing, sides, ends, pool)
        network = build_coarse_network(flowing, lattice, ends == "open", pool)
        viscosity = viscosity or _choose_viscosity(network)
        simulation = create_simulation(device, lattice, network, viscosity, pool)
        records = _iterate_corrections(simulation, network, voxel_count)
        history = _run_until_converged(records, tolerance, max_steps, on_progress)

    populations = simulation.get_populations()
    connected_porosity = lattice.cell_count / voxel_count
    # The memory bound requires the source table to be freed before the field is allocated.
    del records, simulation, lattice, network
    field = FlowField.from_populations(populations, viscosity, axis, flowing)

    final = history[-1]
    return Permeability(
        k_voxel2=final.k_voxel2,
        connected_porosity=connected_porosity,
        steps=final.steps,
        error=final.error,
        tortuosity=field.compute_tortuosity(),
        history=history,
        field=field if keep_field else None,
    )


def estimate_solver_memory(pore_voxel_count: int, voxel_count: int) -> int:
    """Return an upper bound on the bytes that the solver needs in addition to the image."""
    has_32_bit_addresses = pore_voxel_count <= MAX_32_BIT_CELLS
    bytes_per_cell = BYTES_PER_CELL if has_32_bit_addresses else BYTES_PER_64_BIT_CELL
    return bytes_per_cell * pore_voxel_count + _BYTES_PER_VOXEL * voxel_count


def _check_arguments(
    pore: BoolArray, sides: Sides, ends: Ends, device: Device, tolerance: float
) -> None:
    """Raise an InputError unless the problem is well-posed and fits in memory."""
    check_choice("sides", sides, Sides)
    check_choice("ends", ends, Ends)
    check_choice("device", device, Device)
    check_device(device)
    if not _MIN_TOLERANCE <= tolerance <= _MAX_TOLERANCE:
        raise InputError(
            f"tolerance is {tolerance}; expected a relative error from {_MIN_TOLERANCE:f} to "
            f"{_MAX_TOLERANCE}."
        )

    pore_voxel_count = int(np.count_nonzero(pore))
    if pore_voxel_count == pore.size and sides != "wall":
        raise InputError(
            f"The image contains no solid and sides is {sides}, so the permeability is infinite. "
            "Check which value is pore."
        )
    require_memory(
        estimate_solver_memory(pore_voxel_count, pore.size),
        f"Solving {pore_voxel_count:,} pore voxels",
        "Estimate the permeability from sub-volumes with --blocks SIZE, or solve a --region.",
    )


def _choose_viscosity(network: CoarseNetwork) -> float:
    """Balance the relaxation time of the velocity in a pore against that of the pressure."""
    return 0.3 * math.sqrt(np.average(network.mobility, weights=network.volume))


def _run_until_converged(
    records: Iterator[ConvergenceRecord],
    tolerance: float,
    max_steps: int,
    on_progress: Callable[[ConvergenceRecord], None] | None,
) -> tuple[ConvergenceRecord, ...]:
    """Consume ``records`` until the error is below ``tolerance``, and return them."""
    history = []
    for record in records:
        history.append(record)
        if on_progress:
            on_progress(record)
        if record.error < tolerance:
            return tuple(history)
        if record.steps >= max_steps or not math.isfinite(record.k_voxel2):
            break
    raise NotConvergedError(
        f"The solver did not converge to a tolerance of {tolerance:.2%} after "
        f"{history[-1].steps} steps. Increase --max-steps (max_steps=)."
    )


def _iterate_corrections(
    simulation: Simulation, network: CoarseNetwork, voxel_count: int
) -> Iterator[ConvergenceRecord]:
    """Alternate time steps with pressure corrections indefinitely, yielding before each one."""
    viscosity = simulation.viscosity
    force = viscosity
    step_count = 0
    gain = 1.0
    flux_by_step: dict[int, float] = {}
    previous_pressure_error = math.inf

    while True:
        pair_count = max(_MIN_PAIRS_PER_CORRECTION, step_count // _STEPS_PER_ADDITIONAL_PAIR)
        simulation.advance(pair_count)
        step_count += 2 * pair_count
        balance = simulation.compute_balance()

        # The update is self-adjoint, so adding the defect makes the flux second-order accurate.
        flux = balance.momentum.sum() + force / 2 * network.volume.sum()
        flux += balance.defect.sum() / (3 * force)
        flux_by_step[step_count] = flux

        # The remaining error of the flux is the work of the mass and momentum imbalances.
        pressure = network.solve_pressure(balance.mass_gain)
        pressure_error = compute_dot_product(pressure, balance.mass_gain)
        velocity_error = (
            compute_dot_product(network.mobility / network.volume, balance.momentum_gain**2)
            / force**2
        )
        absolute_error = (
            _PRESSURE_ERROR_FACTOR * pressure_error
            + _VELOCITY_ERROR_FACTOR * velocity_error
            + _compute_drift(flux_by_step, step_count)
        )
        relative_error = absolute_error / flux if flux > 0 else math.inf
        yield ConvergenceRecord(step_count, float(flux / voxel_count), float(relative_error))

        has_overshot = pressure_error > previous_pressure_error
        gain = gain * _GAIN_DECAY if has_overshot else min(gain * _GAIN_GROWTH, 1)
        previous_pressure_error = pressure_error
        simulation.add_density(gain * 3 * viscosity * pressure)


def _compute_drift(flux_by_step: dict[int, float], step_count: int) -> float:
    """Return the range of the flux over the last third of the steps, or inf for a single value."""
    recent_fluxes = [flux for step, flux in flux_by_step.items() if 3 * step >= 2 * step_count]
    if len(recent_fluxes) < 2:
        return math.inf
    return max(recent_fluxes) - min(recent_fluxes)
