import pytest

from lithoflow.runtime.environment import override_environment
from stack import Stack, list_missing_programs


@pytest.fixture(scope="package")
def services(tmp_path_factory):
    """The local cluster of ``cluster/stack.py``, which may be stopped or partly killed."""
    if missing_programs := list_missing_programs():
        pytest.skip(f"{', '.join(missing_programs)} not installed: make stack-install")
    stack = Stack(tmp_path_factory.mktemp("stack"))
    yield stack
    stack.stop()


@pytest.fixture
def stack(services):
    """The local cluster with all services running, and this process configured as its client."""
    services.start()
    with override_environment(services.environment):
        yield services
