"""The schemas of the HTTP responses. They document the API, and validate nothing at run time."""

import operator
from functools import reduce
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from lithoflow.fields import list_field_specs
from lithoflow_serving.messages import JobStatus

AnyPrediction: Any = reduce(operator.or_, [spec.prediction_schema for spec in list_field_specs()])
"""The union of the prediction schemas of all fields."""


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ErrorResponse(_StrictModel):
    """The body of every error response."""

    detail: str = Field(description="The cause of the error, and how to correct it.")


class ModelVersion(_StrictModel):
    """One version of a registered model."""

    uri: str
    name: str
    version: int
    run_id: str | None
    aliases: list[str]
    metrics: dict[str, float | None]
    field: str | None


class ModelList(_StrictModel):
    """Every registered version."""

    models: list[ModelVersion]


class ModelLineage(_StrictModel):
    """The code, the parent model and the data from which a version was trained."""

    code_version: str | None
    parent: str | None
    data_digest: str | None
    sources: list[dict[str, str | None]]


class ModelDetails(ModelVersion):
    """A version with its scores and lineage."""

    scores: list[dict[str, Any]] = Field(description="The scores of the model and its baselines.")
    notes: list[str]
    lineage: ModelLineage
    mlflow_url: str


class SolverJob(_StrictModel):
    """The state of a solver job."""

    job_id: str
    status: JobStatus
    progress: str
    result: dict[str, Any] | None = Field(
        description="The output of `lithoflow porous permeability --json`, once the job finishes."
    )
    detail: str | None = Field(description="The error message of a failed job.")
