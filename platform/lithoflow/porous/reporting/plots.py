"""Figures of a pore image and its flow."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from cmcrameri import cm
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.porous.processing.lbm.flow_field import FlowField
from lithoflow.porous.processing.lbm.solver import Permeability
from lithoflow.porous.processing.segmentation import Segmentation

_FIGURE_WIDTH_INCHES = 10
_SOLID_COLOUR = "#d9d5cc"
_PORE_COLOUR = "#17406b"
_PHASE_COLOURS = ListedColormap([_SOLID_COLOUR, _PORE_COLOUR])
_MAX_SPEED_QUANTILE = 0.995
_SEQUENCE_TITLES = {
    "porosity": "Porosity",
    "specific_surface": "Specific surface",
    "euler": "Euler number",
}


def plot_slices(pore: BoolArray) -> Figure:
    """Plot the middle slice along each axis."""
    figure, panels = _create_panels(3)
    for axis, panel in enumerate(panels):
        _draw_middle_slice(panel, pore, axis, cmap=_PHASE_COLOURS, vmin=0, vmax=1)
    return figure


def plot_flow_field(field: FlowField) -> Figure:
    """Plot speed and pressure in a slice parallel to the flow, and the mean speed of all slices."""
    figure, (speed_panel, pressure_panel, mean_panel) = _create_panels(3)
    normal_axis = 1 if field.axis == 2 else 2

    cell_speeds = field.compute_speed()
    speed = np.full(field.flowing.shape, np.nan, np.float32)
    speed[field.flowing] = cell_speeds
    speed = np.moveaxis(speed, 0, field.axis)
    mean_speed = np.nansum(speed, normal_axis, keepdims=True) / speed.shape[normal_axis]
    speed_norm = PowerNorm(0.5, 0, float(np.quantile(cell_speeds, _MAX_SPEED_QUANTILE)))

    images = [
        _draw_middle_slice(speed_panel, speed, normal_axis, cmap=cm.batlow, norm=speed_norm),
        _draw_middle_slice(pressure_panel, field.pressure(), normal_axis, cmap=cm.batlow),
        _draw_middle_slice(mean_panel, mean_speed, normal_axis, cmap=cm.batlow),
    ]
    mean_panel.set_title(f"Mean along axis {normal_axis}")
    for image, label in zip(images, ("Speed", "Pressure", "Speed"), strict=True):
        figure.colorbar(image, location="bottom", label=label, shrink=0.8)
    return figure


def plot_convergence(flows: Mapping[int, Permeability]) -> Figure:
    """Plot the permeability and its estimated error against the solver step, for each axis."""
    figure, (permeability_panel, error_panel) = _create_panels(2, height_inches=3.2)
    for axis, flow in flows.items():
        steps, k_voxel2, relative_error = np.array(flow.history).T
        permeability_panel.plot(steps, k_voxel2 / flow.k_voxel2, label=f"Axis {axis}")
        error_panel.semilogy(steps, 100 * relative_error)

    permeability_panel.set(xlabel="Step", ylabel="k / final k", ylim=(0.8, 1.2))
    permeability_panel.legend()
    error_panel.set(xlabel="Step", ylabel="Estimated error (%)")
    return figure


def plot_sequences(sequences: Mapping[str, Float64Array], axis: int) -> Figure:
    """Plot the three slice sequences and the heat map of their Pearson correlations."""
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, 4.2), layout="constrained")
    panels = figure.subplot_mosaic([[name, "pearson"] for name in sequences], width_ratios=[3, 2])
    for name, sequence in sequences.items():
        panels[name].plot(sequence, linewidth=1)
        panels[name].set_title(_SEQUENCE_TITLES[name], fontsize=10, loc="left")
    panels["euler"].set_xlabel(f"Slice along axis {axis}")

    _draw_correlations(panels["pearson"], sequences)
    return figure


def plot_pore_sizes(fraction_by_diameter: Mapping[int, float]) -> Figure:
    """Plot the fraction of the pore volume in each diameter bin, keyed by its lower edge."""
    figure, (panel,) = _create_panels(1, height_inches=3)
    lower_edges = list(fraction_by_diameter)
    labels = [f"{start}-{stop - 1}" for start, stop in pairwise(lower_edges)]
    labels.append(f"{lower_edges[-1]}+")

    panel.bar(labels, 100 * np.array(list(fraction_by_diameter.values())))
    panel.set(xlabel="Diameter (voxels)", ylabel="Pore volume (%)")
    return figure


def plot_size_study(
    k_voxel2_by_length: Mapping[int, Sequence[float]], unit_factor: float, unit: str
) -> Figure:
    """Plot each sub-volume's permeability and the mean at each length, in ``unit``."""
    figure, (panel,) = _create_panels(1, height_inches=3.4)
    mean_by_length = {}
    for length, k_voxel2 in k_voxel2_by_length.items():
        if k_voxel2:
            permeabilities = unit_factor * np.array(k_voxel2)
            mean_by_length[length] = permeabilities.mean()
            lengths = [length] * len(permeabilities)
            panel.scatter(lengths, permeabilities, color="C0", alpha=0.6, linewidths=0)

    panel.plot(list(mean_by_length), list(mean_by_length.values()), color="C1", label="Mean")
    panel.set(xlabel="Length of the sub-volume along the flow (voxels)", ylabel=f"k ({unit})")
    max_mean = max(mean_by_length.values())
    all_values = np.concatenate(list(k_voxel2_by_length.values()))
    # Within one decade, a logarithmic axis could have no labelled tick.
    if all_values.max() > 10 * all_values.min():
        # Unlike a log scale, a symlog scale shows the sealed sub-volumes, whose k is 0.
        panel.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(max_mean) - 1.5))
    panel.legend()
    return figure


def plot_block_map(permeabilities: Float64Array, unit: str) -> Figure:
    """Plot the three middle layers of a grid of block permeabilities. Sealed blocks are grey."""
    figure, panels = _create_panels(3)
    if permeabilities.any():
        norm = LogNorm(permeabilities[permeabilities > 0].min(), permeabilities.max())
    else:
        norm = LogNorm(0.1, 1)

    for axis, panel in enumerate(panels):
        image = _draw_middle_slice(panel, permeabilities, axis, cmap=cm.batlow, norm=norm)
    figure.colorbar(image, ax=panels, label=f"k ({unit})")
    return figure


def plot_segmentation(grey: NDArray[Any], segmentation: Segmentation, axis: int) -> Figure:
    """Plot the histogram with its threshold, and the middle slice before and after segmentation."""
    figure, (histogram_panel, grey_panel, pore_panel) = _create_panels(3)
    levels = segmentation.levels
    counts = segmentation.counts

    histogram_panel.fill_between(levels, counts / counts.sum(), step="mid")
    histogram_panel.axvline(segmentation.threshold, color="C1")
    histogram_panel.locator_params(axis="x", nbins=4)
    histogram_panel.set(
        title=f"Threshold {segmentation.threshold:.5g}",
        xlabel="Filtered grey level",
        ylabel="Fraction of voxels",
        ylim=0,
    )

    _draw_middle_slice(grey_panel, grey, axis, cmap="gray", vmin=levels[0], vmax=levels[-1])
    _draw_middle_slice(pore_panel, segmentation.pore, axis, cmap=_PHASE_COLOURS, vmin=0, vmax=1)
    pore_panel.set_title(f"Pores in blue: porosity {segmentation.porosity:.3f}")
    if segmentation.plug:
        plug_mask = segmentation.plug.compute_section_mask(grey.shape)
        for panel in grey_panel, pore_panel:
            panel.contour(plug_mask, [0.5], colors="C1", linewidths=1)
    return figure


def _create_panels(panel_count: int, height_inches: float = 4) -> tuple[Figure, list[Axes]]:
    """Create a figure with one row of panels."""
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    return figure, list(figure.subplots(1, panel_count, squeeze=False)[0])


def _draw_correlations(panel: Axes, sequences: Mapping[str, Float64Array]) -> None:
    """Draw the annotated correlation matrix. A constant sequence has no correlation."""
    is_varying = np.array([np.ptp(sequence) > 0 for sequence in sequences.values()])
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(list(sequences.values()))
    correlations = np.where(np.outer(is_varying, is_varying), correlations, np.nan)

    labels = [_SEQUENCE_TITLES[name].replace(" ", "\n") for name in sequences]
    panel.imshow(correlations, cmap=cm.vik, vmin=-1, vmax=1)
    panel.set(title="Pearson correlation", xticks=range(3), yticks=range(3))
    panel.set(xticklabels=labels, yticklabels=labels)
    for (row, column), correlation in np.ndenumerate(correlations):
        text = "-" if np.isnan(correlation) else f"{correlation:.2f}"
        colour = "white" if abs(correlation) > 0.5 else "black"
        panel.text(column, row, text, ha="center", va="center", color=colour)


def _draw_middle_slice(panel: Axes, volume: NDArray[Any], axis: int, **style: Any) -> AxesImage:
    """Draw the middle slice normal to ``axis``. ``style`` is passed to ``imshow``."""
    index = volume.shape[axis] // 2
    row_label, column_label = (f"Axis {other}" for other in range(3) if other != axis)
    panel.set(
        title=f"Slice {index} of axis {axis}",
        ylabel=row_label,
        xlabel=column_label,
        facecolor=_SOLID_COLOUR,
    )
    for panel_axis in panel.xaxis, panel.yaxis:
        panel_axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return panel.imshow(np.moveaxis(volume, axis, 0)[index], **style)
