"""``lithoflow serve`` and ``ui``."""

import time
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated

from typer import Option

from lithoflow_jobs.cli.output import AsJson, print_result, redirect_output_to_log

Port = Annotated[int, Option(min=1, max=65535, help="TCP port to listen on.")]


def serve_models(
    port: Port = 8000,
    host: Annotated[
        str, Option(help="Address to listen on. Any but loopback requires LITHOFLOW_TOKEN.")
    ] = "127.0.0.1",
    as_json: AsJson = False,
) -> None:
    """Serve the registered models over HTTP, with a web page, until Ctrl-C."""
    from lithoflow_serving.app import start_server

    _run_until_interrupted("serve", start_server(port, host), "The model server", as_json)


def serve_mlflow(port: Port = 5000, as_json: AsJson = False) -> None:
    """Serve MLflow's web interface for the local runs and models, until Ctrl-C."""
    from lithoflow.runtime.tracking.ui import serve_mlflow_ui

    _run_until_interrupted("ui", serve_mlflow_ui(port), "MLflow", as_json)


def _run_until_interrupted(
    log_name: str, server: AbstractContextManager[str], server_name: str, as_json: bool
) -> None:
    with redirect_output_to_log(log_name) as (stdout, _), server as url:
        with redirect_stdout(stdout):
            print_result({"url": url}, as_json, f"{server_name} is at {url}. Ctrl-C stops it.")
        while True:
            time.sleep(1)
