"""The settings of a prediction."""

from collections.abc import Sequence

from pydantic import Field

from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.reader import SiteSource, read_site
from lithoflow.strata.data.site import Site
from lithoflow.strata.data.spreadsheets import SiteReadOptions


class PredictionOptions(SiteReadOptions):
    """The options for reading the input, and the review threshold."""

    review: float = Field(0.6, ge=0, le=1)
    """Layers with a lower confidence are listed for review."""

    def read_cleaned_site(
        self,
        sources: Sequence[SiteSource],
        layers: Sequence[SiteSource] = (),
        model_features: Sequence[str] = (),
    ) -> Site:
        """Read and clean a site with these options.

        Args:
            sources: Files or data frames.
            layers: Sources of corrected layers.
            model_features: The extra features that a model requires, besides ``features``.
        """
        settings = self.model_dump(include=set(SiteReadOptions.model_fields))
        settings["features"] = (*self.features, *model_features)
        return clean(read_site(*sources, layers=layers, **settings))
