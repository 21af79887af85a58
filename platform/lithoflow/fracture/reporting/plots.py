"""Figures of load curves, areas and stages. Each stage has the same colour in all of them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array
from lithoflow.fracture.data.stages import STAGE_COUNT, STAGE_NAMES, STAGE_NUMERALS

if TYPE_CHECKING:  # plotting a curve must not import OpenCV and Numba
    from lithoflow.fracture.processing.areas import Areas
    from lithoflow.fracture.processing.curve_stages import StageDivision

_STAGE_COLOURS = ("#56B4E9", "#009E73", "#E69F00", "#CC3311")
_UNSTAGED_COLOUR = "0.75"


class StageTimeline(NamedTuple):
    """A video's frame times, and its stage indices according to each named source."""

    name: str
    time_s: Float64Array
    stages_by_source: Mapping[str, NDArray[Any]]


def plot_load_curve(division: StageDivision) -> Figure:
    """Plot stress against strain and against time, coloured by stage."""
    curve = division.curve
    stress_mpa = curve.stress_mpa
    strain_pct = 100 * curve.strain
    has_times = division.video_time_s is not None
    times = np.arange(len(stress_mpa)) if division.video_time_s is None else division.video_time_s

    figure = Figure((10, 4.6), layout="constrained")
    strain_axes, time_axes = figure.subplots(1, 2, sharey=True)
    seating = slice(division.boundary_rows[0])
    time_axes.plot(times, stress_mpa, color=_UNSTAGED_COLOUR, linewidth=1)
    strain_axes.plot(
        strain_pct[seating], stress_mpa[seating], ".", color=_UNSTAGED_COLOUR, markersize=2
    )

    series = [(strain_axes, strain_pct), (time_axes, times)]
    if curve.lateral_strain is not None:
        series.append((strain_axes, 100 * curve.lateral_strain))
    for index, colour in enumerate(_STAGE_COLOURS):
        rows = slice(division.boundary_rows[index], division.boundary_rows[index + 1])
        for axes, x in series:
            axes.plot(x[rows], stress_mpa[rows], ".", color=colour, markersize=3)

    peak_mpa = stress_mpa[division.peak_row]
    half_peak_row = np.nanargmin(np.abs(stress_mpa[: division.peak_row + 1] - peak_mpa / 2))
    strain_axes.axline(
        (strain_pct[half_peak_row], stress_mpa[half_peak_row]),
        slope=10 * division.modulus_gpa,  # MPa per percent of strain
        color="0.2",
        linewidth=0.7,
        linestyle="--",
    )

    strain_axes.set(
        xlabel="Strain (%)",
        ylabel="Stress (MPa)",
        title=f"Peak {peak_mpa:.4g} MPa, modulus {division.modulus_gpa:.3g} GPa",
    )
    time_axes.set(xlabel="Time (s)" if has_times else "Row", title=f"Stage III: {division.rule}")
    _add_stage_legend(figure)
    return figure


def plot_areas(areas: Areas, size: str | None, stages: NDArray[Any] | None = None) -> Figure:
    """Plot each component's area against time.

    Args:
        areas: The measurements.
        size: The face's size, such as ``"50x100mm"``, for areas in mm². None gives percentages.
        stages: The stage index of each frame, to shade the background.
    """
    if size:
        table = areas.table(size).drop(columns="time_s")
    else:
        table = 100 * areas.compute_fractions().add_suffix("_%")

    figure = Figure((9, 1 + 1.35 * table.shape[1]), layout="constrained")
    all_axes = figure.subplots(table.shape[1], sharex=True)
    for axes, column in zip(all_axes, table, strict=True):
        name, unit = column.replace("mm2", "mm²").rsplit("_", 1)
        axes.plot(areas.time_s, table[column], color="black", linewidth=1)
        axes.set_ylabel(f"{name.replace('_', ' ')}\n({unit})")
        axes.margins(x=0)
        if stages is not None:
            _draw_stage_background(axes, areas.time_s, stages)

    all_axes[-1].set_xlabel("Time (s)")
    if stages is not None:
        _add_stage_legend(figure)
    return figure


def plot_timelines(timelines: Sequence[StageTimeline]) -> Figure:
    """Plot a panel for each video, with a band of stage colours for each source."""
    panel_heights = [0.55 + 0.18 * len(timeline.stages_by_source) for timeline in timelines]
    figure = Figure((9, 0.8 + sum(panel_heights)), layout="constrained")
    all_axes = figure.subplots(len(timelines), squeeze=False)[:, 0]

    for axes, timeline in zip(all_axes, timelines, strict=True):
        band_count = len(timeline.stages_by_source)
        end_s = timeline.time_s[-1] or 1
        axes.imshow(
            list(timeline.stages_by_source.values()),
            ListedColormap(_STAGE_COLOURS),
            vmin=0,
            vmax=STAGE_COUNT - 1,
            aspect="auto",
            interpolation="nearest",
            extent=(0, end_s, band_count - 0.5, -0.5),
        )
        axes.hlines(np.arange(band_count) + 0.5, 0, end_s, color="white")
        axes.set_yticks(range(band_count), list(timeline.stages_by_source), size=8)
        axes.set_title(timeline.name, loc="left", size=9, parse_math=False)

    all_axes[-1].set_xlabel("Time (s)")
    _add_stage_legend(figure)
    return figure


def _draw_stage_background(axes: Axes, time_s: Float64Array, stages: NDArray[Any]) -> None:
    for stage_index, colour in enumerate(_STAGE_COLOURS):
        frame_indices = np.flatnonzero(stages == stage_index)
        if len(frame_indices):
            start_s, end_s = time_s.take([frame_indices[0], frame_indices[-1] + 1], mode="clip")
            axes.axvspan(start_s, end_s, color=colour, alpha=0.3, linewidth=0)


def _add_stage_legend(figure: Figure) -> None:
    patches = [Patch(color=colour) for colour in _STAGE_COLOURS]
    labels = [
        f"{numeral} {name.replace('_', ' ')}"
        for numeral, name in zip(STAGE_NUMERALS, STAGE_NAMES, strict=True)
    ]
    figure.legend(patches, labels, loc="outside upper center", ncols=STAGE_COUNT, frameon=False)
