"""The entry points of the server: ``build`` for a cluster, and ``start_server`` for one machine.

The application has four deployments. ``gateway`` accepts HTTP requests, ``quick`` and ``long`` run
the models on small and large inputs, and ``solver`` runs flow simulations as jobs.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt
from ray import serve

from lithoflow.errors import InputError
from lithoflow.runtime.compute.ray_patches import bind_replica_grpc_to_node_address
from lithoflow.runtime.compute.resources import count_cluster_resource, is_embedded_ray
from lithoflow.runtime.compute.session import open_ray_session
from lithoflow.runtime.ports import LOOPBACK, check_port_available
from lithoflow.settings import Settings
from lithoflow_serving.http.auth import TOKEN_VARIABLE, compute_token_digest, is_loopback

_BYTES_PER_GB = 1e9
_QUICK_MEMORY_LIMIT_BYTES = 2**28
_MAX_LOCAL_REPLICAS = 8
_INFERENCE_DEPLOYMENT_COUNT = 2
_REQUEST_THREADS_PER_REPLICA = 4
_MAX_GATEWAY_REQUESTS = 1024
_MAX_SOLVER_CALLS = 64

_LOGGING_CONFIG = {"enable_access_log": False}  # /metrics counts the requests instead.

_LOW_OVERHEAD_VARIABLES = {
    # The replicas never block their event loop, so Serve needs no additional threads.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "2000",
    # A small request bypasses the object store.
    "RAY_max_direct_call_object_size": str(2**22),
    # Otherwise Ray's head node would keep a record of every request.
    "RAY_task_events_report_interval_ms": "0",
    # Otherwise each thread would retain the memory of its largest request.
    "MALLOC_ARENA_MAX": "2",
}


class ServerConfig(Settings):
    """The ``args`` of ``serve.yaml``.

    Attributes:
        cores: The CPU threads of each inference or solver replica.
        memory_gb: The memory that one step of a prediction may allocate.
        solver_memory_gb: The memory that one solver job may allocate.
        gpus: The GPUs of each inference replica. It may be a fraction.
        max_replicas: The maximum replica count of each inference deployment. Its key in the file
            is ``most_replicas``.
        reserve: Whether Ray reserves ``cores`` for each replica. Otherwise replicas share them.
    """

    cores: PositiveInt = 2
    memory_gb: PositiveFloat = 4
    solver_memory_gb: PositiveFloat = 16
    gpus: float = 0
    max_replicas: PositiveInt = Field(8, alias="most_replicas")
    reserve: bool = True

    @classmethod
    def list_keys(cls) -> list[str]:
        """List the keys as the file spells them, for the suggestion in an error message."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @property
    def reserved_cpus(self) -> int:
        """The ``num_cpus`` of each inference or solver replica."""
        return self.cores if self.reserve else 0


def build(args: dict[str, Any]) -> Any:
    """Build the application for ``serve deploy``, which requires a builder with one parameter.

    Args:
        args: The ``args`` of ``serve.yaml``, with the keys of ``ServerConfig``.

    Returns:
        The bound Serve application.

    Raises:
        InputError: If ``args`` is invalid, or ``LITHOFLOW_TOKEN`` is too short.
    """
    return _bind_application(ServerConfig.parse(args), {})


@contextmanager
def start_server(port: int, host: str = LOOPBACK) -> Iterator[str]:
    """Start Ray if necessary, and run the server within the block.

    Args:
        port: The HTTP port.
        host: The address to listen on. Any but loopback requires ``LITHOFLOW_TOKEN``.

    Yields:
        The URL of the server, once it accepts requests.

    Raises:
        InputError: If the token is missing or too short, or the port is unavailable.
    """
    from lithoflow.runtime.tracking.client import create_client

    if _read_token_digest() is None and not is_loopback(host):
        raise InputError(
            f"--host {host} is not a loopback address, so it requires authentication. "
            f"Set {TOKEN_VARIABLE} to a secret token."
        )
    url = check_port_available(port, host)
    create_client()  # Report an unusable tracking store before Ray starts.

    with open_ray_session():
        config = _create_local_config()
        ingress_variables = _get_direct_ingress_variables(port) if is_embedded_ray() else {}
        proxy_port = 0 if ingress_variables else port
        serve.start(
            http_options={"host": host, "port": proxy_port},
            controller_options={"runtime_env": {"env_vars": ingress_variables}},
            logging_config=_LOGGING_CONFIG,
        )
        serve.run(_bind_application(config, ingress_variables), name="lithoflow")
        yield url


def _read_token_digest() -> str | None:
    return compute_token_digest(os.environ.get(TOKEN_VARIABLE))


def _create_local_config() -> ServerConfig:
    """Let the replicas share all cores, and divide the GPUs among the maximum replica count."""
    core_count = min(count_cluster_resource("CPU"), os.cpu_count() or 1)
    max_replicas = min(core_count, _MAX_LOCAL_REPLICAS)
    gpus_per_replica = count_cluster_resource("GPU") / (_INFERENCE_DEPLOYMENT_COUNT * max_replicas)
    return ServerConfig.parse(
        {
            "cores": core_count,
            "most_replicas": max_replicas,
            "gpus": min(gpus_per_replica, 1),
            "reserve": False,
        }
    )


def _get_direct_ingress_variables(port: int) -> dict[str, str]:
    """Return the environment variables that make the gateway replica listen on ``port``.

    This bypasses Serve's proxy, which takes as long as the model does on a small scan.
    """
    return {
        "RAY_SERVE_ENABLE_DIRECT_INGRESS": "1",
        "RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT": str(port),
        "RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT": str(port + 1),
        "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0",
        "RAY_SERVE_PORT_QUARANTINE_S": "0",  # A replacement gateway needs the same port.
        "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    }


def _bind_application(config: ServerConfig, ingress_variables: dict[str, str]) -> Any:
    """Bind the deployments. The token is read from the environment of the calling process."""
    # Replicas import this module, and each should load only the libraries of its own deployment.
    from lithoflow_serving.deployments.gateway import MAX_PENDING_REQUESTS, Gateway
    from lithoflow_serving.deployments.solver import SolverDeployment

    token_digest = _read_token_digest()
    runtime_env = {"env_vars": _LOW_OVERHEAD_VARIABLES | ingress_variables}
    memory_limit_bytes = int(config.memory_gb * _BYTES_PER_GB)

    quick_deployment = _bind_inference_deployment(
        "quick",
        config,
        runtime_env,
        # Small requests queue inside a replica, because Serve polls for capacity on behalf of any
        # request that no replica accepts.
        max_ongoing_requests=MAX_PENDING_REQUESTS["quick"],
        memory_limit_bytes=min(_QUICK_MEMORY_LIMIT_BYTES, memory_limit_bytes),
    )
    long_deployment = _bind_inference_deployment(
        "long",
        config,
        runtime_env,
        max_ongoing_requests=_REQUEST_THREADS_PER_REPLICA,
        memory_limit_bytes=memory_limit_bytes,
    )
    solver_deployment = _create_deployment(
        SolverDeployment,
        name="solver",
        max_ongoing_requests=_MAX_SOLVER_CALLS,
        ray_actor_options={"num_cpus": config.reserved_cpus},
    ).bind(int(config.solver_memory_gb * _BYTES_PER_GB), config.cores)

    return _create_deployment(
        Gateway,
        # Serve treats any callable but a plain function as the ASGI application itself.
        build_http_app=lambda: _build_gateway_app(token_digest),
        name="gateway",
        max_ongoing_requests=_MAX_GATEWAY_REQUESTS,
        max_queued_requests=_MAX_GATEWAY_REQUESTS,
        ray_actor_options={"num_cpus": 0, "runtime_env": runtime_env},
    ).bind(quick=quick_deployment, long=long_deployment, solver=solver_deployment)


def _bind_inference_deployment(
    name: str,
    config: ServerConfig,
    runtime_env: dict[str, Any],
    *,
    max_ongoing_requests: int,
    memory_limit_bytes: int,
) -> Any:
    """Bind an autoscaling deployment that runs models of every field."""
    from lithoflow_serving.deployments.inference import InferenceDeployment

    return _create_deployment(
        InferenceDeployment,
        name=name,
        max_ongoing_requests=max_ongoing_requests,
        autoscaling_config={
            "min_replicas": 1,
            "max_replicas": config.max_replicas,
            "upscale_delay_s": 3,
            "target_ongoing_requests": 2,
            "look_back_period_s": 15,
        },
        ray_actor_options={
            "num_cpus": config.reserved_cpus,
            "num_gpus": config.gpus,
            "runtime_env": runtime_env,
        },
    ).bind(_REQUEST_THREADS_PER_REPLICA, memory_limit_bytes, config.cores)


def _create_deployment(
    deployment_class: Any, build_http_app: Callable[[], Any] | None = None, **options: Any
) -> Any:
    """Create a Serve deployment whose replicas open their gRPC port on the node's address only.

    Args:
        deployment_class: The class of each replica.
        build_http_app: For the ingress deployment, builds its ASGI application in the replica.
        **options: The options of ``serve.deployment``.
    """

    class Replica(deployment_class):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            bind_replica_grpc_to_node_address()
            super().__init__(*args, **kwargs)

    replica_class = serve.ingress(build_http_app)(Replica) if build_http_app else Replica
    return serve.deployment(logging_config=_LOGGING_CONFIG, **options)(replica_class)


def _build_gateway_app(token_digest: str | None) -> Any:
    """Configure MLflow's client and build the FastAPI application, in the gateway replica."""
    from lithoflow_serving.http.routes import build_api

    # The registry cache retries by itself. MLflow's own retries would block a request for minutes.
    os.environ.update(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", MLFLOW_HTTP_REQUEST_TIMEOUT="20")
    return build_api(token_digest)
