"""The command ``lithoflow predict``."""

import json
from collections.abc import Sequence
from pathlib import Path

from lithoflow.fields import get_field_spec, list_field_specs
from lithoflow.io.atomic import check_output_file, write_text
from lithoflow.runtime.tracking.model_cache import load_cached_model
from lithoflow.settings import InputPaths, OutputPath, Settings
from lithoflow_jobs.cli.output import format_key_values, format_prediction_tables, format_table
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult
from lithoflow_jobs.commands.batch import open_batch_executor


class PredictCommand(Command):
    """Applies a registered model to files."""

    name = "predict"

    model: str
    inputs: InputPaths
    output: OutputPath | None = None
    verify: bool = False

    def execute(self, context: CommandContext) -> CommandResult:
        model_uri, predictor = load_cached_model(self.model)
        paths = [Path(path) for path in self.inputs]
        output = Path(self.output) if self.output else None
        json_path = None if predictor.supports_export else output
        check_output_file(json_path, [".json"], paths)

        with open_batch_executor(self.name, context.staging) as map_batches:
            if self.verify:
                prediction = predictor.verify(paths, self.settings, map_batches)
            else:
                prediction = predictor.predict_files(paths, self.settings, output, map_batches)

        # The user's paths are restored before the columns are aligned and the file is written.
        values = context.staging.to_user_paths({"model": model_uri, **prediction})
        if json_path:
            write_text(json_path, json.dumps(values, indent=2))
        printed_tables = get_field_spec(predictor.field_name).printed_tables
        if printed_tables:
            return CommandResult(values, format_prediction_tables(values, printed_tables))
        rows = values["predictions"]
        text = format_key_values(rows[0]) if len(rows) == 1 else format_table(rows)
        return CommandResult(values, [text])

    def list_settings_schemas(self) -> Sequence[type[Settings]]:
        """Return every field's schema: only the cluster may be able to look up the model."""
        return [spec.load_request_schema() for spec in list_field_specs()]

    def get_job_title(self) -> str:
        return f"{self.name} {self.model}"

    def writes_to_working_directory(self) -> bool:
        return self.output is None
