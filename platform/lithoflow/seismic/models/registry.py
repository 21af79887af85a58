"""The network architectures, by ``kind``."""

from collections.abc import Callable
from functools import partial

from lithoflow.seismic.models.compact_unet import CompactUNetPair
from lithoflow.seismic.models.config import ArchitectureConfig, NetworkKind
from lithoflow.seismic.models.pyramid_unet import PyramidUNet
from lithoflow.seismic.models.sliding_window import SlidingWindowNetwork

NetworkBuilder = Callable[[ArchitectureConfig, int], SlidingWindowNetwork]

NETWORK_BUILDERS: dict[NetworkKind, NetworkBuilder] = {
    "compact": CompactUNetPair.from_config,
    "pyramid": partial(PyramidUNet.from_config, pyramid_pooling=True),
    "control": partial(PyramidUNet.from_config, pyramid_pooling=False),
}


def build_network(config: ArchitectureConfig, class_count: int) -> SlidingWindowNetwork:
    """Build an untrained network with ``class_count`` outputs."""
    return NETWORK_BUILDERS[config.kind](config, class_count)
