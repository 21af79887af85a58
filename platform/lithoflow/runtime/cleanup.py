"""Detection of stored files that no run or model refers to.

Detection is conservative: a path whose owner cannot be determined is never listed.
"""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Run as MlflowRun
from mlflow.exceptions import MlflowException

from lithoflow.runtime.storage.path import StoragePath, get_storage_root
from lithoflow.runtime.storage.staging import get_mirror_root
from lithoflow.runtime.tracking.client import create_client
from lithoflow.runtime.tracking.lineage import PARENT_RUN_TAG, list_evaluation_run_ids
from lithoflow.runtime.tracking.run import OWNER_FILE

# For this long, a job may still be queued, be resumed, or have its results collected.
_RETENTION_S = 7 * 24 * 3600
_VERSIONS_PER_PAGE = 1000
_TEMPORARY_DIRECTORIES = ("predictions", "deliveries", "results", "probes")

_RUN_ID = re.compile(r"[0-9a-f]{32}")
_INPUT_MANIFEST_NAME = re.compile(r"[0-9a-f]{64}\.json")
# A UUID or digest, a job id, or the temporary file of an atomic write.
_GENERATED_NAME = re.compile(
    r"(([0-9a-f]{32}){1,2}|lithoflow-[0-9a-f]{12})(\.json)?|_[0-9a-f]{32}-.*"
)


class UnreferencedPath(NamedTuple):
    """A file or directory that can be deleted, with its total size and the reason."""

    path: StoragePath
    size_bytes: int
    reason: str


class _RunDirectory(NamedTuple):
    """A run's directory in the storage, the digests of its staged inputs, and its status."""

    path: StoragePath
    input_digests: list[str]
    status: str


def find_unreferenced_paths() -> Iterator[UnreferencedPath]:
    """Yield the paths in the storage and in this machine's input mirror that can be deleted."""
    client = create_client()
    root = get_storage_root()
    run_directories = [
        _inspect_run_directory(client, path)
        for path in root.list_entries()
        if _RUN_ID.fullmatch(path.name)
    ]
    # A run registers its model before it finishes, so the versions are listed after the statuses.
    referenced_run_ids = _list_referenced_run_ids(client)

    referenced_inputs: set[str] = set()
    for path, input_digests, status in run_directories:
        if path.name not in referenced_run_ids and status in ("DELETED", "FINISHED"):
            yield _describe_path(path, f"its run is {status.lower()}, and no model refers to it")
            continue
        referenced_inputs.update(input_digests)
        if status == "FINISHED":
            yield from _find_intermediate_results(path)

    yield from _find_unreferenced_uploads(root / "inputs", referenced_inputs)
    for name in _TEMPORARY_DIRECTORIES:
        for path in filter(_is_expired, _list_generated_entries(root / name)):
            yield _describe_path(path, f"{name} older than a week")
    yield from _find_expired_mirrors()


def _inspect_run_directory(client: MlflowClient, path: StoragePath) -> _RunDirectory:
    owner_file = path / OWNER_FILE
    owner = json.loads(owner_file.read()) if owner_file.exists() else {}
    return _RunDirectory(path, owner.get("inputs", []), _get_run_status(client, path.name, owner))


def _get_run_status(client: MlflowClient, run_id: str, owner: dict[str, Any]) -> str:
    """Return MLflow's status of a run, ``DELETED`` or ``UNKNOWN``.

    A run that this store lacks may belong to another store that shares the storage. It counts as
    deleted only if its experiment, identified by id and creation time, is in this store.
    """
    if run := _find_run(client, run_id):
        return "DELETED" if run.info.lifecycle_stage == "deleted" else str(run.info.status)
    with suppress(MlflowException, KeyError):
        experiment_id, creation_time = owner["experiment"]
        if client.get_experiment(experiment_id).creation_time == creation_time:
            return "DELETED"
    return "UNKNOWN"


def _find_run(client: MlflowClient, run_id: str) -> MlflowRun | None:
    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    return None


def _list_referenced_run_ids(client: MlflowClient) -> set[str]:
    """Return the runs that created or evaluated a version, and their fine-tuning ancestors."""
    run_ids: set[str] = set()
    page_token = None
    while page_token != "":
        page = client.search_model_versions(max_results=_VERSIONS_PER_PAGE, page_token=page_token)
        for version in page:
            run_ids.update(list_evaluation_run_ids(version.tags))
            run_id = version.run_id
            while run_id and run_id not in run_ids:
                run_ids.add(run_id)
                run = _find_run(client, run_id)
                run_id = run.data.tags.get(PARENT_RUN_TAG) if run else None
        page_token = page.token or ""
    return run_ids


def _find_intermediate_results(run_directory: StoragePath) -> Iterator[UnreferencedPath]:
    """Yield everything in a finished run's directory except its owner file and its data sets."""
    for path in run_directory.list_entries():
        if path.name != OWNER_FILE and not (path / "_manifest.json").exists():
            yield _describe_path(path, "checkpoints or trials of a finished run")


def _find_unreferenced_uploads(
    inputs_directory: StoragePath, referenced_inputs: set[str]
) -> Iterator[UnreferencedPath]:
    """Yield the expired manifests that no run refers to, then the blobs that no manifest lists."""
    entries = _list_generated_entries(inputs_directory)
    manifests = [path for path in entries if _INPUT_MANIFEST_NAME.fullmatch(path.name)]
    blobs = [path for path in entries if not _INPUT_MANIFEST_NAME.fullmatch(path.name)]

    referenced_blobs: set[str] = set()
    for manifest in manifests:
        if manifest.name.removesuffix(".json") not in referenced_inputs and _is_expired(manifest):
            yield _describe_path(manifest, "an input manifest that no run refers to")
        else:
            file_versions = json.loads(manifest.read())["files"].values()
            referenced_blobs.update(version.get("sha256") for version in file_versions)

    for blob in blobs:
        if blob.name not in referenced_blobs and _is_expired(blob):
            yield _describe_path(blob, "an upload that no run refers to")


def _find_expired_mirrors() -> Iterator[UnreferencedPath]:
    """Yield local copies of staged inputs. Each use updates the directory's modification time."""
    for path in _list_generated_entries(StoragePath.from_location(get_mirror_root())):
        info = path.get_info()
        if not info.is_file and _is_before_retention_period(info.mtime_ns):
            yield _describe_path(path, "a local copy of staged inputs, unused for over a week")


def _list_generated_entries(directory: StoragePath) -> list[StoragePath]:
    """List the entries with names that lithoflow generates, since users may store files there."""
    return [path for path in directory.list_entries() if _GENERATED_NAME.fullmatch(path.name)]


def _is_expired(path: StoragePath) -> bool:
    files = path.list_files()
    return bool(files) and all(_is_before_retention_period(file.mtime_ns) for file in files)


def _is_before_retention_period(mtime_ns: int) -> bool:
    return mtime_ns / 1e9 < time.time() - _RETENTION_S


def _describe_path(path: StoragePath, reason: str) -> UnreferencedPath:
    return UnreferencedPath(path, sum(file.size for file in path.list_files()), reason)
