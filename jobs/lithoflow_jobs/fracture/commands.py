"""The work of the ``lithoflow fracture`` commands. Each imports only the libraries it needs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import (
    WRITABLE_TABLE_SUFFIXES,
    check_output_file,
    check_output_unused,
    write_atomically,
)
from lithoflow.settings import InputPaths, OutputPath, Settings
from lithoflow_jobs.cli.output import format_key_values, format_table, open_progress_display
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult

if TYPE_CHECKING:
    from lithoflow.fracture.data.video_options import VideoOptions
    from lithoflow.fracture.processing.areas import Areas

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


class AreasCommand(Command):
    """``lithoflow fracture areas``. Its ``settings`` are the keys of ``VideoOptions``."""

    name: ClassVar[str] = "areas"

    inputs: InputPaths
    """The video files or directories of frames."""

    output: OutputPath
    """The table of areas."""

    every_s: float = 1
    """The sampling interval in seconds."""

    plot: OutputPath | None = None
    """A figure of the areas of a single video."""

    overlay: OutputPath | None = None
    """An overlay video of a single video."""

    def list_settings_schemas(self) -> Sequence[type[Settings]]:
        from lithoflow.fracture.data.video_options import VideoOptions

        return [VideoOptions]

    def execute(self, context: CommandContext) -> CommandResult:
        from lithoflow.fracture.data.video_options import VideoOptions
        from lithoflow.fracture.processing.areas_batch import measure_videos
        from lithoflow_jobs.commands.batch import open_batch_executor

        options = VideoOptions.parse(self.settings)
        video_paths = [Path(video) for video in self.inputs]
        if not video_paths or not options.size:
            raise InputError(
                "Expected a video, and the size of the specimen's face, such as --size 50x100mm."
            )
        self._check_outputs([*video_paths, *options.list_input_paths()])

        with open_batch_executor(self.name, context.staging) as map_batches:
            results = measure_videos(
                video_paths, options, self.every_s, causal=False, map_batches=map_batches
            )
            areas_by_path = dict(zip(video_paths, results, strict=True))

        self._write_outputs(areas_by_path, options, options.size)
        return self._build_result(areas_by_path, options)

    def _check_outputs(self, input_paths: Sequence[Path]) -> None:
        if len(self.inputs) > 1 and (self.plot or self.overlay):
            raise InputError(
                f"--plot and --overlay apply to one video, but {len(self.inputs)} were given. "
                "Process them one at a time."
            )

        check_output_file(Path(self.output), WRITABLE_TABLE_SUFFIXES, input_paths)
        if self.plot is not None:
            check_output_file(Path(self.plot), _FIGURE_SUFFIXES, input_paths)
        if self.overlay is not None:
            check_output_file(Path(self.overlay), [".mp4"], input_paths)

    def _write_outputs(
        self, areas_by_path: Mapping[Path, Areas], options: VideoOptions, size: str
    ) -> None:
        """Write the table, plot and overlay. If one of them fails, none is written."""
        import pandas as pd

        from lithoflow.io.tables.writer import write_table

        tables = {path.name: areas.table(size) for path, areas in areas_by_path.items()}
        table = pd.concat(tables, names=["video"]).reset_index("video", drop=len(tables) == 1)
        video_path, areas = next(iter(areas_by_path.items()))

        with ExitStack() as stack:
            if self.overlay:
                from lithoflow.fracture.reporting.overlay import write_overlay

                temporary_path = stack.enter_context(write_atomically(Path(self.overlay)))
                write_overlay(temporary_path, video_path, areas, options)
            if self.plot:
                from lithoflow.fracture.reporting.plots import plot_areas

                temporary_path = stack.enter_context(write_atomically(Path(self.plot)))
                plot_areas(areas, size).savefig(temporary_path)
            write_table(Path(self.output), table)

    def _build_result(
        self, areas_by_path: Mapping[Path, Areas], options: VideoOptions
    ) -> CommandResult:
        rows = []
        notes = []
        for path, areas in areas_by_path.items():
            rows.append({"video": path.name, **areas.summarise()})
            notes += [f"{path.name}: {note}" for note in areas.list_notes()]
        if not options.picks:
            notes.append(
                f"Without picks, the minerals were named {', '.join(options.minerals)} from dark "
                "to light."
            )

        table_path = str(Path(self.output).resolve())
        values = {"table_path": table_path, "videos": rows, "notes": notes}
        return CommandResult(values, [format_table(rows), "", *notes, f"Table: {table_path}"])


def analyse_curve(
    path: Path, settings: Mapping[str, Any], table_path: Path | None, plot_path: Path | None
) -> CommandResult:
    """Run ``lithoflow fracture curve``.

    Args:
        path: The testing machine's log.
        settings: The keys of ``LoadCurveOptions`` and ``BoundaryOptions``.
        table_path: Where to write the stages, if anywhere.
        plot_path: Where to write the figure, if anywhere.
    """
    from lithoflow.fracture.data.load_curve import read_curve
    from lithoflow.fracture.processing.curve_stages import BoundaryOptions, divide

    check_output_file(table_path, WRITABLE_TABLE_SUFFIXES, [path])
    check_output_file(plot_path, _FIGURE_SUFFIXES, [path])

    boundary_keys = BoundaryOptions.model_fields
    curve_settings = {key: value for key, value in settings.items() if key not in boundary_keys}
    boundary_settings = {key: value for key, value in settings.items() if key in boundary_keys}
    curve = read_curve(path, **curve_settings)
    with prefix_errors(path):
        division = divide(curve, **boundary_settings)
    summary = division.summary()

    if table_path:
        import pandas as pd

        from lithoflow.io.tables.writer import write_table

        write_table(table_path, pd.DataFrame(summary["stages"]))
    if plot_path:
        from lithoflow.fracture.reporting.plots import plot_load_curve

        with write_atomically(plot_path) as temporary_path:
            plot_load_curve(division).savefig(temporary_path)

    scalars = {key: value for key, value in summary.items() if key not in ("stages", "notes")}
    lines = [format_key_values(scalars), "", format_table(summary["stages"]), *summary["notes"]]
    return CommandResult(summary, lines)


def write_synthetic_videos(output_directory: Path, settings: Mapping[str, Any]) -> CommandResult:
    """Run ``lithoflow fracture generate``, with the keys of ``SyntheticVideoConfig``."""
    from lithoflow.fracture.synthetic.experiment import (
        FACE_SIZE,
        SyntheticExperiment,
        SyntheticVideoConfig,
    )

    config = SyntheticVideoConfig.parse(settings)
    output_directory = output_directory.resolve()
    check_output_unused(output_directory)

    with write_atomically(output_directory) as temporary_path, open_progress_display() as progress:
        temporary_path.mkdir()
        report_progress = progress("Rendering videos", config.videos)
        for index in range(config.videos):
            SyntheticExperiment(config, index).write(temporary_path)
            report_progress(index + 1, "")

    values = {"data": str(output_directory), "videos": config.videos, "size": FACE_SIZE}
    return CommandResult(values, [format_key_values(values)])
