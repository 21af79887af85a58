"""Static validation of the cluster configurations and the Dockerfile."""

from pathlib import Path

import kubernetes_validate
import pytest
import ray
import yaml
from dockerfile_parse import DockerfileParser

# Ray has no public interface for validating a cluster configuration.
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import validate_config

from lithoflow.runtime.compute.resources import parse_declared_nodes

REPOSITORY = Path(__file__).parents[2]
CONFIG_MAP, RAY_CLUSTER = yaml.safe_load_all((REPOSITORY / "cluster/kuberay.yaml").read_text())
KUBERNETES_VERSION = "1.33"


def assert_scales_from_zero_to_64_gpus(config, declared_nodes):
    """Validate an autoscaler config, and check that ``LITHOFLOW_NODES`` lists its workers."""
    validate_config(config)
    worker_groups = dict(config["available_node_types"])
    head_group = worker_groups.pop(config["head_node_type"])
    assert head_group["resources"].get("CPU", 0) == 0
    assert {group["min_workers"] for group in worker_groups.values()} == {0}

    expected_nodes = []
    for group in worker_groups.values():
        resources = group["resources"]
        expected_nodes += [(resources["CPU"], resources.get("GPU", 0))] * group["max_workers"]
    assert sum(gpu_count for _, gpu_count in expected_nodes) == 64
    nodes = [(node["CPU"], node["GPU"]) for node in parse_declared_nodes(declared_nodes)]
    assert nodes == expected_nodes


def test_cluster_yaml_matches_ray_schema():
    config = yaml.safe_load((REPOSITORY / "cluster.yaml").read_text())
    declared_nodes = config["docker"]["run_options"][-1].split("=")[1]
    assert_scales_from_zero_to_64_gpus(config, declared_nodes)
    assert config["auth_mode"] == "token"
    for group_name in ("cpu", "gpu"):
        node_config = config["available_node_types"][group_name]["node_config"]
        assert node_config["InstanceMarketOptions"] == {"MarketType": "spot"}
    with pytest.raises(Exception, match="max_wrkers"):
        validate_config(config | {"max_wrkers": 1})


def test_kuberay_cluster_loads_in_ray_autoscaler():
    metadata = RAY_CLUSTER["metadata"] | {"namespace": "default"}
    config = _derive_autoscaling_config_from_ray_cr(RAY_CLUSTER | {"metadata": metadata})
    assert_scales_from_zero_to_64_gpus(config, CONFIG_MAP["data"]["LITHOFLOW_NODES"])
    assert RAY_CLUSTER["spec"]["authOptions"] == {"mode": "token"}
    assert RAY_CLUSTER["spec"]["rayVersion"] == ray.__version__


def test_kuberay_pods_and_config_map_match_kubernetes_schema():
    groups = [RAY_CLUSTER["spec"]["headGroupSpec"], *RAY_CLUSTER["spec"]["workerGroupSpecs"]]
    pods = [{"apiVersion": "v1", "kind": "Pod", **group["template"]} for group in groups]
    for resource in [CONFIG_MAP, *pods]:
        kubernetes_validate.validate(resource, KUBERNETES_VERSION, strict=True)

    invalid_pod = pods[0] | {"spec": {"container": []}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(invalid_pod, KUBERNETES_VERSION, strict=True)


def test_dockerfile_copies_all_source_roots():
    with (REPOSITORY / "cluster/Dockerfile").open("rb") as file:
        parser = DockerfileParser(fileobj=file)
        steps = parser.structure
        variables = parser.envs
    instructions = {step["instruction"] for step in steps}
    assert instructions == {"COMMENT", "ARG", "FROM", "RUN", "COPY", "ENV"}

    copied_paths = set()
    for step in steps:
        if step["instruction"] == "COPY":
            copied_paths.update(step["value"].split()[:-1])
    assert all((REPOSITORY / path).exists() for path in copied_paths)
    source_roots = {path.parts[-3] for path in REPOSITORY.glob("*/lithoflow*/__init__.py")}
    assert source_roots < copied_paths
    assert variables["RAY_AUTH_MODE"] == "token"
