"""Admission control, and routing by request size."""

import re
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import h5py
import requests

from helpers import wait_until

LONG_QUEUE_LIMIT = 32
MEMORY_LIMIT_GB = 4.0

# The start of a request that is too large for the deployment `quick`.
INCOMPLETE_REQUEST = (
    b"POST /v1/models/packs/predict HTTP/1.1\r\n"
    b"Host: 127.0.0.1\r\n"
    b"Content-Length: 9000000\r\n"
    b"Content-Type: application/json\r\n"
    b"\r\n"
    b"["
)


def wait_for_long_queue_length(server_url, length):
    metric_line = f'lithoflow_waiting_requests{{lane="long"}} {length}.0'
    wait_until(lambda: metric_line in requests.get(f"{server_url}/metrics").text, timeout_s=30)


def test_gateway_rejects_unsupported_media_type(server_url):
    response = requests.post(f"{server_url}/v1/models/packs/predict", data=b"text")
    assert response.status_code == 415
    assert "multipart" in response.json()["detail"]


def test_gateway_rejects_oversized_json(server_url):
    response = requests.post(f"{server_url}/v1/models/packs/predict", json={"array": " " * 2**27})
    assert response.status_code == 413
    assert "128 MiB" in response.json()["detail"]


def test_gateway_applies_long_memory_limit_to_compressed_file(server_url, tmp_path):
    path = tmp_path / "scan.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("pore", (1400, 1400, 1400), bool, chunks=True)
    files = {"file": (path.name, path.read_bytes())}
    response = requests.post(f"{server_url}/v1/models/packs/predict", files=files)
    assert response.status_code == 413

    # The message has the lower of the limit and the free memory. The limit of `quick` is 0.3 GB.
    available_gb = float(re.search(r"([\d.]+) GB is available", response.text)[1])
    assert 0.3 < available_gb <= MEMORY_LIMIT_GB


def test_gateway_full_long_queue_does_not_block_small_request(server_url, upload_array, pack):
    address = urlsplit(server_url)
    with ExitStack() as connections:
        for _ in range(LONG_QUEUE_LIMIT):
            connection = socket.create_connection((address.hostname, address.port))
            connections.enter_context(connection)
            connection.sendall(INCOMPLETE_REQUEST)
        wait_for_long_queue_length(server_url, LONG_QUEUE_LIMIT)

        response = requests.get(f"{server_url}/v1/models/packs/example")
        assert response.status_code == 503
        assert response.headers["Retry-After"] == "1"
        assert upload_array(pack).ok
    wait_for_long_queue_length(server_url, 0)
