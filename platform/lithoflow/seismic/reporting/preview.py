"""The sample input and the preview figure of the web page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lithoflow.ml.predictor import Prediction
from lithoflow.seismic.data.label_reader import list_label_files
from lithoflow.seismic.data.labelled_surveys import open_labelled_surveys
from lithoflow.seismic.inference.blockwise import predict_blocks
from lithoflow.seismic.inference.predictor import SeismicPredictor
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.inference.uncertainty import UncertaintyAccumulator
from lithoflow.seismic.processing.lines import make_grid_line
from lithoflow.seismic.reporting.plots import plot_slice
from lithoflow.seismic.reporting.slices import SliceCollector
from lithoflow.seismic.synthetic import generate_faulted_survey

_SAMPLE_GRID_SHAPE = (96, 128)
_SAMPLE_INLINE_INDEX = 40


def write_sample_input(predictor: SeismicPredictor, directory: Path) -> tuple[Path, dict[str, str]]:
    """Write a synthetic section with the model's trace length. Return its path and settings."""
    shape = (*_SAMPLE_GRID_SHAPE, predictor.model.metadata.samples)
    survey = generate_faulted_survey(shape, seed=0).survey
    line = make_grid_line(0, survey, axis=0, line_index=_SAMPLE_INLINE_INDEX)
    path = directory / "generated-section.npy"
    np.save(path, survey.read(line.rows, line.columns).T)
    return path, {}


def render_preview(
    predictor: SeismicPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    """Predict a file, and plot the section or the middle one of the requested inlines."""
    request = SeismicRequest.parse(settings)
    surveys = open_labelled_surveys(path, list_label_files(request.labels), request)
    survey = surveys[0].survey
    rows = np.flatnonzero(request.build_region(survey).trace_mask.any(axis=1))
    line = make_grid_line(0, survey, axis=0, line_index=rows[len(rows) // 2])

    collector = SliceCollector.from_line(surveys, line)
    uncertainty = UncertaintyAccumulator(surveys, request.review)
    for prediction in predict_blocks(predictor.model, surveys, request):
        collector.add_block(prediction)
        uncertainty.add_block(0, prediction.block, prediction.facies)

    figure = plot_slice(collector.read_images(), predictor.model.classes, request.review)
    return uncertainty.summarise()._asdict() | {"shown": collector.title}, figure
