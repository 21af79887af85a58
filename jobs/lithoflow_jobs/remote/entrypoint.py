"""The entry point of a Ray job, which executes the submitted command on the cluster's head."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from lithoflow.errors import InputError, LithoflowError
from lithoflow.runtime import gc_tuning  # noqa: F401
from lithoflow.runtime.compute.job_client import PAYLOAD_FILE
from lithoflow.runtime.error_translation import translate_infrastructure_errors
from lithoflow.runtime.storage.path import get_storage_root, redact_credentials
from lithoflow_jobs.cli.output import format_error, format_json
from lithoflow_jobs.commands.registry import COMMANDS
from lithoflow_jobs.remote.protocol import (
    OUTCOME_PREFIX,
    JobOutcome,
    JobRequest,
    get_marker_path,
    get_outcome_path,
)
from lithoflow_jobs.remote.transfer import execute_with_local_paths

_MAX_LOGGED_RESULT_LENGTH = 2**20  # A longer result is only stored, if the storage is shared.


def main() -> None:
    """Execute the command, and publish its outcome."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    payload = json.loads(Path(PAYLOAD_FILE).read_bytes())
    request = JobRequest(**payload)
    has_shared_storage = False
    try:
        with translate_infrastructure_errors():
            _apply_sender_environment(**payload["sender"])
            if request.uses_shared_storage:
                _check_shared_storage(request.job_id)
                has_shared_storage = True
            command = COMMANDS[request.command_name].parse(request.arguments)
            result = execute_with_local_paths(command, request.working_directory_uri)
        outcome = JobOutcome(
            values=dict(result.values), lines=list(result.lines), error=result.error
        )
    except LithoflowError as error:
        is_input_error = isinstance(error, InputError)
        outcome = JobOutcome(error=format_error(error), is_input_error=is_input_error)
    except KeyboardInterrupt as interrupt:
        outcome = JobOutcome(error=f"The job was stopped. {format_error(interrupt)}".strip())

    if outcome.error:
        outcome.error = redact_credentials(outcome.error)
    _publish_outcome(request.job_id, outcome, has_shared_storage)
    sys.exit(bool(outcome.error))


def _apply_sender_environment(
    python: list[int], home: str, settings: dict[str, str | None]
) -> None:
    """Take from the sender the environment variables that the cluster does not set."""
    if tuple(python) != sys.version_info[:2]:
        raise InputError(
            f"The cluster runs Python {sys.version_info.major}.{sys.version_info.minor}, and this "
            f"machine {python[0]}.{python[1]}. Use the same on both."
        )
    for name in settings.keys() - os.environ.keys():
        value = settings[name]
        if value is None:
            raise InputError(f"{name} holds a password, so it is not sent. Set it on the cluster.")
        os.environ[name] = value
    if os.access(home, os.W_OK):
        os.environ.setdefault("LITHOFLOW_HOME", home)
    if not {"MLFLOW_TRACKING_URI", "LITHOFLOW_HOME"} & os.environ.keys():
        raise InputError(
            "The cluster has no MLFLOW_TRACKING_URI, so its runs and models would be lost with its "
            "head node. Set that and LITHOFLOW_STORAGE, on the cluster or here."
        )


def _check_shared_storage(job_id: str) -> None:
    if not get_marker_path(job_id).exists():
        raise InputError(
            f"The cluster's storage is {get_storage_root()}, and results return through it. Set "
            "LITHOFLOW_STORAGE to that here."
        )


def _publish_outcome(job_id: str, outcome: JobOutcome, has_shared_storage: bool) -> None:
    """Write a result to the storage, and to the log for followers that cannot read the storage."""
    text = format_json(dict(outcome))
    if has_shared_storage and not outcome.error:
        with suppress(OSError):
            get_outcome_path(job_id).write(text.encode())
            if len(text) > _MAX_LOGGED_RESULT_LENGTH:
                return
    print(f"\n{OUTCOME_PREFIX}{text}")


if __name__ == "__main__":
    main()
