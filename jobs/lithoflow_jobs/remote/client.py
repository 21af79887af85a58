"""Submitting a command as a Ray job, following its log, and downloading its outputs."""

import json
import re
import sys
from pathlib import Path
from uuid import uuid4

from lithoflow.errors import InputError, LithoflowError
from lithoflow.io.atomic import check_parent_writable, write_directory_atomically
from lithoflow.io.paths import is_uri
from lithoflow.runtime.compute.job_client import JobClient
from lithoflow.runtime.storage.path import StoragePath, get_home_directory, get_storage_root
from lithoflow.runtime.storage.staging import replace_paths, upload_input
from lithoflow_jobs.commands.base import Command, CommandResult
from lithoflow_jobs.remote.protocol import (
    OUTCOME_PREFIX,
    JobOutcome,
    JobRequest,
    get_delivery_uri,
    get_marker_path,
    get_outcome_path,
)
from lithoflow_jobs.remote.transfer import (
    check_no_credentials,
    check_targets_unused,
    copy_tree,
    list_sidecar_files,
)

_RAY_LOG_LINES = re.compile("Runtime env is setting up|^Running entrypoint for job")


def submit_job(command: Command, address: str) -> str:
    """Upload a command's local inputs, submit it to a cluster, and return the job's id."""
    check_no_credentials(command)
    client = JobClient(address)
    client.check_version()
    for location in command.list_paths()[1]:
        if not is_uri(location):
            target = StoragePath.from_location(location)
            check_parent_writable(Path(target.path))
            check_targets_unused(target)

    job_id = f"lithoflow-{uuid4().hex[:12]}"
    directories_by_uri: dict[str, str] = {}

    def add_delivery(local_directory: str) -> str:
        uri = f"{get_delivery_uri(job_id)}/{len(directories_by_uri)}"
        directories_by_uri[uri] = local_directory
        return uri

    def redirect_output(location: str) -> str:
        if is_uri(location):
            return location
        target = StoragePath.from_location(location)
        return f"{add_delivery(target.parent.path)}/{target.name}"

    remote_command = command.map_paths(_upload_local_input, redirect_output)
    working_directory_uri = None
    if command.writes_to_working_directory():
        working_directory_uri = add_delivery(str(Path.cwd()))
    if directories_by_uri:
        get_marker_path(job_id).write(b"")
        record = StoragePath.from_location(_get_delivery_record_path(job_id))
        record.write(json.dumps(directories_by_uri).encode())

    request = JobRequest(
        job_id=job_id,
        command_name=command.name,
        arguments=remote_command.model_dump(mode="json", exclude_unset=True),
        working_directory_uri=working_directory_uri,
        uses_shared_storage=bool(directories_by_uri),
    )
    client.submit(job_id, command.get_job_title(), request.model_dump())
    print(f"Job {job_id}", file=sys.stderr)
    return job_id


def follow_job(address: str, job_id: str) -> CommandResult:
    """Stream a job's log, download its outputs if this machine submitted it, and return its result.

    Raises:
        LithoflowError: If the job failed. It is an InputError if the command raised one.
    """
    client = JobClient(address)
    outcome = _stream_log(client, job_id) or _load_unlogged_outcome(client, job_id)
    record_path = _get_delivery_record_path(job_id)
    if record_path.exists():
        directories_by_uri = json.loads(record_path.read_bytes())
        downloaded_marker = record_path.with_name("collected")
        if not downloaded_marker.exists():
            _download_outputs(job_id, directories_by_uri)
            downloaded_marker.touch()
        outcome = JobOutcome(**replace_paths(outcome.model_dump(), directories_by_uri))
    if outcome.values is None:
        raise (InputError if outcome.is_input_error else LithoflowError)(outcome.error)
    return CommandResult(outcome.values | {"job_id": job_id}, outcome.lines, outcome.error)


def _upload_local_input(location: str) -> str:
    if is_uri(location):
        return location
    print(f"Uploading the new files of {location}", file=sys.stderr)
    return upload_input(location, list_sidecar_files)


def _stream_log(client: JobClient, job_id: str) -> JobOutcome | None:
    """Print the log until the job ends, and return the outcome if the log holds it."""
    outcome = None
    try:
        for line in client.stream_logs(job_id):
            if line.startswith(OUTCOME_PREFIX):
                outcome = JobOutcome(**json.loads(line.removeprefix(OUTCOME_PREFIX)))
            elif line and not _RAY_LOG_LINES.search(line):
                print(line, file=sys.stderr)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            f"The job continues: lithoflow jobs follow {job_id} --address {client.display_address}"
        )
        raise
    return outcome


def _load_unlogged_outcome(client: JobClient, job_id: str) -> JobOutcome:
    """Return the outcome of a job with a large result, or of one that lithoflow did not submit."""
    status, message = client.get_final_status(job_id)
    if status != "SUCCEEDED":
        raise LithoflowError(f"The job {job_id} has {status.lower()}. {message}")
    path = get_outcome_path(job_id)
    if path.exists():
        return JobOutcome(**json.loads(path.read()))
    summary = f"The job {job_id} has succeeded. Its result is not in its log or in {path.parent}."
    return JobOutcome(values={"status": status}, lines=[summary])


def _get_delivery_record_path(job_id: str) -> Path:
    """Return the local file that maps a job's delivery URIs to the user's directories."""
    return get_home_directory() / "jobs" / job_id / "deliveries.json"


def _download_outputs(job_id: str, directories_by_uri: dict[str, str]) -> None:
    if not get_marker_path(job_id).exists():
        raise InputError(
            f"The results of {job_id} are not in {get_storage_root()}. Set LITHOFLOW_STORAGE as it "
            "was when the job was submitted."
        )
    for uri, directory in directories_by_uri.items():
        source = StoragePath.from_location(uri)
        targets = [Path(directory, entry.name) for entry in source.list_entries()]
        try:
            check_targets_unused(*map(StoragePath.from_location, targets))
        except InputError as error:
            error.add_note(f"The results are kept. `lithoflow jobs follow {job_id}` fetches them.")
            raise
        if source.list_files():
            with write_directory_atomically(Path(directory, "results")) as temporary_directory:
                copy_tree(source, StoragePath.from_location(temporary_directory))
            source.remove()
    StoragePath.from_location(get_delivery_uri(job_id)).remove()
