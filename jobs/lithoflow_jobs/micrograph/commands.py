"""The micrograph commands that can run as a Ray job."""

from pathlib import Path
from typing import ClassVar

from pydantic import ConfigDict, Field

from lithoflow.settings import InputPath, OutputPath
from lithoflow_jobs.cli.output import format_key_values, format_table
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult
from lithoflow_jobs.commands.batch import open_batch_executor


class SimulateCommand(Command):
    """``lithoflow micrograph simulate``. Its fields are the arguments of that command."""

    name: ClassVar[str] = "simulate"
    model_config = ConfigDict(ser_json_inf_nan="strings")  # for the value of --unknown

    image: InputPath
    output: OutputPath
    seed: int = 0
    shape: str | None = None
    count: int | None = None
    known: InputPath | None = None
    unknown: float | None = Field(None, allow_inf_nan=True)
    block: int | None = None
    overlap: int | None = None
    candidates: int = 8
    categorical: bool | None = None
    figure: OutputPath | None = None
    bar: str = "auto"
    dataset: str | None = None

    def execute(self, context: CommandContext) -> CommandResult:
        """Write the realisations, and return their metrics."""
        # Deferred, so that submitting the command as a job imports no numerical library.
        from lithoflow.micrograph.inference.simulation_export import RealisationWriter

        writer = RealisationWriter.from_files(
            source_path=Path(self.image),
            read_options={"bar": self.bar, "dataset": self.dataset},
            shape_text=self.shape,
            known_path=Path(self.known) if self.known else None,
            unknown_value=self.unknown,
            simulation_options=self.model_dump(
                include={"block", "overlap", "candidates", "categorical"}
            ),
        )
        figure_path = Path(self.figure) if self.figure else None
        with open_batch_executor(self.name, context.staging) as map_batches:
            rows = writer.write_realisations(
                Path(self.output), self.seed, self.count, figure_path, map_batches
            )

        if self.count is None:
            return CommandResult({**rows[0], "realisations": rows}, [format_key_values(rows[0])])
        return CommandResult({"realisations": rows}, [format_table(rows)])
