"""The command ``lithoflow evaluate``."""

from collections.abc import Sequence

from lithoflow.fields import FIELD_NAMES
from lithoflow.settings import Settings
from lithoflow_jobs.cli.output import format_table, open_logged_progress
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult
from lithoflow_jobs.fields import get_field_jobs


class EvaluateCommand(Command):
    """Scores a registered model on labelled data."""

    name = "evaluate"

    model: str

    def execute(self, context: CommandContext) -> CommandResult:
        from lithoflow_jobs.workflow import run_evaluation

        with open_logged_progress(self.name) as progress:
            values = run_evaluation(self.model, self.settings, progress, context.staging)
        scores = format_table(values["scores"])
        return CommandResult(
            values, [scores, "", *values["notes"], "", f"Report: {values['report']}"]
        )

    def list_settings_schemas(self) -> Sequence[type[Settings]]:
        """Return every field's schema: only the cluster may be able to look up the model."""
        return [get_field_jobs(name).data_class for name in FIELD_NAMES]

    def get_job_title(self) -> str:
        return f"{self.name} {self.model}"
