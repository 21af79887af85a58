"""The commands of ``lithoflow porous``. A local command on one image does not start Ray."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import (
    WRITABLE_TABLE_SUFFIXES,
    check_output_file,
    write_atomically,
    write_text,
)
from lithoflow.io.volumes import WRITABLE_VOLUME_SUFFIXES, parse_shape, read_volume, write_volume
from lithoflow.porous.data.scans import ImageSettings
from lithoflow.porous.processing.analysis import Analysis, Options, analyse
from lithoflow.porous.processing.lbm.connectivity import Ends, Sides
from lithoflow.porous.processing.lbm.devices import Device
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory
from lithoflow.porous.processing.morphology import features
from lithoflow.porous.processing.plug import resolve_plug
from lithoflow.porous.processing.upscaling import BLOCK_SIDES
from lithoflow.porous.reporting import result_files
from lithoflow.runtime.code_version import is_ray_job
from lithoflow.settings import InputPaths, OutputPath
from lithoflow_jobs.cli.output import format_table, open_progress_display
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult

_PRINTED_SCAN_COLUMNS = ("file", "axis", "porosity", "k_voxel2", "k_md", "tortuosity")
_SEGMENTATION_FIGURE_DPI = 130


class PermeabilityCommand(Command):
    """``lithoflow porous permeability``. The fields are its options."""

    name = "permeability"

    images: InputPaths
    image_settings: ImageSettings
    axis: Literal["0", "1", "2", "all"]
    sides: Sides | None
    ends: Ends
    blocks: int | None
    device: Device
    tolerance: float
    max_steps: int
    plug: str | None
    output: OutputPath | None
    report: OutputPath | None
    vtk: OutputPath | None
    pore_sizes: bool
    size_study: bool

    def execute(self, context: CommandContext) -> CommandResult:
        """Solve one scan, the blocks of one scan, or many scans."""
        options = self._build_options()
        paths = [Path(image) for image in self.images]
        for output, suffixes in [
            (self.output, WRITABLE_TABLE_SUFFIXES),
            (self.report, [".html"]),
            (self.vtk, [".vti"]),
        ]:
            if output is not None:
                check_output_file(Path(output), suffixes, paths)

        if len(paths) > 1:
            return self._solve_many_scans(paths, options, context)
        if self.blocks is not None:
            return self._solve_blocks(paths[0], self.blocks, options, context)
        return self._solve_scan(paths[0], options, context)

    def _build_options(self) -> Options:
        default_sides = "wall" if self.blocks is None else BLOCK_SIDES
        has_report = bool(self.report)
        return Options(
            axes=(0, 1, 2) if self.axis == "all" else (int(self.axis),),
            sides=self.sides or default_sides,
            ends=self.ends,
            plug=self.plug,
            tolerance=self.tolerance,
            max_steps=self.max_steps,
            device=self.device,
            fields=has_report or bool(self.vtk),
            pore_sizes=has_report or self.pore_sizes,
            size_study=has_report or self.size_study,
        )

    def _solve_scan(self, path: Path, options: Options, context: CommandContext) -> CommandResult:
        voxel_size = self.image_settings.voxel_size
        pore = self.image_settings.read_pore_space(path)
        with prefix_errors(path):
            if is_ray_job():
                analysis = _analyse_on_worker(pore, options, context)
            else:
                with open_progress_display() as progress:
                    analysis = analyse(pore, options, progress=progress)
        summary = analysis.summary(voxel_size)

        def write_files() -> None:
            if self.output:
                rows = result_files.build_scan_rows({"file": str(path), **summary})
                result_files.write_rows(Path(self.output), rows)
            if self.vtk:
                result_files.write_flow_fields(Path(self.vtk), analysis, voxel_size)
            if self.report:
                from lithoflow.porous.reporting.scan_report import render_scan_report

                write_text(Path(self.report), render_scan_report(path.name, analysis, voxel_size))

        return _write_outputs(CommandResult(summary, [_format_summary(summary)]), write_files)

    def _solve_blocks(
        self, path: Path, block_size: int, options: Options, context: CommandContext
    ) -> CommandResult:
        from lithoflow.porous.inference.solver_batch import solve_blocks
        from lithoflow.porous.reporting.scan_report import render_block_report
        from lithoflow_jobs.commands.batch import open_ray_executor

        if self.pore_sizes or self.size_study:
            raise InputError(
                "--pore-sizes and --size-study take a scan or a --region, not --blocks."
            )
        if options.plug or "periodic" in (options.sides, options.ends):
            raise InputError(
                "--blocks supports neither --plug nor periodic --sides or --ends. Select a box "
                "with --region."
            )
        voxel_size = self.image_settings.voxel_size
        with open_ray_executor("blocks", context.staging) as executor:
            summary, k_voxel2 = solve_blocks(
                path, block_size, self.image_settings, options, executor
            )

        def write_files() -> None:
            if self.output:
                rows = result_files.build_block_rows(summary, voxel_size)
                result_files.write_rows(Path(self.output), rows)
            if self.vtk:
                result_files.write_block_map(Path(self.vtk), summary, k_voxel2, voxel_size)
            if self.report:
                page = render_block_report(path.name, summary, k_voxel2, voxel_size)
                write_text(Path(self.report), page)

        return _write_outputs(CommandResult(summary, [_format_summary(summary)]), write_files)

    def _solve_many_scans(
        self, paths: list[Path], options: Options, context: CommandContext
    ) -> CommandResult:
        from lithoflow.porous.inference.solver_batch import solve_scans
        from lithoflow_jobs.commands.batch import open_ray_executor

        if self.blocks is not None or self.report or self.vtk:
            raise InputError(
                f"--blocks, --report and --vtk take one scan, not {len(paths)}. Run the command "
                "once for each scan."
            )
        with open_ray_executor("scans", context.staging) as executor:
            scans = solve_scans(paths, self.image_settings, options, executor)

        rows = [row for scan in scans for row in result_files.build_scan_rows(scan)]
        printed_rows = [{key: row.get(key) for key in _PRINTED_SCAN_COLUMNS} for row in rows]
        notes = [f"{scan['file']}: {note}" for scan in scans for note in scan.get("notes", [])]
        failures = [f"{scan['file']}: {scan['error']}" for scan in scans if "error" in scan]
        error = None
        if failures:
            error = "\n".join([f"{len(failures)} of {len(scans)} scans have no result.", *failures])

        def write_files() -> None:
            if self.output:
                result_files.write_rows(Path(self.output), rows)

        result = CommandResult({"scans": scans}, [format_table(printed_rows), *notes], error)
        return _write_outputs(result, write_files)


def compute_scan_features(
    path: Path, image_settings: ImageSettings, axis: int, plug_location: str | None
) -> CommandResult:
    """Run ``lithoflow porous features``."""
    pore = image_settings.read_pore_space(path)
    with prefix_errors(path):
        plug = resolve_plug(pore, axis, plug_location)
    section_mask = plug.compute_section_mask(pore.shape) if plug else None
    scan_features = features(pore, axis, within=section_mask)

    volume_values = {
        "porosity": scan_features.porosity,
        "specific_surface": scan_features.specific_surface,
        "euler": scan_features.euler,
    }
    sequences = {name: values.tolist() for name, values in scan_features.sequences.items()}
    rows: list[dict[str, Any]] = [
        {"slice": index} | {name: values[index] for name, values in sequences.items()}
        for index in range(pore.shape[axis])
    ]
    rows.append({"slice": "volume", **volume_values})
    return CommandResult({**volume_values, "sequences": sequences}, [format_table(rows)])


def segment_scan(
    path: Path,
    image_settings: ImageSettings,
    output_path: Path,
    figure_path: Path | None,
    axis: int,
    **segment_options: Any,
) -> CommandResult:
    """Run ``lithoflow porous segment``. ``segment_options`` are passed to ``porous.segment``."""
    from lithoflow.porous.processing.segmentation import segment
    from lithoflow.porous.reporting.plots import plot_segmentation

    check_output_file(output_path, WRITABLE_VOLUME_SUFFIXES, [path])
    figure_path = figure_path or output_path.with_name(f"{output_path.name}.png")
    check_output_file(figure_path, [".png"], [path])

    grey = read_volume(path, image_settings.layout, image_settings.region)
    with open_progress_display() as progress, prefix_errors(path):
        progress("Segmenting", None)
        segmentation = segment(grey, axis=axis, **segment_options)
    with write_atomically(figure_path) as temporary_path:
        figure = plot_segmentation(grey, segmentation, axis)
        figure.savefig(temporary_path, dpi=_SEGMENTATION_FIGURE_DPI)
        write_volume(output_path, segmentation.pore)

    values: dict[str, Any] = {
        "porosity": segmentation.porosity,
        "threshold": segmentation.threshold,
        "file": str(output_path),
        "figure": str(figure_path),
    }
    table = format_table([values])
    if segmentation.plug:
        values["plug"] = asdict(segmentation.plug)
    return CommandResult(values, [table])


def generate_pack(
    output_path: Path,
    shape: str,
    seed: int,
    diameter_voxels: float | None,
    enlarged_fraction: float,
) -> CommandResult:
    """Run ``lithoflow porous pack``."""
    from lithoflow.porous.synthetic import sphere_pack

    pore = sphere_pack(
        parse_shape(shape), seed, diameter_voxels=diameter_voxels, enlarged_share=enlarged_fraction
    )
    write_volume(output_path, pore)
    porosity = float(pore.mean())
    values = {"porosity": porosity, "file": str(output_path)}
    return CommandResult(values, [f"{output_path}: porosity {porosity:.4f}"])


def _analyse_on_worker(pore: BoolArray, options: Options, context: CommandContext) -> Analysis:
    """Solve in a Ray task, because a job's driver reserves neither memory nor a GPU."""
    from lithoflow.porous.inference.solver_resources import select_solver_resources
    from lithoflow_jobs.commands.batch import open_ray_executor

    memory_bytes = estimate_solver_memory(int(pore.sum()), pore.size)
    with open_ray_executor("scan", context.staging) as executor:
        device, resources = select_solver_resources(executor, options.device, memory_bytes)
        worker_options = replace(options, device=device)

        def analyse_image(image: BoolArray, thread_count: int) -> Analysis:
            return analyse(image, worker_options, threads=thread_count)

        return executor.run_on_worker(analyse_image, pore, resources)


def _write_outputs(result: CommandResult, write_files: Callable[[], None]) -> CommandResult:
    """Call ``write_files``. If it fails, the result of the simulation is still printed."""
    try:
        write_files()
    except InputError as error:
        return result._replace(error=str(error))
    return result


def _format_summary(summary: Mapping[str, Any]) -> str:
    """Format the JSON output for one scan as tables and notes."""
    feature_keys = [key for key in ("porosity", "specific_surface", "euler") if key in summary]
    feature_rows = [{key: summary[key] for key in feature_keys}]

    axis_rows = []
    for axis, values in summary["axes"].items():
        printed_values = {key: value for key, value in values.items() if key != "converged"}
        axis_rows.append({"axis": axis, **printed_values})

    tensor_key = "tensor_md" if "tensor_md" in summary else "tensor_voxel2"
    tensor_rows = []
    for flow_axis, components in enumerate(summary.get(tensor_key, [])):
        columns = {f"gradient along {axis}": k for axis, k in enumerate(components)}
        tensor_rows.append({tensor_key: f"flow along {flow_axis}", **columns})

    tables = [
        feature_rows,
        axis_rows,
        tensor_rows,
        summary.get("pore_sizes"),
        summary.get("size_study"),
    ]
    return "\n\n".join([*(format_table(rows) for rows in tables if rows), *summary["notes"]])
