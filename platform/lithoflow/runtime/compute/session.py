"""Ray sessions: embedded and bound to loopback, or connected to the cluster at ``RAY_ADDRESS``."""

import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import ray

from lithoflow.errors import InputError
from lithoflow.runtime.compute.ray_patches import get_temp_directory_option, patch_embedded_startup
from lithoflow.runtime.compute.resources import EMBEDDED_DIRECTORY_VARIABLE
from lithoflow.runtime.environment import override_environment
from lithoflow.runtime.error_translation import translate_infrastructure_errors

# Ray reads the token once per process, so every session in a process must use the same one.
_AUTH_TOKEN = secrets.token_hex(32)

_SESSION_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ctrl-C would stop only the search, and the run would continue.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # An autoscaler adds nodes only for pending trials.
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}
_EMBEDDED_VARIABLES = {
    # On every operating system, this binds Ray to loopback and skips its route lookup.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Other users of this machine can also connect to loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_preload_python_modules": "lithoflow.runtime.gc_tuning",
    # The watcher is an extra process that waits for a cloud provider's preemption notice.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # Without a dashboard, nothing reads metrics or task events.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


@contextmanager
def open_ray_session() -> Iterator[None]:
    """Make Ray available within the block.

    A Ray that the caller has initialised is used as it is. Otherwise this connects to
    ``RAY_ADDRESS`` if that is set, or starts an embedded Ray and stops it after the block.

    Raises:
        InputError: If ``LITHOFLOW_CPUS`` is invalid, or a node fails the preflight check.
    """
    with override_environment(_SESSION_VARIABLES), translate_infrastructure_errors():
        if ray.is_initialized():
            yield
        elif os.environ.get("RAY_ADDRESS"):
            # Only a cluster needs the check, and the storage and HTTP clients that it imports.
            from lithoflow.runtime.compute.preflight import check_nodes

            with _initialise_ray():
                check_nodes()
                yield
        else:
            with _start_embedded_ray():
                yield


@contextmanager
def preserve_signal_handler(signal_number: signal.Signals) -> Iterator[None]:
    """Restore the Python handler of a signal after a block in which Ray replaces it."""
    handler = signal.getsignal(signal_number)
    try:
        yield
    finally:
        if callable(handler) and signal.getsignal(signal_number) is not handler:
            signal.signal(signal_number, handler)


@contextmanager
def _start_embedded_ray() -> Iterator[None]:
    cpu_count = _read_cpu_limit()
    os.environ.setdefault("RAY_AUTH_TOKEN", _AUTH_TOKEN)
    existing_processes = _list_descendant_processes()

    # Ray creates its Unix sockets in this directory, and a socket path is limited to 107 bytes.
    short_root = "/tmp" if os.name == "posix" else None
    with (
        TemporaryDirectory(prefix="lithoflow-", dir=short_root) as directory,
        override_environment(_EMBEDDED_VARIABLES | {EMBEDDED_DIRECTORY_VARIABLE: directory}),
        patch_embedded_startup(),
    ):
        try:
            _initialise_ray("local", num_cpus=cpu_count, **get_temp_directory_option(directory))
            yield
        finally:
            _shut_down_ray(_list_descendant_processes() - existing_processes)


def _read_cpu_limit() -> int | None:
    """Return ``LITHOFLOW_CPUS``, or None to let Ray detect the CPU count."""
    text = os.environ.get("LITHOFLOW_CPUS")
    if not text:
        return None
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"LITHOFLOW_CPUS is {text!r}; expected a positive integer.")
    return int(text)


def _list_descendant_processes() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _initialise_ray(*arguments: Any, **options: Any) -> Any:
    """Call ``ray.init``, whose SIGTERM handler would exit without printing the resume command."""
    with preserve_signal_handler(signal.SIGTERM):
        return ray.init(*arguments, **options)


def _shut_down_ray(processes: set[psutil.Process]) -> None:
    """Shut Ray down and kill its workers, which would otherwise exit only after a delay."""
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                # The resource tracker belongs to Python's multiprocessing module, not to Ray.
                if "resource_tracker" not in " ".join(process.cmdline()):
                    process.kill()
