"""The figure that compares a simulated realisation with its source."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from lithoflow.micrograph.processing.ccsim.statistics import compute_variogram, select_lags

_BIN_COUNT = 64


def plot_realisation(realisation: NDArray[Any], source: NDArray[Any]) -> Figure:
    """Plot a realisation beside its source, with their histograms and mean variograms."""
    figure = Figure(figsize=(10, 8), layout="constrained")
    image_axes, (histogram_axes, variogram_axes) = figure.subplots(2, 2, height_ratios=(3, 2))
    lags = select_lags(realisation, source)
    low = float(source.min())
    high = float(source.max())
    bin_count = _BIN_COUNT if source.dtype.kind == "f" else int(min(high - low + 1, _BIN_COUNT))

    images = {"Source": source, "Realisation": realisation}
    for axes, (title, image) in zip(image_axes, images.items(), strict=True):
        plane = image[len(image) // 2] if image.ndim == 3 else image
        axes.imshow(plane, "gray", vmin=low, vmax=high)
        axes.set_title(title)
        counts, bin_edges = np.histogram(image.astype(np.float32), bin_count, (low, high))
        histogram_axes.stairs(counts / image.size, bin_edges, label=title)
        variogram_axes.plot(lags, compute_variogram(image, lags).mean(axis=0), "o-")

    histogram_axes.set(xlabel="Grey level", ylabel="Fraction of pixels")
    histogram_axes.legend()
    variogram_axes.set(xlabel="Lag (pixels)", ylabel="Semivariance", ylim=0)
    return figure
