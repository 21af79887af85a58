"""MLflow's web interface, served on lithoflow's tracking store."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from lithoflow.errors import InputError, LithoflowError
from lithoflow.runtime.ports import LOOPBACK, check_port_available
from lithoflow.runtime.storage.path import get_home_directory
from lithoflow.runtime.tracking.client import create_client, is_server_uri, tracking_uri

_POLL_INTERVAL_S = 0.2


@contextmanager
def serve_mlflow_ui(port: int) -> Iterator[str]:
    """Serve the interface on loopback within the block, and yield its URL once it listens.

    Raises:
        InputError: If the port is unavailable, or the store is already an MLflow server.
        LithoflowError: If the server exits before it listens.
    """
    if is_server_uri(tracking_uri()):
        raise InputError(
            "MLFLOW_TRACKING_URI is an MLflow server, which already serves the web interface. Open "
            "that URL in a browser."
        )
    url = check_port_available(port)
    create_client()

    variables = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_ARTIFACTS_DESTINATION": (get_home_directory() / "artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    arguments = ["-m", "mlflow", "server", f"--host={LOOPBACK}", f"--port={port}", "--workers=1"]
    server = psutil.Popen([sys.executable, *arguments], env=os.environ | variables)
    try:
        while not _is_listening(port):
            if server.poll() is not None:
                raise LithoflowError(
                    "The MLflow server failed to start. See the log for the cause."
                )
            time.sleep(_POLL_INTERVAL_S)
        yield url
    finally:
        _terminate_process_tree(server)
        server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _terminate_process_tree(root: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
