"""The keys of the seismic recipes, and of ``lithoflow evaluate`` for a facies model."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from lithoflow.io.paths import expand_globs, make_absolute
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.training.config import SeismicTrainingConfig
from lithoflow.settings import CommaSeparated, InputPath, OutputPath, Seed
from lithoflow_jobs.recipe import Recipe

_AxisLength = Annotated[int, Field(ge=24, le=4096)]


class SeismicDataConfig(SeismicRequest):
    """The data of a run: files with their labels, or a synthetic survey."""

    seed: Seed = 0
    """Seed of the synthetic survey."""

    data: InputPath | None = None
    """A SEG-Y file, an npy volume, a directory of sections, or the F3 benchmark's directory."""

    generated: Annotated[tuple[_AxisLength, _AxisLength, _AxisLength], CommaSeparated] | None = None
    """The numbers of inlines, crosslines and samples of a synthetic survey, instead of ``data``."""

    def to_absolute_config(self) -> dict[str, Any]:
        """Return the settings in a form that gives the same run from any working directory."""
        values = self.model_dump(mode="json")
        for key in "data", "top", "base", "output":
            if values.get(key):
                values[key] = str(make_absolute(values[key]))
        for key in "inlines", "crosslines", "times":
            values[key] = ":".join(
                "" if bound is None else f"{bound:.15g}" for bound in values[key]
            )
        values["labels"] = [str(path) for path in expand_globs(self.labels)]
        return values

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if self.generated and (self.data or self.labels):
            raise ValueError(
                "generated= cannot be combined with data= or labels=. To train on your survey, "
                "run seismic/default."
            )
        if not (self.generated or self.data):
            raise ValueError(
                "data= is missing. Pass the survey and its labels, as data=SURVEY "
                "labels=FILE_OR_DIRECTORY."
            )
        return self


class SeismicRecipe(Recipe, SeismicTrainingConfig, SeismicDataConfig):
    """Trains a facies model, and predicts the whole survey with it."""

    output: OutputPath | None = None
    """A new directory for the survey's classes, entropy and horizons, or a new SEG-Y or npy file
    for its classes."""
