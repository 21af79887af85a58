"""Running a typed command in this process or, given an address, as a job on a Ray cluster."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from lithoflow.errors import InputError
from lithoflow_jobs.cli.output import print_result

if TYPE_CHECKING:
    from lithoflow_jobs.commands.base import Command, CommandResult

Address = Annotated[
    str | None,
    Option(metavar="URL", help="Run on this Ray cluster, such as http://127.0.0.1:8265."),
]
ClusterAddress = Annotated[
    str,
    Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="URL of the cluster's dashboard."),
]


def run_command(command: Command, address: str | None, as_json: bool) -> None:
    """Execute a command, locally or on the cluster at ``address``, and print its result."""
    if address:
        from lithoflow_jobs.remote.client import follow_job, submit_job

        result = follow_job(address, submit_job(command, address))
    else:
        from lithoflow_jobs.remote.transfer import execute_with_local_paths

        result = execute_with_local_paths(command)
    print_command_result(result, as_json)


def print_command_result(result: CommandResult, as_json: bool) -> None:
    """Print a result, and then raise an InputError if some of the inputs failed."""
    print_result(result.values, as_json, *result.lines)
    if result.error:
        raise InputError(result.error)
