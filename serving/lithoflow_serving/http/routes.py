"""The FastAPI application and its routes, which run in the gateway replica.

The docstring of a route is its description in the OpenAPI document. Its ``name`` determines the
``operationId``, on which generated clients depend.
"""

import asyncio
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from ray import serve

from lithoflow.errors import InputError, LithoflowError
from lithoflow_serving.deployments.gateway import Gateway, call_replica
from lithoflow_serving.http import schemas
from lithoflow_serving.http.auth import AuthMiddleware
from lithoflow_serving.http.metrics import MODEL_SCOPE_KEY, MetricsMiddleware
from lithoflow_serving.http.openapi import build_openapi_document
from lithoflow_serving.messages import (
    EncodedResponse,
    ModelRef,
    ResponseKind,
    ServiceUnavailableError,
)

_PAGE_DIRECTORY = Path(__file__).parents[1] / "page"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; media-src blob:; frame-ancestors 'none'"
)
_READINESS_TIMEOUT_S = 5
_ERROR_RESPONSE = {"model": schemas.ErrorResponse}

VersionNumber = Annotated[
    int | None, Query(ge=1, lt=10**9, description="The model version. By default, the champion.")
]

_v1_router = APIRouter(prefix="/v1", responses={"4XX": _ERROR_RESPONSE, "503": _ERROR_RESPONSE})
_health_router = APIRouter(tags=["health"])


def build_api(token_digest: str | None) -> FastAPI:
    """Build the application.

    Args:
        token_digest: The digest of the bearer token, or None to serve only loopback clients.
    """
    api = FastAPIOffline(redoc_url=None, title="lithoflow", version="1")
    api.state.metrics_registry = CollectorRegistry()
    api.include_router(_v1_router)
    api.include_router(_health_router)
    api.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))

    # The last middleware is the outermost, so the metrics include rejected requests.
    api.add_middleware(AuthMiddleware, token_digest=token_digest)
    api.add_middleware(
        MetricsMiddleware, registry=api.state.metrics_registry, get_gateway=_get_gateway
    )
    api.add_exception_handler(LithoflowError, _handle_lithoflow_error)
    api.add_exception_handler(RequestValidationError, _handle_validation_error)

    # Replace FastAPI's own route for the OpenAPI document. An included router has no name.
    api.router.routes = [route for route in api.routes if getattr(route, "name", "") != "openapi"]
    api.add_api_route("/openapi.json", _get_openapi_document, include_in_schema=False)
    api.add_api_route("/", _get_page, include_in_schema=False)
    return api


@_v1_router.get("/models", name="list_models", response_model=schemas.ModelList, tags=["models"])
async def list_models() -> Response:
    """List every registered model version."""
    versions = await _get_gateway().registry_cache.list_versions()
    return _to_http_response(EncodedResponse.from_values({"models": versions}))


@_v1_router.get(
    "/models/{name}", name="describe", response_model=schemas.ModelDetails, tags=["models"]
)
async def describe_model(name: str, version: VersionNumber = None) -> Response:
    """Return the scores, baselines and lineage of a model version."""
    details = await _get_gateway().registry_cache.get_details(_format_reference(name, version))
    return _to_http_response(EncodedResponse.from_values(details))


@_v1_router.post(
    "/models/{name}/predict", name="predict", response_model=schemas.AnyPrediction, tags=["models"]
)
async def predict(
    name: str,
    request: Request,
    version: VersionNumber = None,
    download: Annotated[bool, Query(description="Return the result as a ZIP archive.")] = False,
    picture: Annotated[bool, Query(description="Add a PNG preview, and omit arrays.")] = False,
) -> Response:
    """Predict from an uploaded `file` or a JSON `array`.

    Other form fields, JSON keys and query parameters are the settings of `lithoflow predict`.
    """
    response_kind: ResponseKind = "values"
    if download:
        response_kind = "download"
    elif picture:
        response_kind = "picture"
    model = await _resolve_model(request, name, version)
    return _to_http_response(await _get_gateway().predict(model, request, response_kind))


@_v1_router.get("/models/{name}/example", name="example", response_class=Response, tags=["models"])
async def get_sample_input(name: str, request: Request, version: VersionNumber = None) -> Response:
    """Generate an input file for the model. The header `X-Settings` holds its settings."""
    model = await _resolve_model(request, name, version)
    gateway = _get_gateway()
    with gateway.reserve_capacity("long"):
        response = await call_replica(gateway.handles["long"].generate_sample_input, model)
    return _to_http_response(response)


@_v1_router.post(
    "/solver/jobs",
    name="solve",
    response_model=schemas.SolverJob,
    status_code=HTTPStatus.ACCEPTED,
    tags=["solver"],
)
async def submit_solver_job(request: Request) -> Response:
    """Submit a job that simulates the flow through a scan."""
    gateway = _get_gateway()
    async with gateway.accept_request("solver", request) as solver_request:
        response = await call_replica(gateway.handles["solver"].submit_job, solver_request)
    return _to_http_response(response)


@_v1_router.get(
    "/solver/jobs/{job_id}", name="poll", response_model=schemas.SolverJob, tags=["solver"]
)
async def get_solver_job(job_id: str) -> Response:
    """Return the status and progress of a job, and its result once it finishes."""
    solver = _get_gateway().handles["solver"]
    return _to_http_response(await call_replica(solver.get_job, job_id))


@_v1_router.delete(
    "/solver/jobs/{job_id}", name="cancel", response_model=schemas.SolverJob, tags=["solver"]
)
async def cancel_solver_job(job_id: str) -> Response:
    """Cancel a job that is waiting or running."""
    solver = _get_gateway().handles["solver"]
    return _to_http_response(await call_replica(solver.cancel_job, job_id))


@_health_router.get("/healthz", name="alive")
async def check_liveness() -> dict[str, str]:
    """Succeed whenever the gateway is running."""
    return {"status": "ok"}


@_health_router.get("/readyz", name="ready", responses={"503": _ERROR_RESPONSE})
async def check_readiness() -> dict[str, str]:
    """Succeed if an inference replica responds. The server stays ready in a registry outage."""
    gateway = _get_gateway()
    try:
        async with asyncio.timeout(_READINESS_TIMEOUT_S):
            await call_replica(gateway.handles["quick"].check_ready)
    except TimeoutError:
        raise ServiceUnavailableError(
            f"No inference replica responded within {_READINESS_TIMEOUT_S} s."
        ) from None
    registry_status = "up" if gateway.registry_cache.is_registry_reachable else "down"
    return {"status": "ok", "registry": registry_status}


@_health_router.get("/metrics", name="metrics", response_class=Response)
async def get_metrics(request: Request) -> Response:
    """Return request counts, latencies and queue lengths in Prometheus's text format."""
    text = generate_latest(request.app.state.metrics_registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _get_page() -> Response:
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    return FileResponse(_PAGE_DIRECTORY / "index.html", headers=headers)


async def _get_openapi_document(request: Request) -> Response:
    document = request.app.openapi_schema
    if not document:
        document = await build_openapi_document(request.app, _get_gateway())
    return JSONResponse(document)


def _get_gateway() -> Gateway:
    gateway: Gateway = serve.get_replica_context().servable_object  # type: ignore[assignment]
    return gateway


def _format_reference(name: str, version: int | None) -> str:
    return f"{name}/{version}" if version else name


async def _resolve_model(request: Request, name: str, version: int | None) -> ModelRef:
    """Resolve a model, and record its URI for the metrics and the header ``X-Model``."""
    model = await _get_gateway().registry_cache.resolve_model(_format_reference(name, version))
    request.scope[MODEL_SCOPE_KEY] = model.uri
    return model


async def _handle_lithoflow_error(request: Request, error: Any) -> Response:
    return _to_http_response(EncodedResponse.from_error(error))


async def _handle_validation_error(request: Request, error: Any) -> Response:
    """Report FastAPI's list of invalid parameters as one message, like every other error."""
    messages = [f"{details['loc'][-1]}: {details['msg']}." for details in error.errors()]
    return _to_http_response(EncodedResponse.from_error(InputError(" ".join(messages))))


def _to_http_response(response: EncodedResponse) -> Response:
    return Response(response.body, response.status, response.headers, response.media_type)
