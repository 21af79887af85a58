import os
from pathlib import Path

import pytest
from hypothesis import settings

from lithoflow.runtime import gc_tuning  # noqa: F401

pytest_plugins = [
    "fixtures.fracture",
    "fixtures.micrograph",
    "fixtures.porous",
    "fixtures.registry",
    "fixtures.seismic",
    "fixtures.strata",
]

# Two pytest processes share the cores, so idle threads must not spin, and Ray workers keep normal
# priority.
os.environ.update(OMP_WAIT_POLICY="passive", RAY_worker_niceness="0")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run all tests that need Ray in one xdist process, which keeps Ray and the trained models."""
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("ray"))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """An isolated LITHOFLOW_HOME, whose path is longer than a Unix socket allows."""
    path = tmp_path_factory.mktemp("home") / ("deep é subdir " * 9).strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITHOFLOW_HOME", str(path))
        for name in "MLFLOW_TRACKING_URI", "LITHOFLOW_STORAGE", "RAY_ADDRESS", "LITHOFLOW_CPUS":
            patch.delenv(name, raising=False)
        yield path


@pytest.fixture(scope="session")
def public_data():
    if "LITHOFLOW_TEST_DATA" not in os.environ:
        pytest.skip("LITHOFLOW_TEST_DATA is not set")
    return Path(os.environ["LITHOFLOW_TEST_DATA"])


@pytest.fixture(scope="session")
def cluster(home):
    """One embedded Ray for all tests, with more CPUs than a small machine has."""
    from lithoflow.runtime.compute.session import open_ray_session

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITHOFLOW_CPUS", "3")
        patch.setenv("PYTHONPATH", str(Path(__file__).parent))
        with open_ray_session():
            yield
