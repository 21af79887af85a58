"""Release of the arrays that numba's compiler would keep alive after a call.

The solver creates no reference cycles, but the compiler can: it stores the exception of each
overload that it rejects, whose traceback refers to its frames, and through ``f_back`` to those of
all its callers. A call that compiles a kernel then leaves its local arrays, which can be gigabytes,
to the cyclic garbage collector, and an idle server may not run that for a long time. Loading a
kernel from numba's cache creates no such cycle.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from numba.core.event import Event, Listener, register


class _CompilationCounter(Listener):  # type: ignore[misc]
    """Counts the functions that numba has compiled in this process."""

    def __init__(self) -> None:
        self.count = 0

    def on_start(self, event: Event) -> None:
        pass

    def on_end(self, event: Event) -> None:
        self.count += 1


_COUNTER = _CompilationCounter()
register("numba:compile", _COUNTER)


@cache
def record_cuda_compilation() -> None:
    """Count the first GPU solve of a process as a compilation.

    CUDA kernels are not cached on disk, and numba-cuda does not send numba's events.
    """
    _COUNTER.count += 1


@contextmanager
def release_compiler_frames() -> Iterator[None]:
    """Collect the compiler's reference cycles on exit, only if a kernel was compiled."""
    initial_count = _COUNTER.count
    try:
        yield
    finally:
        if _COUNTER.count != initial_count:
            gc.collect()
