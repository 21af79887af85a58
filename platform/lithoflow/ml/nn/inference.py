"""Running networks for inference."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from lithoflow.threads import limit_threads


class CachedNetworkMixin:
    """Omits the cached ``network`` from a pickle, so each worker builds one for its own device."""

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "network"}


def map_in_threads[T](function: Callable[[Any], T], inputs: Any) -> Iterator[T]:
    """Apply a network to many small inputs, with one of torch's threads for each.

    That is faster than dividing each small layer among the threads, which mostly wait for each
    other. The results keep the order of ``inputs``.
    """
    thread_count = torch.get_num_threads()
    if not 1 < thread_count <= len(inputs) or torch.cuda.is_initialized():
        yield from map(function, inputs)
        return

    def call_on_one_thread(item: Any) -> T:
        with limit_threads(1, include_blas=False):
            return function(item)

    with limit_threads(1, include_blas=False), ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(call_on_one_thread, inputs, buffersize=2 * thread_count)
