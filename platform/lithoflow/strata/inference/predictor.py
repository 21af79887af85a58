"""The predictor of layers from soundings and borehole samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.errors import InputError
from lithoflow.ml.artifact import Artifact
from lithoflow.ml.executor import MapBatches, map_batches_serially
from lithoflow.ml.predictor import Prediction, Predictor
from lithoflow.settings import CommaSeparatedStrings
from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.reader import SiteSource, list_site_files
from lithoflow.strata.data.site import Site
from lithoflow.strata.inference.export import LayeredSite, check_output
from lithoflow.strata.inference.request import PredictionOptions
from lithoflow.strata.inference.uncertainty import build_review_list
from lithoflow.strata.models.model import StrataModel

_SOUNDING_ARRAY_COLUMNS = ("depth_m", "qc_mpa", "fs_kpa", "u2_kpa")
_SAMPLE_EXAMPLE_COLUMNS = ("depth_m", "spt_n")


class _ArrayOptions(PredictionOptions):
    """The settings of a prediction from memory."""

    names: CommaSeparatedStrings = _SOUNDING_ARRAY_COLUMNS
    """The names of the columns of an array, which may have fewer columns than names."""


@dataclass(frozen=True)
class StrataPredictor(Predictor):
    """Predicts layers and a review list. All the inputs of one call form one site."""

    field_name: ClassVar[str] = "strata"

    model: StrataModel

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        """Load a stored model."""
        return cls(StrataModel.from_artifact(artifact))

    def to_artifact(self) -> Artifact:
        return self.model.to_artifact()

    def predict(self, data: Any, settings: Mapping[str, Any]) -> Prediction:
        """Predict for a ``Site``, a data frame, or one hole as a (rows, columns) array."""
        options = _ArrayOptions.parse(settings)
        if isinstance(data, Site):
            return self._predict_site(clean(data), options).to_prediction()
        if not isinstance(data, pd.DataFrame):
            data = _convert_array(np.asarray(data), options.names)
        return self.predict_sources([data], options).to_prediction()

    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        return self.predict_files([path], settings)

    def predict_files(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        output: Path | None = None,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Predict for the site that ``paths`` form together, and write it to ``output`` if set."""
        check_output(output, [*paths, *list_site_files([str(path) for path in paths])])
        result = self.predict_sources(paths, PredictionOptions.parse(settings), map_batches)
        return result.write(output) if output else result.to_prediction()

    def export(
        self,
        path: Path,
        settings: Mapping[str, Any],
        output: Path,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        return self.predict_files([path], settings, output, map_batches)

    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        has_soundings = "soundings" in self.model.classifiers
        columns = _SOUNDING_ARRAY_COLUMNS if has_soundings else _SAMPLE_EXAMPLE_COLUMNS
        rows = np.arange(1.0, 4)[:, None].repeat(len(columns), axis=1)
        return rows, {"names": ",".join(columns), "review": PredictionOptions().review}

    def predict_sources(
        self,
        sources: Sequence[SiteSource],
        options: PredictionOptions,
        map_batches: MapBatches = map_batches_serially,
    ) -> LayeredSite:
        """Read a site from files or data frames, and predict its layers."""
        site = options.read_cleaned_site(sources, model_features=self.model.extra_features)
        return self._predict_site(site, options, map_batches)

    def _predict_site(
        self, site: Site, options: PredictionOptions, map_batches: MapBatches = map_batches_serially
    ) -> LayeredSite:
        layers = self.model.predict_layers(site, map_batches)
        review = build_review_list(site, self.model, layers, options.review)
        return LayeredSite(site, self.model.strata, layers, review)


def _convert_array(rows: NDArray[Any], names: Sequence[str]) -> pd.DataFrame:
    if rows.ndim != 2 or not 2 <= rows.shape[1] <= len(names):
        raise InputError(
            f"The array has shape {rows.shape}; expected rows of {', '.join(names)}, with at "
            "least the first two. For other columns, set names=."
        )
    return pd.DataFrame(rows, columns=names[: rows.shape[1]])
