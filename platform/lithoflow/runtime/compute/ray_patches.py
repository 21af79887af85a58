"""Every use of a private Ray name. Check this module first when upgrading Ray.

The socket patches keep embedded Ray on loopback, which Ray has no public setting for. They are
the reason why ``pyproject.toml`` pins Ray's minor version.

Each function imports the Ray library that it patches, so that a job client or a Serve replica
does not load Ray Train and torch.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import psutil
import ray

from lithoflow.runtime.ports import LOOPBACK

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient
    from ray.train.torch import TorchConfig, TorchTrainer


@contextmanager
def patch_embedded_startup() -> Iterator[None]:
    """Within the block, make ``ray.init`` start a cluster that opens no external connection."""
    from ray._private import ray_constants
    from ray._private.node import Node

    def skip_api_server(*_arguments: Any, **_options: Any) -> None:
        return None

    with (
        # Ray reads both constants from the environment at import, before a session can set them.
        # The first binds Ray to loopback. The second keeps workers in the driver's virtual
        # environment under `uv run`.
        _override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _override_attribute(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Even with the dashboard and usage statistics disabled, the API server queries the cloud
        # metadata addresses to identify the provider. Ray has no setting for that, and lithoflow
        # does not use the server.
        _override_attribute(Node, "start_api_server", skip_api_server),
    ):
        yield


def get_temp_directory_option(directory: str) -> dict[str, str]:
    """Return the ``ray.init`` option that puts Ray's sockets and logs in ``directory``."""
    return {"_temp_dir": directory}


def run_ray_cli_on_loopback() -> None:
    """Run Ray's command line for one node of a multi-node cluster on this machine.

    ``RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0`` both binds Ray to loopback and rejects additional nodes.
    This keeps the first effect and disables the second. ``cluster/stack.py`` uses it.
    """
    from ray._private import ray_constants, services
    from ray.scripts.scripts import main

    def get_loopback_address(address: str | None = None) -> str:
        return LOOPBACK

    ray_constants.ENABLE_RAY_CLUSTER = True
    vars(services)["get_node_ip_address"] = get_loopback_address
    main()


def bind_replica_grpc_to_node_address() -> None:
    """Make this Serve replica open its gRPC port on the node's address only.

    By default a replica listens on every interface, and Serve has no setting for it. Call this in
    the constructor of a deployment, which runs before the port is opened.
    """
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server  # type: ignore[attr-defined]
    node_address = f"{ray.util.get_node_ip_address()}:0"

    def add_node_port(server: Any, _requested_address: str) -> Any:
        return add_port(server, node_address)

    vars(replica)["add_port_to_grpc_server"] = add_node_port


def create_file_rendezvous_config(temp_directory: str) -> TorchConfig:
    """Return a Ray Train backend whose workers, all on one machine, rendezvous through a file.

    torch's default TCP store listens on every interface.

    Args:
        temp_directory: The directory in which to create the rendezvous file.
    """
    from ray.train.torch import TorchConfig
    from ray.train.torch.config import _TorchBackend

    class FileRendezvousBackend(_TorchBackend):
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            # A restarted worker group needs a new file, so every start gets a new directory.
            self.directory = TemporaryDirectory(dir=temp_directory)
            file = Path(self.directory.name, "rendezvous")
            world_size = len(worker_group)
            joins = [
                worker_group.execute_single_async(rank, _join_process_group, file, rank, world_size)
                for rank in range(world_size)
            ]
            ray.get(joins)

    class FileRendezvousConfig(TorchConfig):
        @property
        def backend_cls(self) -> type[_TorchBackend]:
            return FileRendezvousBackend

    return FileRendezvousConfig()


def create_embedded_trainer_class() -> type[TorchTrainer]:
    """Return a ``TorchTrainer`` that omits two actors which embedded Ray does not need.

    One distributes Ray Data shards, which lithoflow's training loop does not use. The other cleans
    up placement groups; it needs the dashboard, and waits 12 s for it.

    This patch is only for speed, and saves about 14 s per network: three epochs of a small LSTM on
    one worker took 9.0 s with it and 23.2 s without (medians of 3 runs, 2 cores, Ray 2.61).
    """
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
    from ray.train.v2._internal.callbacks.placement_group_callback import (
        PlacementGroupCleanerCallback,
    )

    omitted_types = (DatasetsCallback, PlacementGroupCleanerCallback)

    class EmbeddedTrainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()  # type: ignore[misc]
            return [callback for callback in callbacks if type(callback) not in omitted_types]

    return EmbeddedTrainer


def load_auth_token() -> str:
    """Return this machine's Ray token, even if ``RAY_AUTH_MODE`` is not set.

    Raises:
        ray.exceptions.AuthenticationError: If no token is configured.
    """
    from ray.autoscaler._private.auth_token import load_local_token

    return load_local_token()


def get_server_ray_version(client: JobSubmissionClient) -> str | None:
    """Return the Ray version that the cluster reported when ``client`` connected."""
    return client._server_ray_version


def suppress_upload_logs() -> None:
    """Suppress the INFO lines that Ray logs for each package that a job uploads."""
    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.ERROR)


@contextmanager
def _override_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute within the block. It raises KeyError if Ray has removed the name."""
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _join_process_group(rendezvous_file: Path, rank: int, world_size: int) -> None:
    """Initialise ``torch.distributed`` in a training worker, on the loopback interface."""
    import torch.distributed

    interface = _find_loopback_interface()
    os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=interface)
    backend = "nccl" if ray.get_gpu_ids() else "gloo"
    torch.distributed.init_process_group(
        backend, rendezvous_file.as_uri(), rank=rank, world_size=world_size
    )


def _find_loopback_interface() -> str:
    return next(
        interface
        for interface, addresses in psutil.net_if_addrs().items()
        if any(address.address == LOOPBACK for address in addresses)
    )
