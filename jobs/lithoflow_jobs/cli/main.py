"""The ``lithoflow`` command. Each subcommand imports its heavy libraries only when it runs."""

import signal
import sys

import typer

from lithoflow.errors import InputError, LithoflowError
from lithoflow.runtime import gc_tuning  # noqa: F401
from lithoflow.runtime.error_translation import translate_infrastructure_errors
from lithoflow_jobs.cli import inference, jobs, models, servers, storage, train
from lithoflow_jobs.cli.help import RootGroup
from lithoflow_jobs.cli.output import format_error
from lithoflow_jobs.fracture import cli as fracture
from lithoflow_jobs.micrograph import cli as micrograph
from lithoflow_jobs.porous import cli as porous
from lithoflow_jobs.seismic import cli as seismic
from lithoflow_jobs.strata import cli as strata

app = typer.Typer(
    cls=RootGroup,
    help="Machine learning on rock and ground data.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
)
app.add_typer(porous.app, name="porous")
app.add_typer(micrograph.app, name="micrograph")
app.add_typer(strata.app, name="strata")
app.add_typer(seismic.app, name="seismic")
app.add_typer(fracture.app, name="fracture")
app.add_typer(models.app, name="models")
app.add_typer(jobs.app, name="jobs")
app.command("run")(train.run_recipe)
app.command("submit")(train.submit_recipe)
app.command("predict")(inference.predict_files)
app.command("evaluate")(inference.evaluate_model)
app.command("clean")(storage.clean_storage)
app.command("recipes")(train.show_recipes)
app.command("serve")(servers.serve_models)
app.command("ui")(servers.serve_mlflow)


def main() -> None:
    """Run a command. Invalid input exits with status 2, and any other failure with status 1."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        with translate_infrastructure_errors():
            app()
    except SystemExit as system_exit:
        _print_interrupt_notes(system_exit)
        raise
    except LithoflowError as error:
        print(f"Error: {format_error(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _print_interrupt_notes(system_exit: SystemExit) -> None:
    """Print how to resume after Ctrl-C, which typer converts to an exit."""
    cause = system_exit.__context__
    while cause and not isinstance(cause, KeyboardInterrupt):
        cause = cause.__context__
    if cause and format_error(cause):
        print(format_error(cause), file=sys.stderr)
