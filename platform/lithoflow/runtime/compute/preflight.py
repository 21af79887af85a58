"""The preflight check that every node of a cluster can reach the storage and the tracking store."""

import os
from typing import Any
from uuid import uuid4

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lithoflow.errors import InputError
from lithoflow.runtime.compute.resources import list_node_resources
from lithoflow.runtime.storage.path import StoragePath, get_storage_root, redact_credentials
from lithoflow.runtime.tracking.client import probe_tracking_store, tracking_uri

_PROBE_TIMEOUT_S = 180
_DRIVER_FILE = "driver"


def check_nodes() -> None:
    """Run a probe on every live node, before any work is scheduled.

    Raises:
        InputError: If the cluster has no CPU, or with one line for each node whose probe fails.
    """
    if not list_node_resources():
        raise InputError(
            "The cluster has no CPU. Start a worker node or, if the cluster scales from zero, list "
            "its node groups in LITHOFLOW_NODES."
        )
    probe_directory = get_storage_root() / "probes" / uuid4().hex
    (probe_directory / _DRIVER_FILE).write(b"")

    # The default store is not probed: an untracked command can run before that store exists.
    store_uri = None
    if os.environ.get("MLFLOW_TRACKING_URI"):
        store_uri = redact_credentials(tracking_uri())

    try:
        failures = _probe_all_nodes(probe_directory, store_uri)
    finally:
        probe_directory.remove()
    if failures:
        raise InputError("\n".join(failures))


def _probe_all_nodes(probe_directory: StoragePath, store_uri: str | None) -> list[str]:
    """Probe the live nodes concurrently, and return one message for each failure."""
    node_names: dict[Any, str] = {}
    for node in ray.nodes():
        if node["Alive"]:
            strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
            task = ray.remote(_probe_node).options(num_cpus=0, scheduling_strategy=strategy)
            probe = task.remote(probe_directory, store_uri)
            node_names[probe] = f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})"

    finished, _ = ray.wait(list(node_names), num_returns=len(node_names), timeout=_PROBE_TIMEOUT_S)
    failures = []
    for probe, node_name in node_names.items():
        if probe not in finished:
            failures.append(f"Node {node_name} did not respond within {_PROBE_TIMEOUT_S} s.")
        elif failure := ray.get(probe):
            failures.append(f"Node {node_name} {failure}")
    return failures


def _probe_node(probe_directory: StoragePath, store_uri: str | None) -> str | None:
    """Describe what this node cannot reach, or return None if it reaches everything."""
    try:
        (probe_directory / _DRIVER_FILE).read()
        (probe_directory / uuid4().hex).write(b"")
    except OSError as error:
        return (
            f"cannot use the storage {probe_directory.parent.parent} "
            f"({redact_credentials(str(error))}). Set LITHOFLOW_STORAGE to a bucket or a directory "
            "that all nodes share."
        )
    if store_uri and (reason := probe_tracking_store(store_uri)):
        return f"cannot reach the tracking store {store_uri} ({reason}). Check MLFLOW_TRACKING_URI."
    return None
