"""Solver runs on an executor's workers: many scans, or the blocks of one scan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, LithoflowError, prefix_errors
from lithoflow.io.volumes import format_region, get_region_shape
from lithoflow.memory import require_memory
from lithoflow.ml.executor import Executor
from lithoflow.porous.data.scans import ImageSettings, PackedPoreSpace, unpack_block
from lithoflow.porous.data.units import describe_permeability
from lithoflow.porous.inference.solver_resources import select_solver_resources
from lithoflow.porous.processing.analysis import SEALED_NOTE, Options, analyse
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory
from lithoflow.porous.processing.upscaling import (
    BlockGrid,
    has_crossing_path,
    solve_block,
    upscale_permeability,
)

# The porosity of loose sand. It sizes a task's memory before its scan has been read.
_ASSUMED_POROSITY = 0.4


class BlockResults(NamedTuple):
    """The result of ``solve_blocks``.

    Attributes:
        summary: The JSON output of ``--blocks``, with the upscaled permeability under ``axes``.
        k_voxel2: Each block's permeability along each axis, with shape (*grid, 3).
    """

    summary: dict[str, Any]
    k_voxel2: Float64Array


def solve_scans(
    paths: Sequence[Path], image_settings: ImageSettings, options: Options, executor: Executor
) -> list[dict[str, Any]]:
    """Return each scan's ``file``, with either its summary or its ``error``."""
    voxel_count = max(_count_voxels(path, image_settings) for path in paths)
    memory_bytes = estimate_solver_memory(int(_ASSUMED_POROSITY * voxel_count), voxel_count)
    device, resources = select_solver_resources(executor, options.device, memory_bytes)
    summaries = executor.map_items(
        "Solving scans",
        _solve_scan,
        [path.absolute() for path in paths],
        (image_settings, replace(options, device=device)),
        resources,
    )
    return [{"file": str(path), **summary} for path, summary in zip(paths, summaries, strict=True)]


def solve_blocks(
    path: Path, block_size: int, image_settings: ImageSettings, options: Options, executor: Executor
) -> BlockResults:
    """Solve blocks of at most ``block_size`` voxels along each axis, and upscale their results.

    Raises:
        InputError: If the scan cannot be read or divided, or a block does not fit in memory.
    """
    executor.progress("Reading the scan", None)
    scan, shape = image_settings.read_packed(path)
    with prefix_errors(path):
        grid = BlockGrid.from_shape(shape, block_size)
        blocks = grid.list_blocks()
        voxel_counts = [math.prod(get_region_shape(block)) for block in blocks]
        max_pore_count = max(np.count_nonzero(unpack_block(scan, block)) for block in blocks)
        memory_bytes = estimate_solver_memory(int(max_pore_count), max(voxel_counts))
        require_memory(
            memory_bytes, f"A block of {block_size} voxels", "Give --blocks a smaller size."
        )
        device, resources = select_solver_resources(executor, options.device, memory_bytes)
        solve = partial(solve_block, **replace(options, device=device).get_solver_arguments())
        rows = executor.map_items("Solving blocks", solve, blocks, scan, resources)

    k_voxel2 = np.reshape([row["k_voxel2"] for row in rows], (*grid.shape, 3))
    notes = [
        f"An estimate from {'x'.join(map(str, grid.shape))} blocks with {options.sides} sides. It "
        "converges to the whole scan's value as the block size grows; in sandstone, from below."
    ]
    axes = {}
    for axis in options.axes:
        is_sealed, note = _check_sealed(scan, shape, axis)
        if note:
            notes.append(note)
        upscaled_k_voxel2 = 0.0 if is_sealed else upscale_permeability(k_voxel2, grid, axis)
        values = describe_permeability(upscaled_k_voxel2, image_settings.voxel_size)
        axes[str(axis)] = {**values, "converged": True}

    summary = {
        "porosity": float(np.average([row["porosity"] for row in rows], weights=voxel_counts)),
        "axes": axes,
        "notes": notes,
        "shape": shape,
        "grid": grid.shape,
        "blocks": [
            {"region": format_region(block), **row} for block, row in zip(blocks, rows, strict=True)
        ],
    }
    return BlockResults(summary, k_voxel2)


def _check_sealed(
    scan: PackedPoreSpace, shape: Sequence[int], axis: int
) -> tuple[bool, str | None]:
    """Return whether the scan is known to be sealed along ``axis``, and a note for the user."""
    has_path = has_crossing_path(scan, shape, axis)
    if has_path is None:
        return False, f"The scan is too large to check that a path crosses it along axis {axis}."
    if not has_path:
        return True, SEALED_NOTE.format(axis=axis)
    return False, None


def _solve_scan(
    path: Path, shared: tuple[ImageSettings, Options], thread_count: int
) -> dict[str, Any]:
    image_settings, options = shared
    try:
        pore = image_settings.read_pore_space(path)
        return analyse(pore, options, threads=thread_count).summary(image_settings.voxel_size)
    except LithoflowError as error:
        return {"error": str(error).removeprefix(f"{path}: ")}


def _count_voxels(path: Path, image_settings: ImageSettings) -> int:
    """Return a scan's voxel count, or 0 if it is unreadable, which its task then reports."""
    try:
        return math.prod(image_settings.read_shape(path))
    except InputError:
        return 0
