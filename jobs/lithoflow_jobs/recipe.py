"""The keys that the recipes of all fields have."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt

from lithoflow.settings import Seed, Settings, validate_model_name


class Recipe(Settings):
    """The base class of every field's recipe."""

    field: str
    """The field: porous, micrograph, seismic, strata or fracture."""

    name: Annotated[str, AfterValidator(validate_model_name)]
    """The name under which the model is registered."""

    seed: Seed = 0
    """Seed of the sampling, the split and the training."""

    init: str | None = None
    """A registered model to fine-tune, as NAME, NAME/VERSION or NAME@ALIAS."""

    workers: PositiveInt = 1
    """Number of Ray Train workers."""

    cpus_per_worker: PositiveInt | None = None
    """CPUs of each training worker. The default depends on the network and the cluster."""

    gpus_per_worker: int = Field(0, ge=0, le=1)
    """GPUs of each training worker: 0 or 1."""

    stop_early: bool = True
    """Whether a search uses successive halving."""
