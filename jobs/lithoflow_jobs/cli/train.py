"""``lithoflow run``, ``submit`` and ``recipes``."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lithoflow.errors import InputError
from lithoflow_jobs.cli.dispatch import Address, ClusterAddress, run_command
from lithoflow_jobs.cli.output import AsJson, format_table, print_result

if TYPE_CHECKING:
    from lithoflow_jobs.commands.train import TrainCommand

RecipeName = Annotated[
    str | None, Argument(metavar="RECIPE", help="A YAML file, or a name from `lithoflow recipes`.")
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Overrides of the recipe's keys.")
]
Resume = Annotated[str | None, Option(metavar="RUN_ID", help="Resume an unfinished run.")]
Repeat = Annotated[
    str | None, Option("--from", metavar="MODEL", help="Repeat the run that trained this version.")
]


def run_recipe(
    recipe: RecipeName = None,
    settings: Overrides = None,
    resume: Resume = None,
    repeat: Repeat = None,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Train a model from a recipe, and register it in MLflow."""
    run_command(_build_command(recipe, settings or [], resume, repeat), address, as_json)


def submit_recipe(
    address: ClusterAddress,
    recipe: RecipeName = None,
    settings: Overrides = None,
    resume: Resume = None,
    repeat: Repeat = None,
    detach: Annotated[
        bool, Option("--detach", help="Print the job's id without waiting for the job.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a recipe on a Ray cluster, with the local code and files, and stream its log."""
    from lithoflow_jobs.remote.client import submit_job

    command = _build_command(recipe, settings or [], resume, repeat)
    if not resume:
        command.validate_recipe()
    if detach:
        job_id = submit_job(command, address)
        print_result({"job_id": job_id}, as_json, f"Follow it with: lithoflow jobs follow {job_id}")
    else:
        run_command(command, address, as_json)


def show_recipes(
    name: Annotated[str | None, Argument(help="The recipe to print.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in recipes, or print one to edit."""
    from lithoflow_jobs.recipes import find_recipe_file, list_builtin_recipes

    if name:
        text = find_recipe_file(name).read_text("utf-8")
        print_result({"name": name, "yaml": text}, as_json, text.rstrip())
        return

    rows = []
    for recipe_name, path in list_builtin_recipes().items():
        first_line = path.read_text("utf-8").splitlines()[0]
        rows.append({"name": recipe_name, "purpose": first_line.lstrip("# ")})
    print_result({"recipes": rows}, as_json, format_table(rows))


def _build_command(
    recipe: str | None, overrides: list[str], resume: str | None, repeat: str | None
) -> TrainCommand:
    from lithoflow_jobs.commands.train import TrainCommand

    if recipe and "=" in recipe and (resume or repeat):  # The first override is parsed as RECIPE.
        overrides = [recipe, *overrides]
        recipe = None
    if recipe and not (resume or repeat):
        return TrainCommand.from_recipe(recipe, overrides)
    if resume and not (recipe or repeat):
        return TrainCommand.from_unfinished_run(resume, overrides)
    if repeat and not (recipe or resume):
        return TrainCommand.from_registered_model(repeat, overrides)
    raise InputError(
        "Give either a recipe, such as porous/quick, or --resume RUN_ID, or --from MODEL."
    )
