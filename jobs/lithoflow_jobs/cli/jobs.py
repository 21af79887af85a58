"""``lithoflow jobs``."""

from typing import Annotated, Any

import typer
from typer import Argument

from lithoflow.errors import InputError
from lithoflow_jobs.cli.dispatch import ClusterAddress, print_command_result
from lithoflow_jobs.cli.output import AsJson, format_table, print_result

app = typer.Typer(help="List, follow and stop a cluster's jobs.", invoke_without_command=True)

JobId = Annotated[str, Argument(help="A job id from `lithoflow jobs`.")]


@app.callback()
def list_by_default(
    context: typer.Context, address: ClusterAddress = "", as_json: AsJson = False
) -> None:
    if context.invoked_subcommand:  # Options before the subcommand apply to it.
        defaults: dict[str, Any] = {"as_json": as_json}
        if address:
            defaults["address"] = address
        context.default_map = {context.invoked_subcommand: defaults}
    elif address:
        list_jobs(address, as_json)
    else:
        raise InputError("Give the cluster, as --address http://127.0.0.1:8265.")


@app.command("list")
def list_jobs(address: ClusterAddress, as_json: AsJson = False) -> None:
    """List the jobs, oldest first."""
    from lithoflow.runtime.compute.job_client import JobClient

    rows = JobClient(address).list_jobs()
    print_result({"jobs": rows}, as_json, format_table(rows) or "The cluster has no jobs.")


@app.command("follow")
def stream_job(job: JobId, address: ClusterAddress, as_json: AsJson = False) -> None:
    """Stream a job's log, then print its result and download its outputs."""
    from lithoflow_jobs.remote.client import follow_job

    print_command_result(follow_job(address, job), as_json)


@app.command("stop")
def stop_job(job: JobId, address: ClusterAddress, as_json: AsJson = False) -> None:
    """Stop a job. A training run can then be resumed."""
    from lithoflow.runtime.compute.job_client import JobClient

    status = JobClient(address).stop_job(job)
    print_result({"job_id": job, "status": status}, as_json, f"The job {job} has {status.lower()}.")
