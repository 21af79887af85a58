from typing import get_args

from lithoflow.seismic.models.config import NetworkKind
from lithoflow.seismic.models.registry import NETWORK_BUILDERS


def test_registry_has_builder_for_every_network_kind():
    assert set(NETWORK_BUILDERS) == set(get_args(NetworkKind))
