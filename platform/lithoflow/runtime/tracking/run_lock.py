"""Mutual exclusion for a run, so that it is not resumed while it is still running.

MLflow's status cannot serve as the lock, because a killed run stays RUNNING.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_digest
from lithoflow.runtime.storage.path import get_home_directory

HEARTBEAT_TAG = "heartbeat"
"""The run tag whose value is ``<machine id> <Unix time in seconds>``."""

_HEARTBEAT_INTERVAL_S = 20
_HEARTBEAT_TIMEOUT_S = 3 * _HEARTBEAT_INTERVAL_S
_MACHINE_ID_LENGTH = 12


@contextmanager
def acquire_run_lock(client: MlflowClient, run_id: str) -> Iterator[None]:
    """Lock a run within the block: by a file on this machine, and by a heartbeat for others.

    Raises:
        InputError: If another process is executing the run.
    """
    machine_id = compute_digest([socket.gethostname(), get_home_directory()])[:_MACHINE_ID_LENGTH]
    released = Event()

    def send_heartbeats() -> None:
        while True:
            with suppress(MlflowException):
                client.set_tag(run_id, HEARTBEAT_TAG, f"{machine_id} {time.time():.0f}")
            if released.wait(_HEARTBEAT_INTERVAL_S):
                return

    error = InputError(f"Run {run_id} is still running. Wait for it to finish, or stop it.")
    try:
        lock = FileLock(get_home_directory() / "locks" / run_id, timeout=0).acquire()
    except Timeout:
        raise error from None

    with lock:
        if _is_running_on_other_machine(client, run_id, machine_id):
            error.add_note(f"If it has just crashed, retry in {_HEARTBEAT_TIMEOUT_S} s.")
            raise error
        Thread(target=send_heartbeats, daemon=True).start()
        try:
            yield
        finally:
            released.set()


def _is_running_on_other_machine(client: MlflowClient, run_id: str, machine_id: str) -> bool:
    run = client.get_run(run_id)
    sender_id, timestamp_s = run.data.tags.get(HEARTBEAT_TAG, f"{machine_id} 0").split()
    return (
        run.info.status == "RUNNING"
        and sender_id != machine_id
        and time.time() < int(timestamp_s) + _HEARTBEAT_TIMEOUT_S
    )
