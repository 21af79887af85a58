"""The super-resolution networks, by the value of ``ArchitectureConfig.kind``."""

from lithoflow.micrograph.models.base import SuperResolutionNetwork
from lithoflow.micrograph.models.compact import CompactNetwork
from lithoflow.micrograph.models.config import ArchitectureConfig
from lithoflow.micrograph.models.published import PublishedNetwork

NETWORK_TYPES: dict[str, type[SuperResolutionNetwork]] = {
    "compact": CompactNetwork,
    "published": PublishedNetwork,
}


def build_network(config: ArchitectureConfig, ndim: int, scale: int) -> SuperResolutionNetwork:
    """Build a randomly initialised network for images (``ndim=2``) or volumes (``ndim=3``)."""
    return NETWORK_TYPES[config.kind].from_config(config, ndim, scale)
