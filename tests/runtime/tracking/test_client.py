import json
import socket

import pytest

from helpers import run_cli_expecting_error


@pytest.fixture
def closed_port():
    """A loopback port that this test holds without listening, so connections are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.mark.parametrize(
    "uri", ["http://ann:hunter2@127.0.0.1:{}", "postgresql://ann:hunter2@127.0.0.1:{}/x"]
)
def test_client_rejects_unreachable_store_without_its_password(uri, closed_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(closed_port))
    message = run_cli_expecting_error("clean", "--remove")
    assert "cannot be reached" in message
    assert "hunter2" not in message


def test_client_creates_one_store_on_concurrent_first_use(start_command):
    processes = [start_command("models", "list", "--json") for _ in range(3)]
    results = [json.loads(process.communicate()[0]) for process in processes]
    assert results == [{"models": []}] * 3
