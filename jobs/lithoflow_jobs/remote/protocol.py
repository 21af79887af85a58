"""The messages between the machine that submits a job and the job's entry point."""

from typing import Any

from pydantic import BaseModel

from lithoflow.runtime.storage.path import STORAGE_SCHEME, StoragePath

OUTCOME_PREFIX = "lithoflow-outcome: "
"""Starts the log line that holds the outcome of a job."""


class JobRequest(BaseModel):
    """The command that a job executes.

    Attributes:
        arguments: The fields of the command, in which local paths are replaced by URIs.
        working_directory_uri: Where to upload what the command writes to its working directory.
        uses_shared_storage: Whether outputs return through the storage, which both sides must see.
    """

    job_id: str
    command_name: str
    arguments: dict[str, Any]
    working_directory_uri: str | None
    uses_shared_storage: bool


class JobOutcome(BaseModel):
    """The result of a job's command, its error, or both if only some of its inputs failed."""

    values: dict[str, Any] | None = None
    lines: list[str] = []
    error: str | None = None
    is_input_error: bool = False


def get_delivery_uri(job_id: str) -> str:
    """Return the directory in the storage through which a job's outputs return."""
    return f"{STORAGE_SCHEME}deliveries/{job_id}"


def get_marker_path(job_id: str) -> StoragePath:
    """Return the file by which each side verifies that it sees the other's storage."""
    return StoragePath.from_location(f"{get_delivery_uri(job_id)}/ticket")


def get_outcome_path(job_id: str) -> StoragePath:
    """Return the file that holds the outcome of a job with shared storage."""
    return StoragePath.from_location(f"{STORAGE_SCHEME}results/{job_id}.json")
