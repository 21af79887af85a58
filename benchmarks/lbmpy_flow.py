"""The solver's Stokes problem in lbmpy: D3Q19, TRT, float32, with vectorisation and OpenMP."""

import warnings

import numpy as np
import pystencils as ps
from lbmpy import ForceModel, LBMConfig, LBMOptimisation, LBStencil, Method, Stencil
from lbmpy.advanced_streaming import LBMPeriodicityHandling
from lbmpy.advanced_streaming.utility import Timestep, get_accessor, get_timesteps, is_inplace
from lbmpy.boundaries import FreeSlip, LatticeBoltzmannBoundaryHandling, NoSlip
from lbmpy.creationfunctions import create_lb_collision_rule, create_lb_function

warnings.filterwarnings("ignore", message=".*cpu_openmp")  # raised by lbmpy's internal calls

STENCIL = LBStencil(Stencil.D3Q19)
MAGIC_PARAMETER = 3 / 16


class OpenEnd(FreeSlip):
    """A mirror that changes the sign, so that lbmpy does not store the mirror image either."""

    def __call__(self, *args, **kwargs):
        reflection = super().__call__(*args, **kwargs)
        return ps.Assignment(reflection.lhs, -reflection.rhs)


class LbmpyFlow:
    """Flow along axis 0 with open ends. lbmpy's x is the fastest axis, so its z is axis 0."""

    def __init__(self, pore, has_periodic_sides, tau, pattern, thread_count):
        self.pore = pore.T
        self.pattern = pattern
        self.force = (tau - 0.5) / 3
        self.timestep = get_timesteps(pattern)[0]
        self.data = ps.create_data_handling(
            self.pore.shape, periodicity=(has_periodic_sides, has_periodic_sides, False)
        )

        model_settings = {
            "stencil": STENCIL,
            "method": Method.TRT,
            "relaxation_rates": [1 / tau, 1 / (0.5 + MAGIC_PARAMETER / (tau - 0.5))],
            "equilibrium_order": 1,
            "force": (0, 0, self.force),
            "force_model": ForceModel.SIMPLE,
            "streaming_pattern": pattern,
        }
        self.kernels = self._compile_kernels(model_settings, thread_count)

        method = create_lb_collision_rule(lbm_config=LBMConfig(**model_settings)).method
        self._initialise_at_rest(method.weights)
        self.boundary_handling = LatticeBoltzmannBoundaryHandling(
            method,
            self.data,
            "f",
            streaming_pattern=pattern,
            openmp=thread_count,
            default_dtype="float32",
        )
        self._mark_boundaries(has_periodic_sides)
        self.periodicity_handling = LBMPeriodicityHandling(
            STENCIL, self.data, "f", streaming_pattern=pattern
        )

    def step(self):
        """Run one time step."""
        self.periodicity_handling(self.timestep)
        self.boundary_handling(self.timestep)
        self.timestep = self.timestep.next()
        self.data.run_kernel(self.kernels[self.timestep])
        if self.timestep == Timestep.BOTH:
            self.data.swap("f", "next")

    def compute_k_voxel2(self):
        """Return the superficial velocity, which is k because the force equals the viscosity."""
        momentum = sum(
            direction[2] * np.sum(populations, where=self.pore, dtype=np.float64)
            for direction, populations in self._iterate_populations()
            if direction[2]
        )
        return float(momentum - self.force / 2 * np.count_nonzero(self.pore)) / self.pore.size

    def _allocate_field(self, name):
        field = self.data.add_array(
            name, values_per_cell=19, dtype=np.float32, layout="fzyx", alignment=64
        )
        self.data.fill(name, 0, ghost_layers=True)
        return field

    def _compile_kernels(self, model_settings, thread_count):
        """Allocate the populations, and return a kernel for each time step of the pattern."""
        has_second_field = not is_inplace(self.pattern)
        optimisation = LBMOptimisation(
            symbolic_field=self._allocate_field("f"),
            symbolic_temporary_field=self._allocate_field("next") if has_second_field else None,
            cse_global=True,
        )

        config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, default_dtype="float32")
        config.cpu.openmp.enable = True
        config.cpu.openmp.num_threads = thread_count
        config.cpu.vectorize.enable = True
        config.cpu.vectorize.assume_inner_stride_one = True
        config.cpu.vectorize.assume_aligned = has_second_field
        config.cpu.vectorize.use_nontemporal_stores = has_second_field

        return {
            timestep: create_lb_function(
                lbm_config=LBMConfig(**model_settings, timestep=timestep),
                lbm_optimisation=optimisation,
                config=config,
            )
            for timestep in get_timesteps(self.pattern)
        }

    def _initialise_at_rest(self, weights):
        for weight, (direction, populations) in zip(
            weights, self._iterate_populations(), strict=True
        ):
            populations[...] = 1.5 * self.force * float(weight) * direction[2]

    def _iterate_populations(self):
        """Yield each direction, with a view of its populations after the last collision."""
        accesses = get_accessor(self.pattern, self.timestep).write(self.data.fields["f"], STENCIL)
        for direction, access in zip(STENCIL, accesses, strict=True):
            window = (
                slice(1 + int(offset), 1 + int(offset) + size)
                for offset, size in zip(access.offsets, self.pore.shape, strict=True)
            )
            yield direction, self.data.cpu_arrays["f"][*window, access.index[0]]

    def _mark_boundaries(self, has_periodic_sides):
        side_mode = "wrap" if has_periodic_sides else "constant"
        is_fluid = np.pad(self.pore, [(1, 1), (1, 1), (0, 0)], side_mode)
        is_fluid = np.pad(is_fluid, [(0, 0), (0, 0), (1, 1)], "edge")
        layers = np.arange(is_fluid.shape[2])

        for boundary, mask in [
            (NoSlip(), ~is_fluid),
            (OpenEnd(STENCIL, (0, 0, 1)), is_fluid & (layers == 0)),
            (OpenEnd(STENCIL, (0, 0, -1)), is_fluid & (layers == layers[-1])),
        ]:
            self.boundary_handling.set_boundary(boundary, mask_callback=lambda *_, mask=mask: mask)
        self.boundary_handling.prepare()
