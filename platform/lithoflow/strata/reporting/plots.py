"""Plots of logs, maps and cross-sections. A stratum has the same colour in all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float64Array
from lithoflow.strata.data.columns import CONTINUOUS_TEST_COLUMNS
from lithoflow.strata.data.site import Site
from lithoflow.strata.processing.ground_model.rasters import Raster
from lithoflow.strata.processing.ground_model.surfaces import Framework
from lithoflow.strata.processing.logs import compute_cone_resistance_mpa

MAX_PLOTTED_LOGS = 12
CONFIDENCE_CAPTION = "The dotted line is the confidence, with 0 at the left."

_FIGURE_WIDTH_INCHES = 9.5
_MAX_LOG_COLUMNS = 6
_MAX_LEGEND_COLUMNS = 6
_MAX_LABELLED_HOLES = 40  # on a map or a cross-section
_DENSE_SITE_HOLES = 500  # from this count, hole markers are shrunk or omitted
_MARKER_SIZE = 30
_DENSE_MARKER_SIZE = 3
_SECTION_POINT_COUNT = 600
_MAX_TRACE_GAP_M = 0.5
_MAX_LABEL_LENGTH = 40
_FIRST_UNSUPPORTED_CODE_POINT = 0x2C00  # of the default font

# The light shades of each palette, followed by its dark shades.
_STRATUM_COLOURS = np.vstack(
    [colormaps[name](range(start, 20, 2)) for name in ("tab20", "tab20b") for start in (1, 0)]
)


def format_plot_labels(names: Sequence[str]) -> list[str]:
    """Escape and shorten names. One that the font cannot render, such as Chinese, is numbered."""
    labels = []
    for number, name in enumerate(names, 1):
        if max(map(ord, name)) < _FIRST_UNSUPPORTED_CODE_POINT:
            labels.append(name[:_MAX_LABEL_LENGTH].replace("$", r"\$"))
        else:
            labels.append(f"No. {number}")
    return labels


def sample_plotted_holes(hole_ids: Sequence[str]) -> list[str]:
    """Return at most ``MAX_PLOTTED_LOGS`` evenly spaced elements of ``hole_ids``."""
    return list(hole_ids[:: ceil_div(len(hole_ids), MAX_PLOTTED_LOGS)])


def plot_logs(
    site: Site,
    hole_ids: Sequence[str],
    strata: Sequence[str],
    layers: pd.DataFrame,
    logged_layers: pd.DataFrame | None = None,
) -> Figure:
    """Plot each hole's measurements and confidence over its layers.

    Args:
        site: Supplies the readings and samples.
        hole_ids: The holes to plot.
        strata: The class names, which determine the colours.
        layers: The layers to draw as the background.
        logged_layers: Reference layers to draw as a strip at the right of each panel.
    """
    site = site.select_holes(hole_ids)
    row_count = ceil_div(len(hole_ids), _MAX_LOG_COLUMNS)
    column_count = min(len(hole_ids), _MAX_LOG_COLUMNS)
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, 4.2 * row_count + 0.6), layout="constrained")
    titles = format_plot_labels(hole_ids)

    for index, hole_id in enumerate(hole_ids):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        transform = axes.get_yaxis_transform()  # x is a fraction of the axes, and y is a depth
        hole_layers = layers[layers["hole_id"] == hole_id]
        if logged_layers is None:
            _draw_layers(axes, hole_layers, strata, 0, 1, transform=transform)
        else:
            reference_layers = logged_layers[logged_layers["hole_id"] == hole_id]
            _draw_layers(axes, hole_layers, strata, 0, 0.85, transform=transform)
            _draw_layers(axes, reference_layers, strata, 0.88, 1, transform=transform)
        _draw_measurements(axes, site.select_holes([hole_id]))

        if "confidence" in hole_layers:
            depths = hole_layers[["top_m", "base_m"]].to_numpy().ravel()
            confidences = hole_layers["confidence"].repeat(2)
            axes.plot(0.8 * confidences, depths, ":", color="crimson", lw=1, transform=transform)

        is_first_column = index % _MAX_LOG_COLUMNS == 0
        axes.set(
            ylim=(hole_layers["base_m"].max(), 0), ylabel="Depth (m)" if is_first_column else ""
        )
        axes.set_title(titles[index], size=9)
        axes.tick_params(labelsize=8)

    _add_legend(figure, strata)
    return figure


def plot_site_map(
    site: Site, framework: Framework, section_lines: Sequence[Float64Array]
) -> Figure:
    """Plot the holes, and the polyline of each cross-section."""
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, 7), layout="constrained")
    axes = figure.subplots()
    hole_ids = framework.holes.index
    marker_size = _MARKER_SIZE if len(hole_ids) < _DENSE_SITE_HOLES else _DENSE_MARKER_SIZE

    is_sounding = hole_ids.isin(site.readings["hole_id"].unique())
    for mask, marker, label in (
        (is_sounding, "v", "Sounding"),
        (~is_sounding, "o", "Borehole or log"),
    ):
        if mask.any():
            eastings, northings = framework.coordinates[mask].T
            axes.scatter(eastings, northings, marker_size, marker=marker, label=label, linewidths=0)
    if len(hole_ids) <= _MAX_LABELLED_HOLES:
        labels = format_plot_labels(list(hole_ids))
        for label, point in zip(labels, framework.coordinates, strict=True):
            axes.annotate(label, point, (4, 3), textcoords="offset points", size=7)

    for number, line in enumerate(section_lines, 1):
        axes.plot(*line.T, color="black", lw=1)
        title = f"Section {number}"
        axes.annotate(title, line[0], (4, -11), textcoords="offset points", weight="bold")

    axes.set(aspect="equal", xlabel="Easting", ylabel="Northing")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    marker_scale = (_MARKER_SIZE / marker_size) ** 0.5
    figure.legend(loc="outside lower center", ncols=2, frameon=False, markerscale=marker_scale)
    return figure


def plot_thickness_maps(framework: Framework, raster: Raster) -> Figure:
    """Plot the thickness of each stratum except the lowest, in grey where it is absent."""
    titles = format_plot_labels(framework.strata)[:-1]
    column_count = 3 if len(titles) <= 9 else 4
    row_count = ceil_div(len(titles), column_count)
    height, width = raster.mask.shape
    panel_height = np.clip(0.8 * height / width, 0.4, 1.4) * _FIGURE_WIDTH_INCHES / column_count
    figure_size = _FIGURE_WIDTH_INCHES, row_count * (panel_height + 0.3)
    figure = Figure(figsize=figure_size, layout="constrained")

    colour_map = colormaps["viridis"].with_extremes(under="0.85")
    thicknesses = raster.columns.bases_m - raster.columns.tops_m
    for index, title in enumerate(titles):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        image = axes.imshow(
            raster.to_grid(thicknesses[:, index]),
            colour_map,
            vmin=0.01,
            vmax=max(thicknesses[:, index].max(), 0.1),
            extent=raster.extent,
        )
        if len(framework.holes) < _DENSE_SITE_HOLES:
            eastings, northings = framework.coordinates.T
            axes.scatter(eastings, northings, 2, "black", linewidths=0)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, size=9)
        figure.colorbar(image, shrink=0.8).ax.tick_params(labelsize=8)
    return figure


def plot_section(framework: Framework, line: Float64Array) -> Figure:
    """Plot the strata along a polyline of shape (vertex_count, 2), with the nearby holes."""
    vertex_chainages = np.r_[0, np.hypot(*np.diff(line, axis=0).T).cumsum()]
    line_length = vertex_chainages[-1]
    chainages = np.linspace(0, line_length, _SECTION_POINT_COUNT)
    points = np.column_stack([np.interp(chainages, vertex_chainages, values) for values in line.T])
    prediction = framework.predict(points)

    ground_levels = prediction.ground_levels_m
    top_elevations = ground_levels - prediction.tops_m.T
    base_elevations = ground_levels - prediction.bases_m.T
    min_elevation = base_elevations[-1].min() - 1
    base_elevations[-1] = min_elevation  # the lowest stratum has no known base

    figure_size = _FIGURE_WIDTH_INCHES, 5 + len(framework.strata) / 16
    figure = Figure(figsize=figure_size, layout="constrained")
    axes = figure.subplots()
    for index, (tops, bases) in enumerate(zip(top_elevations, base_elevations, strict=True)):
        axes.fill_between(chainages, tops, bases, color=_get_colours(index), lw=0)
        axes.plot(chainages, tops, color="0.25", lw=0.4)
    _draw_section_holes(axes, framework, points, chainages)

    max_elevation = ground_levels.max() + 0.15 * (ground_levels.max() - min_elevation)
    axes.set(xlim=(0, line_length), ylim=(min_elevation, max_elevation))
    axes.set(xlabel="Distance along the line", ylabel="Elevation (m)")
    _add_legend(figure, framework.strata)
    return figure


def _draw_section_holes(
    axes: Axes, framework: Framework, points: Float64Array, chainages: Float64Array
) -> None:
    """Draw the logged layers of the holes whose offset is within 4% of the section's length."""
    line_length = chainages[-1]
    offsets, nearest_points = KDTree(points).query(framework.coordinates)
    hole_indices = np.argsort(offsets)[:_MAX_LABELLED_HOLES]
    hole_indices = hole_indices[offsets[hole_indices] <= line_length / 25]
    labels = format_plot_labels(list(framework.holes.index[hole_indices]))
    half_width = line_length / 250

    for hole_index, label in zip(hole_indices, labels, strict=True):
        hole = framework.holes.iloc[hole_index]
        chainage = chainages[nearest_points[hole_index]]
        layers = framework.layers[framework.layers["hole_id"] == hole.name]
        elevations = layers.assign(
            top_m=hole["level_m"] - layers["top_m"], base_m=hole["level_m"] - layers["base_m"]
        )
        _draw_layers(
            axes,
            elevations,
            framework.strata,
            chainage - half_width,
            chainage + half_width,
            edgecolor="black",
            lw=0.5,
            zorder=3,
        )
        axes.annotate(
            label,
            (chainage, hole["level_m"]),
            (0, 3),
            textcoords="offset points",
            size=6,
            rotation=90,
            ha="center",
        )


def _draw_layers(
    axes: Axes, layers: pd.DataFrame, strata: Sequence[str], left: float, right: float, **style: Any
) -> None:
    intervals = layers[["top_m", "base_m"]].to_numpy()
    boxes = [[(left, top), (right, top), (right, base), (left, base)] for top, base in intervals]
    colours = _get_colours(pd.Index(strata).get_indexer(layers["label"]))
    axes.add_collection(PolyCollection(boxes, facecolors=colours, **style), autolim=False)


def _draw_measurements(axes: Axes, hole: Site) -> None:
    """Draw the cone resistance, interrupted at gaps, or else the most frequent test result."""
    depths = hole.readings["depth_m"]
    result_counts = hole.samples.filter(CONTINUOUS_TEST_COLUMNS).count()
    if len(depths):
        follows_gap = depths.diff() > _MAX_TRACE_GAP_M
        resistances = np.where(follows_gap, np.nan, compute_cone_resistance_mpa(hole.readings))
        axes.plot(resistances, depths, color="black", lw=0.6)
        axes.set_xlabel("qc (MPa)", size=8)
    elif result_counts.any():
        column = result_counts.idxmax()
        axes.plot(hole.samples[column], hole.samples["depth_m"], "o", color="black", ms=3)
        axes.set_xlabel(column, size=8)
    else:
        axes.set_xticks([])
    axes.set_xlim(0, axes.get_xlim()[1] * 1.2)


def _add_legend(figure: Figure, strata: Sequence[str]) -> None:
    row_count = ceil_div(len(strata), _MAX_LEGEND_COLUMNS)
    figure.legend(
        [Patch(color=_get_colours(index)) for index in range(len(strata))],
        format_plot_labels(strata),
        loc="outside lower center",
        ncols=ceil_div(len(strata), row_count),
        frameon=False,
        fontsize=8,
    )


def _get_colours(stratum_indices: Any) -> Any:
    """Return the RGBA colour of one stratum index, or of each in an array."""
    return _STRATUM_COLOURS[stratum_indices % len(_STRATUM_COLOURS)]
