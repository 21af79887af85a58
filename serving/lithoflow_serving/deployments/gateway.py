"""The ingress deployment: admission control, and routing by request size.

It is hand-written because Serve limits request counts but not bytes, and cannot route by size.
Without it, concurrent uploads could exhaust the memory, and small requests would queue behind
large ones.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request
from ray.exceptions import RayActorError

from lithoflow.errors import TooLargeError
from lithoflow.fields import list_field_specs
from lithoflow_serving.messages import (
    FORM_MEDIA_TYPE,
    JSON_MEDIA_TYPE,
    EncodedResponse,
    InferenceRequest,
    ModelRef,
    ResponseKind,
    ServiceUnavailableError,
)
from lithoflow_serving.registry_cache import RegistryCache

MAX_PENDING_REQUESTS = {"quick": 256, "long": 32, "solver": 16}
"""For each deployment, the maximum number of requests that are uploading, queued or running."""

_BYTES_PER_MIB = 2**20
_MAX_BODY_BYTES = {FORM_MEDIA_TYPE: 2 * 2**30, JSON_MEDIA_TYPE: 128 * _BYTES_PER_MIB}
_MAX_PENDING_BYTES = 4 * 2**30
_CHUNK_TIMEOUT_S = 60
_ROUTE_PARAMETERS = ("version", "download", "picture")  # Other query parameters are settings.


class Gateway:
    """Admits requests and forwards them to the other deployments.

    Attributes:
        handles: The Serve handles of the deployments ``quick``, ``long`` and ``solver``.
        registry_cache: The server's only connection to the model registry.
        pending_counts: The number of admitted, unfinished requests of each deployment.
    """

    def __init__(self, **handles: Any) -> None:
        self.handles = handles
        self.registry_cache = RegistryCache()
        self.pending_counts = Counter[str]()
        self._pending_bytes = 0
        self._max_small_request_bytes = {
            spec.name: spec.max_small_request_bytes for spec in list_field_specs()
        }

    async def predict(
        self, model: ModelRef, request: Request, response_kind: ResponseKind
    ) -> EncodedResponse:
        """Forward a small request for values to ``quick``, and any other to ``long``."""
        # A model of an unknown field goes to `long`, which reports the error.
        size_limit = self._max_small_request_bytes.get(model.field, 0)
        is_small = _get_body_length(request) < size_limit and response_kind == "values"
        deployment_name = "quick" if is_small else "long"

        async with self.accept_request(deployment_name, request) as inference_request:
            inference_request = inference_request._replace(response_kind=response_kind)
            handle = self.handles[deployment_name]
            response: EncodedResponse = await call_replica(handle.predict, model, inference_request)
            if is_small and response.status == HTTPStatus.CONTENT_TOO_LARGE:
                # A small file may decompress to an image beyond the memory limit of `quick`.
                with self.reserve_capacity("long"):
                    return await call_replica(
                        self.handles["long"].predict, model, inference_request
                    )
            return response

    @asynccontextmanager
    async def accept_request(
        self, deployment_name: str, request: Request
    ) -> AsyncIterator[InferenceRequest]:
        """Reserve capacity for the block, and only then read the request's body."""
        with self.reserve_capacity(deployment_name, _get_body_length(request)):
            yield await _read_request(request)

    @contextmanager
    def reserve_capacity(self, deployment_name: str, body_bytes: int = 0) -> Iterator[None]:
        """Count a request and its body as pending within the block.

        Raises:
            ServiceUnavailableError: If the deployment's queue is full, or the pending bodies would
                exceed their limit. Large uploads never cause a request for ``quick`` to fail.
        """
        max_requests = MAX_PENDING_REQUESTS[deployment_name]
        if self.pending_counts[deployment_name] >= max_requests:
            raise ServiceUnavailableError(
                f"The {deployment_name} queue is at its limit of {max_requests} requests. "
                "Retry later."
            )
        if deployment_name != "quick" and self._pending_bytes + body_bytes > _MAX_PENDING_BYTES:
            raise ServiceUnavailableError(
                f"The pending uploads would exceed {_MAX_PENDING_BYTES // _BYTES_PER_MIB} MiB. "
                "Retry later."
            )

        self.pending_counts[deployment_name] += 1
        self._pending_bytes += body_bytes
        try:
            yield
        finally:
            self.pending_counts[deployment_name] -= 1
            self._pending_bytes -= body_bytes


async def call_replica(method: Any, *arguments: Any) -> Any:
    """Call a method of a Serve handle, and retry once if the replica dies.

    Every method of the deployments is safe to repeat on a new replica.

    Raises:
        ServiceUnavailableError: If the second replica dies too.
    """
    try:
        return await method.remote(*arguments)
    except RayActorError:
        pass
    try:
        return await method.remote(*arguments)
    except RayActorError:
        raise ServiceUnavailableError(
            "Two replicas died while processing this request. Retry later."
        ) from None


def _get_body_length(request: Request) -> int:
    """Return the ``Content-Length`` in bytes, after checking it and the media type."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in _MAX_BODY_BYTES:
        raise HTTPException(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE.value,
            f"Content-Type is {media_type!r}; expected {FORM_MEDIA_TYPE} with the field `file`, "
            f"or {JSON_MEDIA_TYPE}.",
        )
    if "transfer-encoding" in request.headers:
        raise HTTPException(
            HTTPStatus.LENGTH_REQUIRED.value,
            "The request has a Transfer-Encoding; expected a body with a Content-Length.",
        )

    body_bytes = int(request.headers.get("content-length", 0))
    max_bytes = _MAX_BODY_BYTES[media_type]
    if body_bytes > max_bytes:
        raise TooLargeError(
            f"The body has {body_bytes:,} bytes; expected at most {max_bytes // _BYTES_PER_MIB} "
            f"MiB for {media_type}. Upload a compressed file."
        )
    return body_bytes


async def _read_request(request: Request) -> InferenceRequest:
    """Receive the body. The timeout applies to each chunk, so that a slow upload can finish."""
    chunks = []
    try:
        async with asyncio.timeout(_CHUNK_TIMEOUT_S) as timeout:
            async for chunk in request.stream():
                chunks.append(chunk)
                timeout.reschedule(asyncio.get_running_loop().time() + _CHUNK_TIMEOUT_S)
    except TimeoutError:
        raise HTTPException(
            HTTPStatus.REQUEST_TIMEOUT.value,
            f"No part of the body arrived for {_CHUNK_TIMEOUT_S} s. Send the request again.",
        ) from None

    query = {
        key: value for key, value in request.query_params.items() if key not in _ROUTE_PARAMETERS
    }
    return InferenceRequest(request.headers["content-type"], b"".join(chunks), query)
