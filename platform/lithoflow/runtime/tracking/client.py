"""The address of the MLflow tracking store, and clients for it.

This module does not import MLflow until a client is created, because the import is slow.
"""

import os
import socket
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import requests
from filelock import FileLock

from lithoflow.errors import InputError
from lithoflow.runtime.storage.path import get_home_directory, redact_credentials

if TYPE_CHECKING:
    from mlflow import MlflowClient

_CONNECTION_TIMEOUT_S = 10
_DEFAULT_DATABASE_PORTS = {"postgresql": 5432, "mysql": 3306, "mssql": 1433}


def tracking_uri() -> str:
    """Return the URI of the tracking store that lithoflow uses.

    MLflow prints the URI of a server in its errors. Credentials in the URI are therefore moved to
    ``MLFLOW_TRACKING_USERNAME`` and ``MLFLOW_TRACKING_PASSWORD``.

    Returns:
        ``MLFLOW_TRACKING_URI`` if it is set, otherwise the SQLite file in ``LITHOFLOW_HOME``.

    Raises:
        InputError: If the SQLite file is used and its directory cannot be created.
    """
    uri = os.environ.get("MLFLOW_TRACKING_URI") or get_local_tracking_uri()
    if not is_server_uri(uri):
        return uri

    parts = urlsplit(uri)
    if "@" in parts.netloc:
        uri = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        os.environ.update(
            MLFLOW_TRACKING_URI=uri,
            MLFLOW_TRACKING_USERNAME=unquote(parts.username or ""),
            MLFLOW_TRACKING_PASSWORD=unquote(parts.password or ""),
        )
    return uri


def get_local_tracking_uri() -> str:
    """Return the URI of the SQLite store in the home directory."""
    return f"sqlite:///{get_home_directory() / 'mlflow.db'}"


def is_server_uri(uri: str) -> bool:
    """Return whether ``uri`` is that of a tracking server, as opposed to a database."""
    return uri.startswith(("http://", "https://"))


def lock_tracking_store() -> FileLock:
    """Return the lock that serialises the creation of tables and experiments on this machine."""
    return FileLock(get_home_directory() / "mlflow.lock")


def create_client() -> MlflowClient:
    """Connect to the tracking store, creating its tables on first use.

    Raises:
        InputError: If the store is on another host that cannot be reached.
    """
    from mlflow import MlflowClient

    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    uri = tracking_uri()
    _check_reachable(uri)
    with lock_tracking_store():
        client = MlflowClient(uri, uri)
        if not is_server_uri(uri):
            client.search_registered_models(max_results=1)  # creates the registry's tables
    return client


def probe_tracking_store(uri: str) -> str | None:
    """Return the reason why this machine cannot reach the store at ``uri``, or None if it can."""
    parts = urlsplit(uri)
    default_port = _DEFAULT_DATABASE_PORTS.get(parts.scheme.partition("+")[0])
    try:
        if is_server_uri(uri):
            requests.get(f"{uri.rstrip('/')}/health", timeout=_CONNECTION_TIMEOUT_S)
        elif default_port:
            address = (parts.hostname, parts.port or default_port)
            socket.create_connection(address, _CONNECTION_TIMEOUT_S).close()
        elif parts.scheme == "sqlite":
            Path(parts.path[1:]).parent.stat()
    except requests.exceptions.SSLError:
        return None  # The server responded, and MLflow has its own certificate settings.
    except OSError as error:
        return error.strerror or "no response"
    return None


@cache
def _check_reachable(uri: str) -> None:
    """Fail fast on a wrong address, once per process.

    MLflow retries for four minutes, which suits an outage but not a mistyped URI.
    """
    if not urlsplit(uri).hostname:
        return
    if reason := probe_tracking_store(uri):
        raise InputError(
            f"The tracking store {redact_credentials(uri)} cannot be reached ({reason}). Check "
            "MLFLOW_TRACKING_URI."
        )
