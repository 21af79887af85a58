"""The gateway's cache of the model registry. Cached models are served during a registry outage."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import ray

from lithoflow.errors import InputError, UnknownModelError
from lithoflow.runtime.tracking.registry import Registry
from lithoflow_serving.messages import ModelRef, ServiceUnavailableError
from lithoflow_serving.model_details import load_model_details

_REFRESH_AFTER_S = 1  # An older entry is still returned, and is refreshed in the background.
_STALE_AFTER_S = 2  # For an older entry, a request waits for the refresh,
_REFRESH_TIMEOUT_S = 2  # until this long after the refresh started.
_MAX_ENTRIES = 256
_MAX_ARTIFACTS = 32

_logger = logging.getLogger(__name__)

type _CacheKey = tuple[str, str]
"""The kind of query, and the model reference."""


@dataclass
class _CacheEntry:
    """The result of one registry query. Times are those of ``time.monotonic``.

    Attributes:
        value: The last result, or None before the first one.
        error: The error to raise instead of returning ``value``.
        refreshed_at: When the last refresh ended.
        refresh_task: The running refresh, if there is one.
        refresh_started_at: When the last refresh started.
    """

    value: Any = None
    error: Exception | None = None
    refreshed_at: float = 0
    refresh_task: asyncio.Task[None] | None = None
    refresh_started_at: float = 0


class RegistryCache:
    """A least-recently-used cache of registry queries, which refreshes them in the background.

    Its methods raise UnknownModelError for a reference that matches no version, and
    ServiceUnavailableError if the registry is unreachable and the result is not cached.

    Attributes:
        is_registry_reachable: Whether the registry responded to the last query.
    """

    def __init__(self) -> None:
        self.is_registry_reachable = True
        self._registry: Registry | None = None
        self._entries = OrderedDict[_CacheKey, _CacheEntry]()
        self._download_model_cached = lru_cache(_MAX_ARTIFACTS)(self._download_model)

    async def resolve_model(self, reference: str) -> ModelRef:
        """Return the version of a reference. It changes only once the new one is downloaded."""
        return await self._get_value(("model", reference), lambda: self._fetch_model(reference))

    async def list_versions(self) -> list[dict[str, Any]]:
        """List every registered version."""
        return await self._get_value(("versions", ""), self._fetch_versions)

    async def get_details(self, reference: str) -> dict[str, Any]:
        """Return the scores and the lineage of a version."""
        return await self._get_value(
            ("details", reference), lambda: load_model_details(self._get_registry(), reference)
        )

    async def _get_value[T](self, key: _CacheKey, fetch: Callable[[], T]) -> T:
        """Return a cached value, and call ``fetch`` in a thread if it is missing or old."""
        now = time.monotonic()
        entry = self._entries.setdefault(key, _CacheEntry())
        self._entries.move_to_end(key)

        if entry.refresh_task is None and now > entry.refreshed_at + _REFRESH_AFTER_S:
            entry.refresh_task = asyncio.create_task(self._refresh_entry(key, entry, fetch))
            entry.refresh_started_at = now

        # Requests share the task, so the cancellation of one request must not cancel it.
        if entry.refresh_task is not None:
            is_stale = entry.refresh_started_at > entry.refreshed_at + _STALE_AFTER_S
            if entry.value is None:
                await asyncio.shield(entry.refresh_task)
            elif is_stale and self.is_registry_reachable:
                timeout_s = entry.refresh_started_at + _REFRESH_TIMEOUT_S - now
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(entry.refresh_task), timeout_s)

        if entry.error is not None:
            raise entry.error
        value: T = entry.value
        return value

    async def _refresh_entry(
        self, key: _CacheKey, entry: _CacheEntry, fetch: Callable[[], Any]
    ) -> None:
        """Update an entry. A failure keeps the previous value, unless the model was deleted."""
        try:
            entry.value = await asyncio.to_thread(fetch)
            self.is_registry_reachable = True
        except UnknownModelError as error:
            entry.error = error
        except Exception as error:  # Each type of tracking store raises its own exceptions.
            _logger.warning("The registry query %s failed: %r", key, error)
            # After connecting, an InputError concerns the model and not the registry.
            is_connected = self._registry is not None
            self.is_registry_reachable = is_connected and isinstance(error, InputError)
            if entry.value is None:
                entry.error = error if self.is_registry_reachable else _create_outage_error(key)

        entry.refresh_task = None
        entry.refreshed_at = time.monotonic()
        if entry.error is not None:
            self._entries.pop(key, None)
        elif len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)

    def _get_registry(self) -> Registry:
        """Connect on first use, so that the gateway can start during a registry outage."""
        if self._registry is None:
            self._registry = Registry()
        return self._registry

    def _fetch_model(self, reference: str) -> ModelRef:
        version = self._get_registry().find_mlflow_version(reference)
        uri = f"models:/{version.name}/{version.version}"
        return self._download_model_cached(uri, version.run_id)

    def _download_model(self, uri: str, run_id: str | None) -> ModelRef:
        """Put the artifact of a version in Ray's object store.

        ``run_id`` is only part of the cache key: a deleted name reuses its version numbers.
        """
        registry = self._get_registry()
        artifact = registry.load_artifact(registry.find_version(uri))
        return ModelRef(uri, artifact.field, ray.put(artifact))

    def _fetch_versions(self) -> list[dict[str, Any]]:
        return [asdict(version) for version in self._get_registry().list_versions()]


def _create_outage_error(key: _CacheKey) -> ServiceUnavailableError:
    _, reference = key
    subject = reference or "the list of models"
    return ServiceUnavailableError(
        f"The model registry is unreachable, and {subject} is not cached. Retry later."
    )
