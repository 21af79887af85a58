"""The recipe and the workflow of each field."""

from lithoflow.errors import InputError
from lithoflow.fields import FIELD_NAMES
from lithoflow_jobs.field_jobs import FieldJobs


def get_field_jobs(name: object) -> FieldJobs:
    """Return a field's jobs, without importing any other field.

    Raises:
        InputError: If ``name`` is not in ``FIELD_NAMES``.
    """
    match name:
        case "porous":
            from lithoflow_jobs.porous.workflow import JOBS
        case "micrograph":
            from lithoflow_jobs.micrograph.workflow import JOBS
        case "seismic":
            from lithoflow_jobs.seismic.workflow import JOBS
        case "strata":
            from lithoflow_jobs.strata.workflow import JOBS
        case "fracture":
            from lithoflow_jobs.fracture.workflow import JOBS
        case _:
            raise InputError(
                f"a recipe needs the line `field: {' or '.join(sorted(FIELD_NAMES))}`. Print one "
                "to edit with `lithoflow recipes NAME`."
            )
    return JOBS
