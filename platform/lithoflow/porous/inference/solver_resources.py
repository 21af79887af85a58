"""The device and the resources of a task that runs the solver."""

from lithoflow.errors import InputError
from lithoflow.ml.executor import Executor, TaskResources
from lithoflow.porous.processing.lbm.devices import AUTO_MIN_CELLS, Device, is_cuda_installed
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory


def select_solver_resources(
    executor: Executor, device: Device, memory_bytes: int
) -> tuple[Device, TaskResources]:
    """Choose the solver's device, and the resources that each task reserves.

    A task gets a GPU if ``device`` is "cuda", or if it is "auto", the samples are large and the
    executor has a GPU.

    Raises:
        InputError: If ``device`` is "cuda" and the executor has no GPU.
    """
    gpu_resources = TaskResources(memory_bytes, gpus=1)
    if device == "cuda":
        if not executor.count_gpus():
            raise InputError("The device is cuda, but no GPU is available. Use the device cpu.")
        return device, gpu_resources

    is_large = memory_bytes >= estimate_solver_memory(AUTO_MIN_CELLS, 0)
    if device == "auto" and is_large and executor.count_gpus() and is_cuda_installed():
        return device, gpu_resources
    return "cpu", TaskResources(memory_bytes)
