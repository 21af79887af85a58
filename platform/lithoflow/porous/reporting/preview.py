"""The sample input and the preview figure of the web page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lithoflow.io.volumes import write_volume
from lithoflow.ml.predictor import Prediction
from lithoflow.porous.inference.predictor import PorousPredictor
from lithoflow.porous.reporting.plots import plot_slices
from lithoflow.porous.synthetic import sphere_pack

_DEFAULT_SHAPE = (96, 64, 64)
_MIN_SIZE = 24
_MAX_SIZE = 400


def write_sample_input(predictor: PorousPredictor, directory: Path) -> tuple[Path, dict[str, str]]:
    """Write a sphere pack of about the training shape, and return its path and its settings."""
    shape = np.clip(predictor.domain.shape or _DEFAULT_SHAPE, _MIN_SIZE, _MAX_SIZE).tolist()
    path = directory / "generated-pack.npy"
    write_volume(path, sphere_pack(tuple(shape), seed=1))
    return path, {"voxel_size": "20um"}


def render_preview(
    predictor: PorousPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    """Predict and plot the middle slices. ``solver`` holds the settings that verify the result."""
    image = predictor.preprocess(path, settings)
    (prediction,) = predictor.predict_batch([image])
    axis = prediction["axis"]
    prediction["solver"] = {
        "sides": predictor.domain.sides,
        "axis": "all" if axis is None else str(axis),
    }
    return prediction, plot_slices(np.moveaxis(image.pore, 0, axis or 0))
