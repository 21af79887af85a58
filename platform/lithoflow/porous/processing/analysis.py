"""The complete analysis of one scan: flow, morphology, pore sizes and size dependence."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import InputError
from lithoflow.porous.data.sampling import MIN_CUBE_SIZE
from lithoflow.porous.data.units import describe_permeability, millidarcy
from lithoflow.porous.processing.compilation import release_compiler_frames
from lithoflow.porous.processing.lbm.connectivity import Ends, Sides
from lithoflow.porous.processing.lbm.devices import Device
from lithoflow.porous.processing.lbm.solver import ConvergenceRecord, Permeability, permeability
from lithoflow.porous.processing.morphology import Features, features
from lithoflow.porous.processing.plug import Plug, resolve_plug
from lithoflow.porous.processing.pore_sizes import has_only_narrow_paths, pore_sizes
from lithoflow.progress import ProgressCallback, ProgressFactory, ignore_progress

FIELD_TOLERANCE = 1e-4
"""The error of the permeability is the square of that of the velocities, which is then about 1%."""

SEALED_NOTE = "No path through the pores crosses the sample along axis {axis}, so k is 0."

# An end slice is reported as empty if it is almost all pore, unlike the middle slice.
_MIN_EMPTY_SLICE_POROSITY = 0.95
_MAX_ROCK_POROSITY = 0.6

# The edge lengths of the sub-volumes of the size study, relative to the scan.
_SIZE_STUDY_FRACTIONS = (1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4)


@dataclass(frozen=True)
class Options:
    """The settings of ``analyse``.

    Attributes:
        axes: The flow axes to solve. Slices, the plug and the size study use the first.
        sides: The lateral boundary condition: ``wall``, ``mirror`` or ``periodic``.
        ends: ``open`` fixes the pressure on each end face; ``periodic`` connects the two faces.
        plug: ``auto``, ``DIAMETER`` or ``DIAMETER,ROW,COLUMN`` restricts the analysis to a
            cylinder, and ``none`` uses the whole image. By default, an image that shows a plug is
            an error, unless ``sides`` is ``periodic``.
        tolerance: The estimated relative error at which the solver stops.
        max_steps: The number of time steps after which the solver fails.
        device: ``cpu``, ``cuda``, or ``auto``, which uses an available GPU for a large sample.
        fields: Keep the velocity and pressure of each axis.
        pore_sizes: Compute the pore-size distribution.
        size_study: Also solve sub-volumes of several sizes.
    """

    axes: Sequence[int] = (0,)
    sides: Sides = "wall"
    ends: Ends = "open"
    plug: str | None = None
    tolerance: float = 0.005
    max_steps: int = 50_000
    device: Device = "auto"
    fields: bool = False
    pore_sizes: bool = False
    size_study: bool = False

    @property
    def has_tensor(self) -> bool:
        """Whether the solves determine the full permeability tensor."""
        return self.sides == self.ends == "periodic" and len(self.axes) == 3

    def get_solver_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of ``permeability``."""
        return {
            "sides": self.sides,
            "ends": self.ends,
            "tolerance": self.tolerance,
            "max_steps": self.max_steps,
            "device": self.device,
        }


@dataclass(frozen=True)
class Analysis:
    """The results for one scan.

    Attributes:
        pore: The pore space that was solved. Everything outside a plug is solid.
        options: The settings.
        features: The porosity, specific surface and Euler number.
        flows: The solver's result for each axis.
        plug: The cylinder to which the analysis was restricted, if any.
        notes: Remarks and warnings for the user.
        tensor_voxel2: The permeability tensor, if ``options.has_tensor``. Row i and column j give
            the flow along axis i under a pressure gradient along axis j.
        pore_sizes: The result of ``pore_sizes``, if requested.
        size_study: The permeabilities of sub-volumes in voxel^2, keyed by their length along the
            flow, if requested.
    """

    pore: BoolArray
    options: Options
    features: Features
    flows: dict[int, Permeability]
    plug: Plug | None = None
    notes: list[str] = field(default_factory=list)
    tensor_voxel2: Float64Array | None = None
    pore_sizes: dict[int, float] | None = None
    size_study: dict[int, list[float]] | None = None

    def summary(self, voxel_size: str | None = None) -> dict[str, Any]:
        """Convert the results to JSON-compatible values.

        Args:
            voxel_size: A length with its unit, such as ``"5.345um"``. With it, permeabilities are
                also given in millidarcy.

        Returns:
            The object that ``lithoflow porous permeability --json`` prints.

        Raises:
            InputError: If ``voxel_size`` is not a length.
        """
        summary: dict[str, Any] = {
            "porosity": self.features.porosity,
            "specific_surface": self.features.specific_surface,
            "euler": self.features.euler,
            "axes": {
                str(axis): _summarise_flow(flow, voxel_size) for axis, flow in self.flows.items()
            },
            "notes": self.notes,
        }
        if self.plug:
            summary["plug"] = asdict(self.plug)
        if self.tensor_voxel2 is not None:
            summary["tensor_voxel2"] = self.tensor_voxel2.tolist()
            if voxel_size:
                summary["tensor_md"] = (self.tensor_voxel2 * millidarcy(1, voxel_size)).tolist()
        if self.pore_sizes is not None:
            summary["pore_sizes"] = [
                {"diameter_voxels": diameter, "share": fraction}
                for diameter, fraction in self.pore_sizes.items()
            ]
        if self.size_study is not None:
            summary["size_study"] = [
                {"length_voxels": length, "k_voxel2": k_values}
                for length, k_values in self.size_study.items()
            ]
        return summary


@release_compiler_frames()
def analyse(
    pore: BoolArray,
    options: Options | None = None,
    *,
    threads: int | None = None,
    progress: ProgressFactory = ignore_progress,
) -> Analysis:
    """Simulate flow through a pore image, and measure its morphology.

    >>> analyse(np.ones((6, 2, 9), dtype=bool)).notes[0][:47]
    'Every path along axis 0 passes a throat at most'

    Args:
        pore: A 3-D boolean image in which True is pore.
        options: What to compute. By default, the flow along axis 0 between walls.
        threads: The number of CPU threads. By default, one for each core.
        progress: Called at the start of each stage, to create its progress callback.

    Returns:
        The results, with lengths in voxels and permeabilities in voxel^2.

    Raises:
        InputError: If the image or an option is invalid, the image shows an unmasked plug, or the
            memory is insufficient.
        NotConvergedError: If a solve does not converge in ``options.max_steps`` steps.
    """
    options = options or Options()
    first_axis = options.axes[0]

    plug = _select_plug(pore, options)
    section_mask = None
    if plug:
        section_mask = plug.compute_section_mask(pore.shape)
        pore = pore & np.expand_dims(section_mask, first_axis)

    flows, tensor_voxel2 = _solve_axes(pore, options, section_mask, threads, progress)
    morphology = features(pore, first_axis, within=section_mask, threads=threads)
    notes = _build_notes(pore, options, flows, plug)
    analysis = Analysis(pore, options, morphology, flows, plug, notes, tensor_voxel2)

    if options.pore_sizes:
        progress("Measuring pore sizes", None)
        analysis = replace(analysis, pore_sizes=pore_sizes(pore, threads))
    if options.size_study:
        progress("Solving sub-volumes", None)
        box = pore[plug.compute_inscribed_region()] if plug else pore
        size_study = _run_size_study(box, options, threads)
        size_study[pore.shape[first_axis]] = [flows[first_axis].k_voxel2]
        analysis = replace(analysis, size_study=size_study)
    return analysis


def _summarise_flow(flow: Permeability, voxel_size: str | None) -> dict[str, Any]:
    return {
        **describe_permeability(flow.k_voxel2, voxel_size),
        "connected_porosity": flow.connected_porosity,
        "tortuosity": flow.tortuosity,
        "steps": flow.steps,
        "converged": True,
        "estimated_error": flow.error,
    }


def _select_plug(pore: BoolArray, options: Options) -> Plug | None:
    """Return the plug to mask, or None to use the whole image."""
    has_plug = options.plug not in (None, "none")
    if has_plug and (len(options.axes) > 1 or options.sides != "wall"):
        raise InputError(
            f"plug={options.plug} requires a single flow axis and sides=wall; got axes "
            f"{list(options.axes)} and sides={options.sides}. Pass the plug's axis as --axis."
        )
    if not options.plug and options.sides == "periodic":
        return None
    return resolve_plug(pore, options.axes[0], options.plug)


def _solve_axes(
    pore: BoolArray,
    options: Options,
    section_mask: BoolArray | None,
    threads: int | None,
    progress: ProgressFactory,
) -> tuple[dict[int, Permeability], Float64Array | None]:
    """Return the solver's result for each axis, and the tensor if ``options.has_tensor``."""
    solver_arguments = options.get_solver_arguments()
    keep_field = options.fields or options.has_tensor
    if keep_field:
        solver_arguments["tolerance"] = min(options.tolerance, FIELD_TOLERANCE)

    flows = {}
    tensor_columns = []
    for axis in options.axes:
        report_progress = progress(f"Solving along axis {axis}", None)
        flow = permeability(
            pore,
            axis,
            within=section_mask,
            keep_field=keep_field,
            threads=threads,
            on_progress=partial(_report_convergence, report_progress),
            **solver_arguments,
        )
        if options.has_tensor:
            column = flow.field.compute_superficial_velocity() if flow.field else np.zeros(3)
            column[axis] = flow.k_voxel2  # more accurate than the mean of the field
            tensor_columns.append(column)
        flows[axis] = flow if options.fields else replace(flow, field=None)

    if not options.has_tensor:
        return flows, None
    return flows, np.column_stack(tensor_columns)[:, np.argsort(options.axes)]


def _report_convergence(report_progress: ProgressCallback, record: ConvergenceRecord) -> None:
    report_progress(record.steps, str(record))


def _build_notes(
    pore: BoolArray, options: Options, flows: dict[int, Permeability], plug: Plug | None
) -> list[str]:
    """Describe the plug, and warn of empty end slices, sealed axes and under-resolved throats."""
    notes = []
    if plug:
        row, column = plug.centre
        notes.append(
            f"The plug has a diameter of {plug.diameter:g} voxels, and its centre is at "
            f"({row:.1f}, {column:.1f})."
        )
    for axis, flow in flows.items():
        if _has_empty_end_slice(pore, axis):
            notes.append(
                f"The slices at one end of axis {axis} are almost all pore, and count as part of "
                "the sample. If they are air, exclude them with --region."
            )
        if flow.sealed:
            notes.append(SEALED_NOTE.format(axis=axis))
        elif has_only_narrow_paths(pore, axis, options.sides, options.ends):
            notes.append(
                f"Every path along axis {axis} passes a throat at most 2 voxels wide, so k "
                "depends on the resolution and the segmentation. Scan with a smaller voxel size."
            )
    return notes


def _has_empty_end_slice(pore: BoolArray, axis: int) -> bool:
    slices = np.moveaxis(pore, axis, 0)
    end_porosity = max(slices[0].mean(), slices[-1].mean())
    middle_porosity = slices[len(slices) // 2].mean()
    return bool(end_porosity > _MIN_EMPTY_SLICE_POROSITY and middle_porosity < _MAX_ROCK_POROSITY)


def _run_size_study(
    pore: BoolArray, options: Options, threads: int | None
) -> dict[int, list[float]]:
    """Solve sub-volumes of several sizes, and key their permeabilities by length along the flow.

    Sizes up to half the scan use eight disjoint sub-volumes, and larger ones the central one.
    """
    axis = options.axes[0]
    # A sub-volume of a periodic sample is not periodic.
    solver_arguments = options.get_solver_arguments()
    solver_arguments["ends"] = "open"
    solver_arguments["sides"] = "wall" if options.sides == "wall" else "mirror"

    k_by_length = {}
    for fraction in _SIZE_STUDY_FRACTIONS:
        shape = np.multiply(pore.shape, fraction).astype(int)
        if shape.min() < MIN_CUBE_SIZE:
            continue
        relative_centres = product((0.25, 0.75) if fraction <= 1 / 2 else (0.5,), repeat=3)

        k_values = []
        for relative_centre in relative_centres:
            corner = (np.multiply(relative_centre, pore.shape) - shape / 2).astype(int)
            subvolume = pore[*map(slice, corner, corner + shape, strict=True)]
            if not subvolume.all():
                flow = permeability(subvolume, axis, threads=threads, **solver_arguments)
                k_values.append(flow.k_voxel2)
        k_by_length[int(shape[axis])] = k_values
    return k_by_length
