"""The keys of the strata recipes, and of ``lithoflow evaluate`` for a strata model."""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import model_validator

from lithoflow.io.paths import expand_globs, make_absolute
from lithoflow.settings import InputPaths, OutputPath
from lithoflow.strata.data.reader import list_site_files
from lithoflow.strata.inference.request import PredictionOptions
from lithoflow.strata.synthetic import SyntheticSiteConfig, generated_site
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.dataset import StrataSource
from lithoflow_jobs.recipe import Recipe

_MAX_TITLE_NAMES = 3


class StrataDataConfig(PredictionOptions):
    """A site that is read from files, or generated."""

    data: InputPaths = ()
    """Files, directories or glob patterns with soundings, samples, holes and layers."""

    layers: InputPaths = ()
    """Corrected layers. For each hole that they contain, they replace the layers in ``data``."""

    generated: SyntheticSiteConfig | None = None
    """The size of a synthetic site to use instead of files."""

    def open_source(self, model_features: Sequence[str] = ()) -> StrataSource:
        """Read or generate the site, and clean it.

        The titles are hashed into ``inputs_digest``, so their text must not change.

        Args:
            model_features: The extra features that the evaluated or parent model requires.
        """
        if self.generated:
            tables = generated_site(**dict(self.generated)).non_empty_tables
            title = f"A generated region ({self.generated})"
            return StrataSource(title, self.read_cleaned_site(tables))

        data_files = list_site_files(self.data)
        layer_files = list_site_files(self.layers)
        names = [path.name for path in expand_globs(self.data)]
        if len(names) > _MAX_TITLE_NAMES:
            names = [*names[:_MAX_TITLE_NAMES], "..."]
        site = self.read_cleaned_site(data_files, layer_files, model_features)
        return StrataSource(", ".join(names), site, data_files + layer_files)

    def to_absolute_config(self) -> dict[str, Any]:
        """Return the settings with absolute paths, so that they are valid in any directory."""
        values = self.model_dump(mode="json")
        values["data"] = [str(make_absolute(path)) for path in self.data]
        values["layers"] = [str(make_absolute(path)) for path in self.layers]
        return values

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if self.generated and (self.data or self.layers):
            raise ValueError(
                "This recipe sets generated=, so it accepts neither data= nor layers=. To use your "
                "own files, run strata/default."
            )
        if not (self.generated or self.data):
            raise ValueError(
                "data= is required. Pass the soundings, samples and layers as "
                "data=FILE_OR_DIRECTORY."
            )
        return self


class StrataRecipe(Recipe, StrataDataConfig, StrataTrainingConfig):
    """Trains on the logged holes of a site, and predicts the layers of the others."""

    output: OutputPath | None = None
    """A new directory for the layers of all holes and the review list, or one layer file."""

    def to_absolute_config(self) -> dict[str, Any]:
        values = super().to_absolute_config()
        if self.output:
            values["output"] = str(make_absolute(self.output))
        return values
