import pytest

from lithoflow.errors import InputError
from lithoflow.runtime.compute.resources import require_resources


@pytest.mark.parametrize(
    ("workers", "cpus", "gpus", "max_workers"), [(4, 1, 0, 3), (2, 2, 0, 1), (3, 1, 64, 0)]
)
def test_require_resources_rejects_unschedulable_workers(cluster, workers, cpus, gpus, max_workers):
    with pytest.raises(InputError, match=f"fit at most {max_workers} such workers"):
        require_resources(workers, cpus, gpus)
