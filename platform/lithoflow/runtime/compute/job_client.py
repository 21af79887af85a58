"""A client of the Ray Jobs API, which submits this code to a cluster and monitors the jobs."""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypedDict

import ray
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from lithoflow.errors import InputError, LithoflowError
from lithoflow.runtime.code_version import CODE_VERSION_VARIABLE, get_code_version
from lithoflow.runtime.compute import ray_patches
from lithoflow.runtime.environment import override_environment
from lithoflow.runtime.storage.path import get_home_directory, get_storage_root, redact_credentials

PAYLOAD_FILE = "payload.json"
"""The file, in the working directory of a job, that tells the entrypoint what to execute."""

_ENTRYPOINT_MODULE = "lithoflow_jobs.remote.entrypoint"
_UPLOADED_PACKAGES = ("lithoflow", "lithoflow_jobs", "lithoflow_serving")
_TITLE_KEY = "lithoflow"  # in the metadata of a job
_POLL_INTERVAL_S = 0.5
_RECONNECT_TIMEOUT_S = 60
_STOP_GRACE_PERIOD_S = 30


class JobStatus(NamedTuple):
    """The state of a job, such as ``SUCCEEDED``, and Ray's explanation of it."""

    status: str
    message: str


class JobSummary(TypedDict):
    """A submitted job. It is one row of ``lithoflow jobs --json``."""

    job_id: str
    status: str
    started: str
    command: str


class JobClient:
    """A connection to the dashboard of a Ray cluster.

    Every method raises ``InputError`` if the cluster is unreachable or rejects the token, or if
    the job does not exist.

    Attributes:
        display_address: The URL of the dashboard, without credentials.
    """

    def __init__(self, address: str) -> None:
        self.display_address = redact_credentials(address)
        if not address.startswith(("http://", "https://")):
            raise InputError(
                f"--address is {self.display_address}; expected the URL of a Ray dashboard, such "
                "as http://HOST:8265."
            )

        headers = {}
        with suppress(AuthenticationError):  # Ray sends the token only if RAY_AUTH_MODE is set.
            headers["Authorization"] = f"Bearer {ray_patches.load_auth_token()}"
        ray_patches.suppress_upload_logs()

        # Ray lets RAY_API_SERVER_ADDRESS, then RAY_ADDRESS, override the address that it is given.
        address_override = {"RAY_API_SERVER_ADDRESS": address.rstrip("/")}
        with self._translate_errors(), override_environment(address_override):
            self.client: Any = JobSubmissionClient(address, headers=headers)

    def check_version(self) -> None:
        """Raise ``InputError`` unless the cluster and this machine have the same Ray version."""
        cluster_version = ray_patches.get_server_ray_version(self.client)
        if cluster_version != ray.__version__:
            raise InputError(
                f"The cluster runs Ray {cluster_version}, and this machine runs {ray.__version__}. "
                "Install the same version on both."
            )

    def submit(self, job_id: str, title: str, payload: Mapping[str, Any]) -> None:
        """Upload this code, and start the job entrypoint on the cluster.

        Args:
            job_id: A unique submission id.
            title: The text that ``list_jobs`` returns as the job's command.
            payload: The JSON content of ``PAYLOAD_FILE``. The key ``sender`` is added, with this
                machine's ``python`` version, ``home`` directory and ``settings``.
        """
        payload_text = json.dumps({**payload, "sender": _describe_sender()})
        variables = {
            CODE_VERSION_VARIABLE: get_code_version(),
            "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_GRACE_PERIOD_S),
        }
        with TemporaryDirectory() as working_directory, self._translate_errors():
            Path(working_directory, PAYLOAD_FILE).write_text(payload_text)
            self.client.submit_job(
                entrypoint=_build_entrypoint(),
                submission_id=job_id,
                metadata={_TITLE_KEY: title},
                runtime_env={
                    "working_dir": working_directory,
                    "py_modules": [_find_package_directory(name) for name in _UPLOADED_PACKAGES],
                    "excludes": ["__pycache__"],
                    "env_vars": variables,
                },
            )

    def stream_logs(self, job_id: str) -> Iterator[str]:
        """Yield the lines of a job's log until the job ends, reconnecting after a short outage."""
        yielded_count = 0
        has_ended = False
        last_response_time = time.monotonic()
        while not has_ended:
            time.sleep(_POLL_INTERVAL_S)
            with self._translate_errors(job_id):
                try:
                    status = self.client.get_job_status(job_id)
                    text = "" if status == "PENDING" else self.client.get_job_logs(job_id)
                except requests.ConnectionError:
                    if time.monotonic() - last_response_time > _RECONNECT_TIMEOUT_S:
                        raise
                    continue
            has_ended = status.is_terminal()
            last_response_time = time.monotonic()

            *lines, partial_line = text.split("\n")
            yield from lines[yielded_count:]
            yielded_count = max(yielded_count, len(lines))
            if has_ended and partial_line:
                yield partial_line

    def get_final_status(self, job_id: str) -> JobStatus:
        """Return the status of an ended job, and Ray's message without the log excerpt."""
        with self._translate_errors(job_id):
            info = self.client.get_job_info(job_id)
        message = (info.message or "").partition(", last available logs")[0]
        return JobStatus(info.status.value, message)

    def list_jobs(self) -> list[JobSummary]:
        """List the submitted jobs, oldest first."""
        with self._translate_errors():
            jobs = [job for job in self.client.list_jobs() if job.submission_id]

        summaries = []
        for job in sorted(jobs, key=lambda job: job.start_time):
            started = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(job.start_time / 1e3))
            command = (job.metadata or {}).get(_TITLE_KEY) or redact_credentials(job.entrypoint)
            summaries.append(
                JobSummary(
                    job_id=job.submission_id,
                    status=job.status.value,
                    started=started,
                    command=command,
                )
            )
        return summaries

    def stop_job(self, job_id: str) -> str:
        """Stop a job, wait for it to end, and return its final status."""
        with self._translate_errors(job_id):
            self.client.stop_job(job_id)
        for _ in self.stream_logs(job_id):
            pass
        return self.get_final_status(job_id).status

    @contextmanager
    def _translate_errors(self, job_id: str | None = None) -> Iterator[None]:
        """Replace the exceptions of Ray's client with lithoflow's."""
        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"{self.display_address} requires a valid token. Set RAY_AUTH_TOKEN."
            ) from None
        except ConnectionError, requests.RequestException, KeyError:
            message = (
                f"No Ray cluster responds at {self.display_address}. Check the address and its "
                "port forwarding."
            )
            if job_id:
                message += f" The job may still be running: lithoflow jobs follow {job_id}"
            raise InputError(message) from None
        except RuntimeError as error:
            if job_id and "404" in str(error):
                raise InputError(
                    f"Job {job_id} does not exist. `lithoflow jobs` lists the jobs."
                ) from None
            raise LithoflowError(redact_credentials(f"{self.display_address}: {error}")) from None


def _describe_sender() -> dict[str, Any]:
    """Return the Python version, home directory and storage settings of this machine.

    A setting that contains credentials is sent as None, because any user of the cluster can read
    the payload.
    """
    variables = {}
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        variables["MLFLOW_TRACKING_URI"] = uri
    if location := os.environ.get("LITHOFLOW_STORAGE"):
        variables["LITHOFLOW_STORAGE"] = location if "://" in location else get_storage_root().path

    settings = {
        name: value if redact_credentials(value) == value else None
        for name, value in variables.items()
    }
    return {"python": sys.version_info[:2], "home": str(get_home_directory()), "settings": settings}


def _build_entrypoint() -> str:
    """Return the shell command of a job.

    It prefers the interpreter of this virtual environment, because a cluster on this machine may
    have been started without activating that environment.
    """
    is_virtual_environment = sys.prefix != sys.base_prefix
    python = shlex.quote(sys.executable if is_virtual_environment else "python")
    return f'exec "$(command -v {python} || echo python)" -m {_ENTRYPOINT_MODULE}'


def _find_package_directory(package: str) -> str:
    """Locate an installed package without importing it."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise LithoflowError(f"Package {package} is not installed. Reinstall lithoflow.")
    return str(Path(spec.origin).parent)
