"""The CPUs, GPUs and memory of the Ray cluster, and their allocation to tasks and workers."""

import math
import os
import re

import ray

from lithoflow.arithmetic import ceil_div
from lithoflow.errors import InputError
from lithoflow.ml.executor import TaskResources

EMBEDDED_DIRECTORY_VARIABLE = "LITHOFLOW_SINGLE_MACHINE"
"""Set in every process of an embedded Ray to that cluster's temporary directory."""

_UNLIMITED_BYTES = 2**62
_BYTES_PER_GB = 10**9

type NodeResources = dict[str, float]
"""The resources of a node in Ray's format: ``CPU``, ``GPU`` and ``memory`` in bytes."""


def is_embedded_ray() -> bool:
    """Return whether this process belongs to a Ray that lithoflow started on this machine."""
    return EMBEDDED_DIRECTORY_VARIABLE in os.environ


def list_node_resources() -> list[NodeResources]:
    """List the resources of every node that has a CPU.

    Ray does not report the nodes that its autoscaler can add, so an autoscaling cluster declares
    them in ``LITHOFLOW_NODES``, which then replaces the live nodes.
    """
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if os.environ.get("LITHOFLOW_NODES") and not is_embedded_ray():
        nodes = parse_declared_nodes(os.environ["LITHOFLOW_NODES"])
    return [node for node in nodes if node.get("CPU")]


def parse_declared_nodes(text: str) -> list[NodeResources]:
    """Parse comma-separated node groups, each of the form ``COUNT:CPUS:GPUS:GB``.

    >>> parse_declared_nodes("1:16:0:64,1:8:1:32")[1]
    {'CPU': 8, 'GPU': 1, 'memory': 32000000000}
    """
    if not re.fullmatch(r"(\d{1,4}(:\d+){3},)+", f"{text},"):
        raise InputError(
            f"LITHOFLOW_NODES is {text}; expected COUNT:CPUS:GPUS:GB for each node group, "
            "separated by commas."
        )
    nodes: list[NodeResources] = []
    for group in text.split(","):
        node_count, cpus, gpus, memory_gb = map(int, group.split(":"))
        for _ in range(node_count):
            nodes.append({"CPU": cpus, "GPU": gpus, "memory": memory_gb * _BYTES_PER_GB})
    return nodes


def count_cluster_resource(resource: str) -> int:
    """Return the cluster's total of a resource, such as ``"CPU"`` or ``"GPU"``."""
    return int(sum(node.get(resource, 0) for node in list_node_resources()))


def require_resources(workers: int, cpus_per_worker: int, gpus_per_worker: int) -> None:
    """Check that the workers fit on the cluster, since Ray would otherwise wait indefinitely.

    Raises:
        InputError: If fewer than ``workers`` workers fit.
    """
    amounts = {"CPU": cpus_per_worker, "GPU": gpus_per_worker}
    requested = {resource: amount for resource, amount in amounts.items() if amount}
    max_workers = 0.0
    for node in list_node_resources():
        max_workers += min(
            node.get(resource, 0) // amount for resource, amount in requested.items()
        )

    if max_workers < workers:
        settings = " and ".join(
            f"{resource.lower()}s_per_worker={amount}" for resource, amount in requested.items()
        )
        raise InputError(
            f"workers={workers} with {settings} cannot be scheduled: the cluster's "
            f"{count_cluster_resource('CPU')} CPUs and {count_cluster_resource('GPU')} GPUs fit at "
            f"most {max_workers:g} such workers. Request fewer."
        )


def get_cpus_per_worker(workers: int) -> int:
    """Return the largest CPU count that each of ``workers`` training workers can get on any node.

    A node with GPUs divides its CPUs among at least as many workers as it has GPUs.
    """
    nodes = list_node_resources()
    gpu_nodes = [node for node in nodes if node.get("GPU")]
    workers_per_node = ceil_div(workers, len(gpu_nodes or nodes))
    cpu_count = min(node["CPU"] // max(workers_per_node, node.get("GPU", 0)) for node in nodes)
    return max(int(cpu_count), 1)


def compute_cpus_per_task(resources: TaskResources, item_count: int) -> int:
    """Choose ``num_cpus`` so that the concurrent tasks on a node fit in its memory.

    Long tasks also get the CPUs that would otherwise be idle.
    """
    nodes = [node for node in list_node_resources() if node.get("GPU", 0) >= resources.gpus]
    if resources.gpus == 0:
        nodes = [node for node in nodes if not node.get("GPU")] or nodes
    largest_node = max(nodes, key=lambda node: node["CPU"])
    cpu_count = largest_node["CPU"]

    memory_bytes = largest_node.get("memory", _UNLIMITED_BYTES)
    max_tasks_in_memory = max(memory_bytes // max(resources.memory_bytes, 1), 1)
    min_cpus = math.ceil(cpu_count / max_tasks_in_memory)
    if resources.is_short_task:
        return min_cpus

    tasks_per_node: float = ceil_div(item_count, len(nodes))
    if resources.gpus:
        tasks_per_node = min(tasks_per_node, largest_node["GPU"] // resources.gpus)
    return max(min_cpus, int(cpu_count // tasks_per_node))
