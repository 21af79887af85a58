"""The web page's sample input for a model, and its preview of a prediction."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lithoflow.errors import prefix_errors
from lithoflow.micrograph.data.images import ImageReadOptions, Micrograph, write_micrograph
from lithoflow.micrograph.inference.predictor import MicrographPredictor, summarise_image
from lithoflow.micrograph.processing.resampling import downsample_bicubic
from lithoflow.micrograph.reporting.plots import plot_input_and_output
from lithoflow.micrograph.synthetic import generate_grains
from lithoflow.ml.predictor import Prediction

_SAMPLE_SIZE_BY_NDIM = {2: 96, 3: 24}  # low-resolution pixels along each axis
_SAMPLE_SEED = 2**20


def write_sample_input(
    predictor: MicrographPredictor, directory: Path
) -> tuple[Path, dict[str, str]]:
    """Write a synthetic low-resolution image, and return its path and its (empty) settings."""
    model = predictor.model
    shape = (model.scale * _SAMPLE_SIZE_BY_NDIM[model.ndim],) * model.ndim
    low_resolution = downsample_bicubic(generate_grains(shape, _SAMPLE_SEED), model.scale)
    pixels = (255 * low_resolution.clip(0, 1)).astype(np.uint8)

    path = directory / "generated-grains.tif"
    write_micrograph(path, Micrograph(pixels))
    return path, {}


def render_preview(
    predictor: MicrographPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    """Super-resolve a file, and return its summary with a figure of the input and the output."""
    image = ImageReadOptions.parse(settings).read_file(path)
    with prefix_errors(path):
        result = predictor.upscale(image)
    return summarise_image(result), plot_input_and_output(image.pixels, result.pixels)
