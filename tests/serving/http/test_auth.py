"""Access control by token, client address, origin and host."""

import pytest
import requests
from starlette.datastructures import Headers

from lithoflow_serving.http.auth import AuthMiddleware, compute_token_digest

TOKEN = "0123456789abcdef"
BEARER_HEADER = {"Authorization": f"Bearer {TOKEN}"}
ALLOWED = None


@pytest.mark.parametrize(
    ("token", "client_address", "path", "headers", "expected_status"),
    [
        (None, "127.0.0.1", "/v1/models", {}, ALLOWED),
        (None, "::1", "/v1/models", {"Host": "[::1]:80", "Origin": "http://[::1]:80"}, ALLOWED),
        (None, "192.0.2.1", "/v1/models", BEARER_HEADER, 403),
        (None, "127.0.0.1", "/v1/models", {"Origin": "null"}, 403),
        (TOKEN, "192.0.2.1", "/v1/models", BEARER_HEADER | {"Host": "lab"}, ALLOWED),
        (TOKEN, "127.0.0.1", "/v1/models", {}, 401),
        (TOKEN, "192.0.2.1", "/metrics", {"Authorization": "Bearer é"}, 401),
        (TOKEN, "192.0.2.1", "/v1/models", BEARER_HEADER | {"Sec-Fetch-Site": "cross-site"}, 403),
        (TOKEN, "192.0.2.1", "/healthz", {}, ALLOWED),
    ],
)
def test_auth_status_by_token_and_origin(token, client_address, path, headers, expected_status):
    raw_headers = Headers({"Host": "localhost:8000"} | headers).raw
    scope = {"type": "http", "client": (client_address, 1), "path": path, "headers": raw_headers}
    rejection = AuthMiddleware(None, compute_token_digest(token)).check_request(scope)
    status = ALLOWED if rejection is None else rejection.status_code
    assert status == expected_status


def test_auth_rejects_non_loopback_host_header(server_url):
    response = requests.get(f"{server_url}/v1/models", headers={"Host": "example.com"})
    assert response.status_code == 400


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_auth_rejects_cross_origin_request(server_url, headers):
    response = requests.post(f"{server_url}/v1/solver/jobs", json={}, headers=headers)
    assert response.status_code == 403
