"""Prometheus metrics: request counts, latencies, queue lengths and the state of the registry."""

import time
from collections.abc import Callable
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lithoflow_serving.deployments.gateway import MAX_PENDING_REQUESTS, Gateway

MODEL_SCOPE_KEY = "model"
"""The key of the ASGI scope in which a route stores the URI of the model that it resolved."""

_LATENCY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class MetricsMiddleware:
    """ASGI middleware that counts and times each request, and adds the header ``X-Model``.

    Args:
        app: The application to measure.
        registry: The Prometheus registry in which to create the metrics.
        get_gateway: Returns the gateway, whose state the gauges read at each scrape.
    """

    def __init__(
        self, app: ASGIApp, registry: CollectorRegistry, get_gateway: Callable[[], Gateway]
    ) -> None:
        self._app = app
        self._request_counter = Counter(
            "lithoflow_requests",
            "Number of HTTP responses.",
            ["route", "model", "status"],
            registry=registry,
        )
        self._latency_histogram = Histogram(
            "lithoflow_request_seconds",
            "Time from a request to the start of its response.",
            ["route", "model"],
            registry=registry,
            buckets=_LATENCY_BUCKETS_S,
        )
        _register_gateway_gauges(registry, get_gateway)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._record_response(scope, message, time.perf_counter() - start_time)
            await send(message)

        await self._app(scope, receive, record_and_send)

    def _record_response(self, scope: Scope, message: Message, latency_s: float) -> None:
        route = scope.get("route")  # None if the request was rejected or matched no route
        route_path = route.path if route else ""
        model_uri = scope.get(MODEL_SCOPE_KEY, "")
        self._request_counter.labels(route_path, model_uri, message["status"]).inc()
        self._latency_histogram.labels(route_path, model_uri).observe(latency_s)
        if model_uri:
            message["headers"] = [*message["headers"], (b"x-model", model_uri.encode())]


def _register_gateway_gauges(
    registry: CollectorRegistry, get_gateway: Callable[[], Gateway]
) -> None:
    def get_pending_count(deployment_name: str) -> int:
        return get_gateway().pending_counts[deployment_name]

    pending_gauge = Gauge(
        "lithoflow_waiting_requests",
        "Number of requests that are uploading, queued or running, by deployment.",
        ["lane"],
        registry=registry,
    )
    for deployment_name in MAX_PENDING_REQUESTS:
        pending_gauge.labels(deployment_name).set_function(
            partial(get_pending_count, deployment_name)
        )

    registry_gauge = Gauge(
        "lithoflow_registry_up",
        "Whether the model registry responded to the last query.",
        registry=registry,
    )
    registry_gauge.set_function(lambda: get_gateway().registry_cache.is_registry_reachable)
