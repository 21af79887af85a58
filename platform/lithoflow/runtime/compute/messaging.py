"""Messages from Ray workers to the driver, the only process that shows progress or logs metrics."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from threading import Event
from typing import Any
from uuid import uuid4

import ray

from lithoflow.errors import LithoflowError

type SendMessage = Callable[[Any], None]
"""Sends a picklable value to the driver. The function itself can be passed to a worker."""

_POLL_INTERVAL_S = 1


class _MessageQueue:
    """The actor that buffers messages, by channel, until the driver polls."""

    def __init__(self) -> None:
        self.messages: dict[str, list[Any]] = {}

    def put(self, channel: str, message: Any) -> None:
        self.messages.setdefault(channel, []).append(message)

    def drain(self, channel: str) -> list[Any]:
        return self.messages.pop(channel, [])


@lru_cache(maxsize=1)
def _get_message_queue(job_id: str, node_id: str) -> Any:
    """Return the job's queue on the driver's node. It is reused, as an actor is slow to start."""
    actor_class = ray.remote(num_cpus=0, label_selector={"ray.io/node-id": node_id})(_MessageQueue)
    return actor_class.remote()


@contextmanager
def open_message_channel(on_message: Callable[[Any], None]) -> Iterator[SendMessage]:
    """Yield a function with which workers send messages to the driver.

    Args:
        on_message: Called with each message, in a background thread of the driver.

    Raises:
        LithoflowError: The first one that a worker sent, in place of Ray's wrapper exception.
    """
    context = ray.get_runtime_context()
    queue = _get_message_queue(context.get_job_id(), context.get_node_id())
    channel = uuid4().hex
    closed = Event()
    worker_errors: list[LithoflowError] = []

    def send_message(message: Any) -> None:
        ray.get(queue.put.remote(channel, message))

    def poll_messages() -> None:
        is_last_poll = False
        while not is_last_poll:
            is_last_poll = closed.wait(_POLL_INTERVAL_S)
            for message in ray.get(queue.drain.remote(channel)):
                if isinstance(message, LithoflowError):
                    worker_errors.append(message)
                else:
                    on_message(message)

    try:
        with ThreadPoolExecutor(1) as pool:
            polling = pool.submit(poll_messages)
            try:
                yield send_message
            finally:
                closed.set()
    except Exception:
        if worker_errors:
            raise worker_errors[0] from None
        raise
    polling.result()


@contextmanager
def forward_errors(send_message: SendMessage) -> Iterator[None]:
    """In a worker, send a ``LithoflowError`` to the driver before it propagates."""
    try:
        yield
    except LithoflowError as error:
        send_message(error)
        raise
