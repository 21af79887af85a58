"""The tables and VTK files of ``lithoflow porous permeability``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.io.vtk import write_vti
from lithoflow.memory import require_memory
from lithoflow.porous.data.units import describe_permeability
from lithoflow.porous.processing.analysis import Analysis
from lithoflow.units import parse_length_um

# Three velocity components and the pressure in float32, and the pore mask.
_FIELD_BYTES_PER_VOXEL = 17


def build_scan_rows(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Build a row for each axis of a scan's summary, or a single row if it has an ``error``."""
    if "error" in summary:
        return [dict(summary)]
    scan_values = {key: summary[key] for key in ("file", "porosity", "specific_surface", "euler")}
    notes = " ".join(summary["notes"])
    return [
        {**scan_values, "axis": axis, **axis_values, "notes": notes}
        for axis, axis_values in summary["axes"].items()
    ]


def build_block_rows(summary: Mapping[str, Any], voxel_size: str | None) -> list[dict[str, Any]]:
    """Build a row for each block and axis."""
    rows = []
    for block in summary["blocks"]:
        for axis, k_voxel2 in enumerate(block["k_voxel2"]):
            row = {"region": block["region"], "porosity": block["porosity"], "axis": axis}
            rows.append(row | describe_permeability(k_voxel2, voxel_size))
    return rows


def write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write a table. An integer column remains integer if it has missing values."""
    import pandas as pd

    from lithoflow.io.tables.writer import write_table

    write_table(path, pd.DataFrame(rows).convert_dtypes(convert_floating=False))


def write_flow_fields(path: Path, analysis: Analysis, voxel_size: str | None) -> None:
    """Write velocity and pressure as VTK, with lengths in micrometres if ``voxel_size`` is set."""
    memory_bytes = _FIELD_BYTES_PER_VOXEL * analysis.pore.size * len(analysis.flows)
    require_memory(memory_bytes, f"Writing {path}", "Solve one --axis, or a --region.")

    spacing = _get_voxel_spacing(voxel_size)
    arrays: dict[str, Any] = {"pore": analysis.pore}
    for axis, flow in analysis.flows.items():
        if flow.field:
            velocity = flow.field.velocity()
            velocity *= spacing**2
            pressure = flow.field.pressure()
            pressure *= spacing
            arrays[f"velocity_axis{axis}"] = velocity
            arrays[f"pressure_axis{axis}"] = pressure
    write_vti(path, arrays, [spacing] * 3)


def write_block_map(
    path: Path, summary: Mapping[str, Any], block_k_voxel2: Float64Array, voxel_size: str | None
) -> None:
    """Write the blocks' permeabilities, of shape (*grid, 3), as VTK with one cell for each."""
    arrays = {f"k_voxel2_axis{axis}": block_k_voxel2[..., axis] for axis in range(3)}
    spacing = np.divide(summary["shape"], summary["grid"]) * _get_voxel_spacing(voxel_size)
    write_vti(path, arrays, spacing.tolist())


def _get_voxel_spacing(voxel_size: str | None) -> float:
    return parse_length_um(voxel_size) if voxel_size else 1.0
