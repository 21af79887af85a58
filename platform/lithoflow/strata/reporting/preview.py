"""The sample input and the preview figure of the web page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lithoflow.io.tables.writer import write_table
from lithoflow.ml.predictor import Prediction
from lithoflow.strata.inference.predictor import StrataPredictor
from lithoflow.strata.inference.request import PredictionOptions
from lithoflow.strata.reporting.plots import MAX_PLOTTED_LOGS, plot_logs
from lithoflow.strata.synthetic import generated_site

_SAMPLE_HOLE_COUNT = 3


def write_sample_input(predictor: StrataPredictor, directory: Path) -> tuple[Path, dict[str, str]]:
    """Write synthetic holes of a kind that the model supports. Return the path and settings."""
    hole_kind = next(iter(predictor.model.classifiers))
    table = generated_site().tables[hole_kind]
    hole_ids = table["hole_id"].unique()[-_SAMPLE_HOLE_COUNT:]
    path = directory / f"generated-{hole_kind}.csv"
    write_table(path, table[table["hole_id"].isin(hole_ids)])
    return path, {}


def render_preview(
    predictor: StrataPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    """Predict for one file, and plot the logs of its first holes."""
    result = predictor.predict_sources([path], PredictionOptions.parse(settings))
    hole_ids = list(result.layers["hole_id"].unique()[:MAX_PLOTTED_LOGS])
    return result.to_prediction(), plot_logs(result.site, hole_ids, result.strata, result.layers)
