"""The HTML reports of ``lithoflow porous permeability``."""

from collections.abc import Iterator
from typing import Any

from lithoflow.array_types import Float64Array
from lithoflow.io.report import Section, render_report
from lithoflow.porous.data.units import millidarcy
from lithoflow.porous.processing.analysis import Analysis
from lithoflow.porous.reporting import plots

_COLUMN_TITLES = {
    "k_voxel2": "k (voxel²)",
    "k_md": "k (mD)",
    "connected_porosity": "Connected porosity",
    "tortuosity": "Tortuosity",
    "steps": "Steps",
}


def render_scan_report(scan_name: str, analysis: Analysis, voxel_size: str | None = None) -> str:
    """Render a self-contained HTML page with a section for each result in ``analysis``."""
    sections = [
        *_iterate_result_sections(analysis, voxel_size),
        Section("Slices", "Pores are blue.", figure=plots.plot_slices(analysis.pore)),
        *_iterate_flow_sections(analysis),
        *_iterate_geometry_sections(analysis, voxel_size),
    ]
    return render_report(f"Permeability of {scan_name}", sections)


def render_block_report(
    scan_name: str, summary: dict[str, Any], block_k_voxel2: Float64Array, voxel_size: str | None
) -> str:
    """Render a self-contained HTML page with the upscaled permeability and maps of the blocks.

    Args:
        scan_name: The name in the page title.
        summary: The JSON result of ``--blocks``.
        block_k_voxel2: Each block's permeability along each axis, with shape (*grid, 3).
        voxel_size: A length with its unit. If given, the maps are in millidarcy.
    """
    unit_factor, unit = _select_unit(voxel_size)
    text = " ".join([f"Porosity {summary['porosity']:.4f}.", *summary["notes"]])
    sections = [Section("Upscaled permeability", text, _build_axis_rows(summary))]
    for axis in summary["axes"]:
        figure = plots.plot_block_map(unit_factor * block_k_voxel2[..., int(axis)], unit)
        sections.append(
            Section(f"Blocks, for flow along axis {axis}", "Sealed blocks are grey.", figure=figure)
        )
    return render_report(f"Permeability of {scan_name}", sections)


def _iterate_result_sections(analysis: Analysis, voxel_size: str | None) -> Iterator[Section]:
    """Yield the table of results, and the tensor if there is one."""
    options = analysis.options
    features = analysis.features
    shape_text = " x ".join(map(str, analysis.pore.shape))
    voxel_text = f" of {voxel_size}" if voxel_size else ""
    description = (
        f"{shape_text} voxels{voxel_text}. Sides: {options.sides}. Ends: {options.ends}. "
        f"Porosity {features.porosity:.4f}, specific surface {features.specific_surface:.4f} of "
        f"the pore voxels, Euler number {features.euler}."
    )
    axis_rows = _build_axis_rows(analysis.summary(voxel_size))
    yield Section("Results", " ".join([description, *analysis.notes]), axis_rows)

    if analysis.tensor_voxel2 is not None:
        unit_factor, unit = _select_unit(voxel_size)
        tensor_rows = []
        for flow_axis, components in enumerate((unit_factor * analysis.tensor_voxel2).tolist()):
            columns = {f"Gradient along {axis}": k for axis, k in enumerate(components)}
            tensor_rows.append({"Flow along": f"axis {flow_axis}", **columns})
        yield Section(f"Tensor ({unit})", rows=tensor_rows)


def _iterate_flow_sections(analysis: Analysis) -> Iterator[Section]:
    """Yield the flow fields and the convergence history of the axes that are not sealed."""
    open_flows = {axis: flow for axis, flow in analysis.flows.items() if not flow.sealed}
    text = "At unit viscosity and mean pressure gradient, in voxels. Grey voxels carry no flow."
    for axis, flow in open_flows.items():
        if flow.field:
            yield Section(f"Flow along axis {axis}", text, figure=plots.plot_flow_field(flow.field))
    if open_flows:
        yield Section("Convergence", figure=plots.plot_convergence(open_flows))


def _iterate_geometry_sections(analysis: Analysis, voxel_size: str | None) -> Iterator[Section]:
    """Yield the slice sequences and, if they were computed, the pore sizes and the size study."""
    axis = analysis.options.axes[0]
    yield Section("Slice sequences", figure=plots.plot_sequences(analysis.features.sequences, axis))

    if analysis.pore_sizes:
        text = "A voxel's diameter is that of the largest inscribed sphere that contains it."
        yield Section("Pore sizes", text, figure=plots.plot_pore_sizes(analysis.pore_sizes))

    if analysis.size_study:
        text = (
            f"Flow along axis {axis}. The sample is representative if the scatter decreases and "
            "the mean reaches a plateau before the full length."
        )
        figure = plots.plot_size_study(analysis.size_study, *_select_unit(voxel_size))
        yield Section("Permeability against size", text, figure=figure)


def _build_axis_rows(summary: dict[str, Any]) -> list[dict[str, object]]:
    """Build one table row for each solved axis."""
    rows = []
    for axis, result in summary["axes"].items():
        columns = {title: result[key] for key, title in _COLUMN_TITLES.items() if key in result}
        rows.append({"Axis": axis, **columns})
    return rows


def _select_unit(voxel_size: str | None) -> tuple[float, str]:
    """Return the factor from voxel^2 to the displayed unit, and that unit's symbol."""
    if voxel_size:
        return millidarcy(1, voxel_size), "mD"
    return 1, "voxel²"
