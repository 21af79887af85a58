"""The executor behind ``learn``."""

from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.porous.processing.lbm.devices import is_cuda_available


class LocalSolverExecutor(LocalExecutor):
    """A local executor whose simulations can use this machine's GPU."""

    def count_gpus(self) -> int:
        return int(is_cuda_available())
