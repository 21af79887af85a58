"""Access control: a bearer token or else a loopback client, and no cross-site requests."""

import hashlib
import hmac
import re
from http import HTTPStatus
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from lithoflow.errors import InputError

TOKEN_VARIABLE = "LITHOFLOW_TOKEN"

_MIN_TOKEN_LENGTH = 16
_IPV4_MAPPED_PREFIX = "::ffff:"

# The web page, the OpenAPI pages and the health checks expose no data.
_PROTECTED_PATH_PREFIXES = ("/v1", "/metrics")


def compute_token_digest(token: str | None) -> str | None:
    """Hash the server's token, because Serve's dashboard shows the application's configuration.

    Returns:
        The digest, or None if ``token`` is None or empty.

    Raises:
        InputError: If the token is too short.
    """
    if not token:
        return None
    if len(token) < _MIN_TOKEN_LENGTH:
        raise InputError(
            f"{TOKEN_VARIABLE} has {len(token)} characters; expected at least {_MIN_TOKEN_LENGTH}. "
            "Generate a token with: openssl rand -hex 32"
        )
    return _hash_token(token)


def is_loopback(host: str | None) -> bool:
    """Return whether ``host`` is ``localhost`` or a loopback IP address.

    >>> [is_loopback(host) for host in ("localhost", "::1", "127.0.0.1.example.com", "0.0.0.0")]
    [True, True, False, False]
    """
    if not host:
        return False
    if host == "localhost":
        return True
    try:
        return ip_address(host.removeprefix(_IPV4_MAPPED_PREFIX)).is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    """ASGI middleware that rejects an unauthorised request before its body is read.

    Args:
        app: The application to protect.
        token_digest: The result of ``compute_token_digest``. With None, only loopback clients
            are served.
    """

    def __init__(self, app: ASGIApp, token_digest: str | None) -> None:
        self._app = app
        self._token_digest = token_digest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self.check_request(scope) if scope["type"] == "http" else None
        if rejection is None:
            await self._app(scope, receive, send)
        else:
            await rejection(scope, receive, send)

    def check_request(self, scope: Scope) -> JSONResponse | None:
        """Return the error response for a request, or None if the request is allowed."""
        headers = Headers(scope=scope)
        is_protected = scope["path"].startswith(_PROTECTED_PATH_PREFIXES)

        if is_protected and not _is_same_origin(headers):
            return _build_rejection(HTTPStatus.FORBIDDEN, "Cross-origin requests are not allowed.")
        if not self._token_digest:
            return _check_loopback_request(scope, headers)
        if is_protected and not _has_valid_token(headers, self._token_digest):
            return _build_rejection(
                HTTPStatus.UNAUTHORIZED,
                "The token is missing or invalid; expected the server's token in the header "
                "`Authorization: Bearer TOKEN`.",
                {"WWW-Authenticate": "Bearer"},
            )
        return None


def _is_same_origin(headers: Headers) -> bool:
    """Return False if a browser sent the request for a page of another origin."""
    fetch_site = headers.get("sec-fetch-site")
    if fetch_site:
        return fetch_site in ("same-origin", "none")
    origin = headers.get("origin")
    if not origin:
        return True
    return origin.endswith(f"//{headers.get('host', '')}")


def _has_valid_token(headers: Headers, token_digest: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(_hash_token(token), token_digest)


def _check_loopback_request(scope: Scope, headers: Headers) -> JSONResponse | None:
    """Return an error response unless the client and the ``Host`` header are both loopback."""
    client_address = scope["client"][0] if scope.get("client") else None
    if not is_loopback(client_address):
        return _build_rejection(
            HTTPStatus.FORBIDDEN,
            f"The client address is {client_address}; without {TOKEN_VARIABLE}, the server "
            "accepts only loopback clients.",
        )

    # With DNS rebinding, a web page can resolve its own domain to this machine. It cannot change
    # the Host header.
    host = re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")
    if not is_loopback(host):
        return _build_rejection(
            HTTPStatus.BAD_REQUEST,
            f"The Host header is {host!r}; without {TOKEN_VARIABLE}, expected a loopback address "
            "such as 127.0.0.1.",
        )
    return None


def _build_rejection(
    status: HTTPStatus, detail: str, headers: dict[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"detail": detail}, status.value, headers)


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.strip().encode()).hexdigest()
