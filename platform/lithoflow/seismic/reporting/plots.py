"""The figure of a line or a time slice, with amplitudes, labels, prediction and entropy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cmcrameri import cm
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from lithoflow.array_types import Int16Array
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.seismic.reporting.slices import SliceImages

_REVIEW_COLOUR = "#d62728"
_MIN_ENTROPY_SCALE_BITS = 1e-3


def plot_slice(images: SliceImages, classes: Sequence[int], review_threshold_bits: float) -> Figure:
    """Plot the amplitudes, any labels, the prediction and its entropy.

    Args:
        images: The slice.
        classes: The sorted class values, which determine the colours.
        review_threshold_bits: The entropy above which samples are red.
    """
    class_images = {"Prediction": images.classes}
    if (images.labels != UNLABELLED).any():
        class_images = {"Labels": images.labels, **class_images}
    figure, panels = _create_panels(images, ["Amplitudes", *class_images, "Entropy"])
    overlay_options: dict[str, Any] = {**_get_image_options(images), "interpolation": "nearest"}

    for panel, class_image in zip(panels[1:-1], class_images.values(), strict=True):
        class_artist = _draw_classes(panel, class_image, classes, overlay_options)
    colour_bar = figure.colorbar(class_artist, ax=panels[1], label="Class")
    colour_bar.set_ticks(range(len(classes)), labels=list(map(str, classes)))
    colour_bar.ax.invert_yaxis()

    entropy_artist = panels[-1].imshow(
        np.ma.masked_where(images.classes == UNLABELLED, images.entropy),
        cmap=cm.oslo_r.with_extremes(over=_REVIEW_COLOUR),
        vmin=0,
        vmax=review_threshold_bits or _MIN_ENTROPY_SCALE_BITS,
        **overlay_options,
    )
    figure.colorbar(entropy_artist, ax=panels[-1], extend="max", label="Bits; red needs review")
    return figure


def _get_image_options(images: SliceImages) -> dict[str, Any]:
    extent = (images.x_axis.start, images.x_axis.stop, images.y_axis.stop, images.y_axis.start)
    return {"extent": extent, "aspect": "auto"}


def _create_panels(images: SliceImages, titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Create three or four titled panels, with the amplitudes as their background."""
    has_two_rows = len(titles) == 4
    figure = Figure(figsize=(11, 7 if has_two_rows else 4.2), layout="constrained")
    grid_shape = (2, 2) if has_two_rows else (1, 3)
    panels = list(figure.subplots(*grid_shape, sharex=True, sharey=True).ravel())

    vmin, vmax = np.percentile(images.amplitudes, [1, 99])
    for panel, title in zip(panels, titles, strict=True):
        panel.imshow(images.amplitudes, "gray", vmin=vmin, vmax=vmax, **_get_image_options(images))
        panel.set(title=title, xlabel=images.x_axis.label, ylabel=images.y_axis.label)
        panel.label_outer()
    return figure, panels


def _draw_classes(
    panel: Axes, class_image: Int16Array, classes: Sequence[int], options: dict[str, Any]
) -> AxesImage:
    class_count = len(classes)
    palette = colormaps["tab10" if class_count <= 10 else "tab20"]
    return panel.imshow(
        np.ma.masked_where(class_image == UNLABELLED, np.searchsorted(classes, class_image)),
        cmap=ListedColormap(palette(np.arange(class_count) % palette.N)),
        vmin=-0.5,
        vmax=class_count - 0.5,
        alpha=0.75,
        **options,
    )
