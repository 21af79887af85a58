"""The command behind ``lithoflow run`` and ``lithoflow submit``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import yaml

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fields import FIELD_NAMES
from lithoflow.io.paths import compute_content_digest, is_uri
from lithoflow.runtime.storage.path import STORAGE_SCHEME
from lithoflow.settings import Settings
from lithoflow_jobs.cli.arguments import apply_overrides
from lithoflow_jobs.cli.output import format_table, open_logged_progress
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult
from lithoflow_jobs.fields import get_field_jobs
from lithoflow_jobs.recipe import Recipe
from lithoflow_jobs.recipes import parse_recipe_values, read_recipe_values, validate_recipe


class TrainCommand(Command):
    """Runs a recipe, whose values are in ``settings``.

    Attributes:
        title: The recipe, run or model that the user named.
        resume: The id of an unfinished run, whose recipe ``settings`` then only amends.
        expected_data_digest: The digest of the data set of the run that is repeated.
    """

    name = "train"

    title: str
    resume: str | None = None
    expected_data_digest: str | None = None

    @classmethod
    def from_recipe(cls, reference: str, overrides: Sequence[str]) -> Self:
        """Run a recipe file or a built-in recipe."""
        return cls(title=reference, settings=read_recipe_values(reference, overrides))

    @classmethod
    def from_unfinished_run(cls, run_id: str, overrides: Sequence[str]) -> Self:
        """Resume a run."""
        settings = apply_overrides(overrides)
        if settings.keys() - {"output"}:
            raise InputError("A resumed run keeps its settings. Only output= can be given again.")
        return cls(title=run_id, resume=run_id, settings=settings)

    @classmethod
    def from_registered_model(cls, reference: str, overrides: Sequence[str]) -> Self:
        """Repeat the run that trained a model, without its ``output``."""
        from lithoflow.runtime.tracking.lineage import load_lineage
        from lithoflow.runtime.tracking.registry import Registry

        registry = Registry()
        run = registry.get_run(registry.find_version(reference))
        lineage = load_lineage(registry.client, run.id)
        command = cls(
            title=reference,
            settings=parse_recipe_values(
                yaml.safe_dump(lineage["recipe"]), ["output=", *overrides]
            ),
            expected_data_digest=lineage["dataset"]["digest"],
        )

        # Remote inputs are verified on download, and overridden ones are meant to differ.
        inputs, _ = command.list_paths()
        overridden_inputs, _ = cls(
            title=reference, settings=apply_overrides(overrides)
        ).list_paths()
        if not overridden_inputs and not any(map(is_uri, inputs)):
            _check_sources_unchanged(lineage["sources"], reference)
        return command

    def validate_recipe(self) -> Recipe:
        """Return the recipe, or raise an InputError that names it."""
        with prefix_errors(self.title):
            return validate_recipe(self.settings)

    def resolve(self) -> Self:
        """Load the recipe of the run to resume."""
        if not self.resume:
            return self
        from lithoflow.runtime.tracking.run import load_unfinished_recipe

        settings = parse_recipe_values(load_unfinished_recipe(self.resume), []) | self.settings
        is_delivered = settings.get("output", "").startswith(f"{STORAGE_SCHEME}deliveries/")
        if is_delivered and not self.settings:
            raise InputError(
                f"The run {self.resume} sends files to your machine. Give output= again."
            )
        return self.model_copy(update={"settings": settings})

    def execute(self, context: CommandContext) -> CommandResult:
        recipe = self.validate_recipe()
        with open_logged_progress("run") as progress:
            from lithoflow.runtime.tracking.client import create_client
            from lithoflow_jobs.workflow import run_training

            values = run_training(recipe, progress, self.resume, context.staging)

        if self.expected_data_digest:
            data_digest = create_client().get_run(values["run_id"]).data.tags["data_digest"]
            if data_digest != self.expected_data_digest:
                values["notes"].append(f"Its data set differs from that of {self.title}.")
        status = "the champion" if values["aliases"] else "an earlier version stays champion"
        lines = [
            format_table(values["scores"]),
            "",
            *values["notes"],
            "",
            f"Model: {values['model']} ({status})",
            f"Report: {values['report']}",
        ]
        return CommandResult(values, lines)

    def list_settings_schemas(self) -> Sequence[type[Settings]]:
        field_name = self.settings.get("field")
        field_names = [field_name] if field_name in FIELD_NAMES else FIELD_NAMES
        return [get_field_jobs(name).recipe_class for name in field_names]

    def get_job_title(self) -> str:
        return f"{self.name} {self.title}"


def _check_sources_unchanged(sources: Sequence[dict[str, str]], reference: str) -> None:
    for source in sources:
        if "sha256" not in source:
            continue
        path = Path(source["path"])
        if not path.exists() or compute_content_digest(path) != source["sha256"]:
            raise InputError(
                f"{path}: has changed or been deleted since {reference} was trained on it. "
                "Restore it, or give data= to train on the current files."
            )
