"""Thread limits, and a pool that runs compiled kernels on consecutive index ranges."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

_thread_limit = ContextVar[int | None]("thread_limit", default=None)


def get_thread_count() -> int:
    """Return the limit of ``limit_threads``, else ``NUMBA_NUM_THREADS`` or the usable cores."""
    return _thread_limit.get() or int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def limit_threads(thread_count: int, *, include_blas: bool = True) -> Iterator[None]:
    """Limit the threads of lithoflow's kernels and of OpenMP, which torch uses, within a block.

    These limits apply to the calling thread only, unlike ``torch.set_num_threads``.

    Args:
        thread_count: The limit.
        include_blas: Whether to limit BLAS too. Its limit is process-wide, so concurrent threads
            must pass False.
    """
    torch = sys.modules.get("torch")
    if torch:
        torch.get_num_threads()  # A thread's first call into torch would overwrite the limit.
    libraries = ThreadpoolController() if include_blas else _find_openmp(torch is not None)
    token = _thread_limit.set(thread_count)
    try:
        with libraries.limit(limits=thread_count):
            yield
    finally:
        _thread_limit.reset(token)


def compute_dot_product(left: NDArray[Any], right: NDArray[Any]) -> float:
    """Multiply two vectors without BLAS, whose idle threads spin and slow down the kernels."""
    return float(np.einsum("i,i", left, right))


class KernelThreadPool(ThreadPoolExecutor):
    """The threads of one computation, so that several computations can run concurrently."""

    def __init__(self, threads: int | None = None) -> None:
        self.thread_count = threads or get_thread_count()
        super().__init__(self.thread_count)

    def map_ranges[T](self, kernel: Callable[..., T], count: int, *args: object) -> list[T]:
        """Call ``kernel(start, stop, *args)`` in parallel on ranges that cover ``range(count)``.

        The ranges depend only on ``count`` and the thread count. The kernel must release the GIL.
        """
        range_count = max(min(self.thread_count, count), 1)
        bounds = [count * index // range_count for index in range(range_count + 1)]
        first_range, *other_ranges = pairwise(bounds)
        futures = [self.submit(kernel, start, stop, *args) for start, stop in other_ranges]
        return [kernel(*first_range, *args), *(future.result() for future in futures)]


@cache
def _find_openmp(is_torch_loaded: bool) -> Any:
    """Scan the loaded libraries once, and again after torch has loaded its own OpenMP."""
    return ThreadpoolController().select(user_api="openmp")
