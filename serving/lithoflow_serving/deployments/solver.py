"""The deployment that runs the flow solver as jobs, which a client submits, polls and cancels."""

import asyncio
import math
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from lithoflow.array_types import BoolArray, UInt8Array
from lithoflow.errors import LithoflowError
from lithoflow.io.volumes import parse_region
from lithoflow.memory import memory_limit_bytes, require_memory
from lithoflow.porous.data.pore_space import pore_space
from lithoflow.porous.data.scans import ImageSettings
from lithoflow.porous.processing.analysis import Options, analyse
from lithoflow.porous.processing.lbm.connectivity import Ends, Sides
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory
from lithoflow.progress import ProgressCallback
from lithoflow_serving.messages import (
    EncodedResponse,
    InferenceRequest,
    JobStatus,
    ServiceUnavailableError,
    SettingsDescription,
)
from lithoflow_serving.uploads import open_upload

_MAX_ACTIVE_JOBS = 16
_MAX_COMPLETED_JOBS = 1000
_JOB_ID_BYTES = 16


class SolverSettings(ImageSettings):
    """The settings of a job, which are options of ``lithoflow porous permeability``."""

    axis: str = Field("0", pattern="^(0|1|2|all)$")
    sides: Sides = "wall"
    ends: Ends = "open"
    plug: str | None = None
    tolerance: float = Field(0.005, ge=1e-6, le=0.1)
    max_steps: int = Field(50_000, ge=1, le=1_000_000)

    def to_options(self) -> Options:
        """Convert the settings to the options of ``analyse``."""
        return Options(
            axes=(0, 1, 2) if self.axis == "all" else (int(self.axis),),
            sides=self.sides,
            ends=self.ends,
            plug=self.plug,
            tolerance=self.tolerance,
            max_steps=self.max_steps,
        )


class _JobCancelledError(Exception):
    """Raised by a progress callback, to stop the solver."""


class _JobInput(NamedTuple):
    """A validated scan and its settings. While it is queued, the scan takes one bit per voxel."""

    packed_pore_space: UInt8Array
    shape: tuple[int, ...]
    settings: SolverSettings

    def unpack_pore_space(self) -> BoolArray:
        voxels = np.unpackbits(self.packed_pore_space, count=math.prod(self.shape))
        return voxels.reshape(self.shape).view(bool)


@dataclass
class _Job:
    """The state of a job. The attributes are the JSON keys of ``schemas.SolverJob``."""

    job_id: str = field(default_factory=lambda: secrets.token_hex(_JOB_ID_BYTES))
    status: JobStatus = "waiting"
    progress: str = ""
    result: dict[str, Any] | None = None
    detail: str | None = None

    @property
    def is_active(self) -> bool:
        return self.status in ("waiting", "running")

    def check_not_cancelled(self) -> None:
        if self.status == "cancelled":
            raise _JobCancelledError

    def start_stage(self, title: str, total: float | None = None) -> ProgressCallback:
        """Start a stage, as a ``ProgressFactory``. Each report also checks for cancellation."""

        def report_progress(completed: float, message: str) -> None:
            self.check_not_cancelled()
            self.status = "running"
            self.progress = f"{title}: {message}" if message else title

        report_progress(0, "")
        return report_progress


class SolverDeployment:
    """Solves one scan at a time. Jobs exist only in the memory of its single replica.

    Args:
        max_memory_bytes: The memory that one job may need.
        core_count: The solver's thread count.
    """

    def __init__(self, max_memory_bytes: int, core_count: int) -> None:
        self._max_memory_bytes = max_memory_bytes
        self._core_count = core_count
        self._executor = ThreadPoolExecutor(1)
        self._jobs: dict[str, _Job] = {}
        self._submission_count = 0  # requests whose scans are still being read

    async def submit_job(self, request: InferenceRequest) -> EncodedResponse:
        """Validate a scan and queue its job. Invalid input gets an error response and no job."""
        self._submission_count += 1
        try:
            self._check_queue_capacity()
            job_input = await asyncio.to_thread(self._read_input, request)
        except LithoflowError as error:
            return EncodedResponse.from_error(error)
        finally:
            self._submission_count -= 1

        self._evict_old_jobs()
        job = _Job()
        self._jobs[job.job_id] = job
        # Encode the job before the solver's thread can change its status.
        response = EncodedResponse.from_values(job, HTTPStatus.ACCEPTED)
        self._executor.submit(self._run_job, job, job_input)
        return response._replace(headers={"Location": f"/v1/solver/jobs/{job.job_id}"})

    async def get_job(self, job_id: str) -> EncodedResponse:
        """Return the state of a job."""
        job = self._jobs.get(job_id)
        if job is None:
            detail = f"There is no job {job_id}. Jobs are lost when the solver restarts."
            return EncodedResponse.from_values({"detail": detail}, HTTPStatus.NOT_FOUND)
        return EncodedResponse.from_values(job)

    async def cancel_job(self, job_id: str) -> EncodedResponse:
        """Cancel a job if it is waiting or running, and return its state."""
        job = self._jobs.get(job_id)
        if job is not None and job.is_active:
            job.status = "cancelled"
        return await self.get_job(job_id)

    async def describe_settings(self) -> list[SettingsDescription]:
        """Describe the settings of a job, for the OpenAPI document."""
        return [SettingsDescription.from_class("solver", SolverSettings)]

    def _check_queue_capacity(self) -> None:
        active_count = sum(job.is_active for job in self._jobs.values())
        if self._submission_count + active_count > _MAX_ACTIVE_JOBS:
            raise ServiceUnavailableError(
                f"The solver is at its limit of {_MAX_ACTIVE_JOBS} unfinished jobs. Retry later."
            )

    def _evict_old_jobs(self) -> None:
        completed_ids = [job_id for job_id, job in self._jobs.items() if not job.is_active]
        for job_id in completed_ids[:-_MAX_COMPLETED_JOBS]:
            del self._jobs[job_id]

    def _read_input(self, request: InferenceRequest) -> _JobInput:
        """Read the scan and the settings, and check that the job is within the memory limit."""
        memory_limit_bytes.set(self._max_memory_bytes)
        with open_upload(request) as upload:
            settings = SolverSettings.parse(upload.settings)
            if isinstance(upload.source, Path):
                pore = settings.read_pore_space(upload.source)
            else:
                pore = pore_space(upload.source, settings.pore)
                pore = pore[parse_region(settings.region, upload.source.shape)]

        required_bytes = estimate_solver_memory(int(np.count_nonzero(pore)), pore.size)
        # Only the fixed limit rejects a job, since more memory may be free by the time it runs.
        if required_bytes > self._max_memory_bytes:
            require_memory(required_bytes, "Solving the scan", "Select a part of it with region=.")
        return _JobInput(np.packbits(pore), pore.shape, settings)

    def _run_job(self, job: _Job, job_input: _JobInput) -> None:
        """Solve a scan, and store the result or the error message in ``job``.

        No exception is stored: its traceback would keep the solver's arrays in memory.
        """
        settings = job_input.settings
        try:
            job.start_stage("Preparing")
            analysis = analyse(
                job_input.unpack_pore_space(),
                settings.to_options(),
                threads=self._core_count,
                progress=job.start_stage,
            )
            job.start_stage("Done")
            job.result = analysis.summary(settings.voxel_size)
            job.status = "finished"
        except _JobCancelledError:
            pass
        except Exception as error:  # The client has no other way to learn of a failure.
            job.detail = str(error)
            job.status = "failed"
