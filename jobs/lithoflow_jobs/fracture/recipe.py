"""The keys of the fracture recipes."""

from typing import Any, Self

from pydantic import model_validator

from lithoflow.fracture.data.experiments import ExperimentOptions
from lithoflow.fracture.synthetic.experiment import SyntheticVideoConfig
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.dataset import ExperimentSource
from lithoflow.io.paths import make_absolute
from lithoflow.settings import InputPath, MaxBadFraction
from lithoflow_jobs.recipe import Recipe


class FractureDataConfig(ExperimentOptions):
    """The videos to train or evaluate on, and the default settings for each of them."""

    data: InputPath | None = None
    """A directory of videos, each with its load curve or stage times."""

    generated: SyntheticVideoConfig | None = None
    """Synthetic videos to use instead of ``data``."""

    max_bad_share: MaxBadFraction = 0.05
    """The largest fraction of the videos that may be skipped because they cannot be measured."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.generated and self.data:
            raise ValueError(
                "This recipe generates its videos, so it takes no data=. For your own videos, run "
                "fracture/default."
            )
        if not self.generated and not self.data:
            raise ValueError(
                "Set data=DIRECTORY to the videos with their load curves or stage times."
            )
        if self.picks:
            raise ValueError(
                "picks applies to one video. Save the table next to it, as NAME.picks.csv."
            )
        return self

    def open_source(self) -> ExperimentSource:
        """List the experiments, and read and check their tables."""
        if self.generated:
            return ExperimentSource.from_synthetic(self.generated, self.max_bad_share)
        directory = make_absolute(self.data or "")
        return ExperimentSource.from_directory(directory, self, self.max_bad_share)

    def to_absolute_config(self) -> dict[str, Any]:
        """Return the settings as JSON values that do not depend on the working directory."""
        config = self.model_dump(mode="json")
        if self.data:
            config["data"] = str(make_absolute(self.data))
        return config


class FractureRecipe(Recipe, FractureDataConfig, FractureTrainingConfig):
    """Trains a model of the failure stages on labelled videos."""
