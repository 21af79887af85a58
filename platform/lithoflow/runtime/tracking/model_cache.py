"""Loading of a model from the local registry without importing MLflow.

Importing MLflow takes longer than most predictions, so the result of each look-up is cached until
the SQLite store changes.
"""

import json
from contextlib import suppress
from pathlib import Path

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_digest, get_file_signature
from lithoflow.ml.predictor import Predictor
from lithoflow.runtime.storage.path import StoragePath, get_home_directory
from lithoflow.runtime.tracking.client import get_local_tracking_uri, tracking_uri

_CACHE_DIRECTORY = "recalled"  # in the home directory


def load_cached_model(reference: str) -> tuple[str, Predictor]:
    """Return the URI and the predictor of a model version.

    Args:
        reference: ``name`` (its champion), ``name/3`` or ``name@alias``.

    Raises:
        InputError: If the version does not exist or cannot be loaded.
    """
    from lithoflow.fields import load_predictor  # imports pydantic

    cache_file = get_home_directory() / _CACHE_DIRECTORY / compute_digest(reference)
    store_signatures = _get_store_signatures()
    with suppress(OSError, InputError):
        cached_signatures, uri, directory = json.loads(cache_file.read_bytes())
        if store_signatures and store_signatures == cached_signatures:
            return uri, load_predictor(Path(directory))

    from lithoflow.runtime.tracking.registry import ARTIFACT_DIRECTORY, Registry

    registry = Registry()
    version = registry.find_version(reference)
    if store_signatures:
        download_uri = registry.get_download_uri(version)
        if download_uri.startswith("file:"):
            directory = str(Path.from_uri(download_uri) / ARTIFACT_DIRECTORY)
            entry = [store_signatures, version.uri, directory]
            StoragePath.from_location(cache_file).write(json.dumps(entry).encode())
    return version.uri, registry.load_predictor(version)


def _get_store_signatures() -> list[str]:
    """Return the signatures of the SQLite files, or none if another store is in use."""
    if tracking_uri() != get_local_tracking_uri():
        return []
    return [get_file_signature(file) for file in get_home_directory().glob("mlflow.db*")]
