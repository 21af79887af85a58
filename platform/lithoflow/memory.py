"""Checks that reject work which cannot fit in memory, before it starts."""

import math
from contextvars import ContextVar

import psutil

from lithoflow.errors import TooLargeError

memory_limit_bytes = ContextVar("memory_limit_bytes", default=math.inf)
"""The memory that one step may allocate. The server sets it for each request."""

_NEGLIGIBLE_BYTES = 2**24  # Below this, querying the system costs more than it protects.


def has_memory_for(required_bytes: int) -> bool:
    """Return whether an allocation fits both ``memory_limit_bytes`` and the free memory."""
    if required_bytes > memory_limit_bytes.get():
        return False
    if required_bytes <= _NEGLIGIBLE_BYTES:
        return True
    return required_bytes <= psutil.virtual_memory().available


def require_memory(required_bytes: int, operation: str, suggestion: str) -> None:
    """Raise a TooLargeError, with both amounts, unless ``required_bytes`` are available."""
    if not has_memory_for(required_bytes):
        available_bytes = min(psutil.virtual_memory().available, memory_limit_bytes.get())
        raise TooLargeError(
            f"{operation} needs {required_bytes / 1e9:.1f} GB of memory, and "
            f"{available_bytes / 1e9:.1f} GB is available. {suggestion}"
        )
