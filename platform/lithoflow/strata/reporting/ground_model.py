"""The outputs of a ground model: predicted columns, grids, statistics and a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError
from lithoflow.io.report import Section, render_report
from lithoflow.io.tables.writer import to_records, write_table
from lithoflow.settings import suggest_name
from lithoflow.strata.data.cleaning import describe_unused_data
from lithoflow.strata.data.site import Site
from lithoflow.strata.processing.ground_model.rasters import Raster
from lithoflow.strata.processing.ground_model.statistics import compute_stratum_statistics
from lithoflow.strata.processing.ground_model.surfaces import Framework
from lithoflow.strata.processing.layers import extract_logged_layers
from lithoflow.strata.reporting import plots

_MIN_REPORTED_OUT_OF_ORDER_FRACTION = 0.005
_MAX_LISTED_HOLES = 5
_MAX_SUGGESTED_HOLES = 50
_MIN_WIDTH_TO_LENGTH_RATIO = 0.1  # a narrower site gets no transverse section
_SCORES_CAPTION = (
    "Five-fold cross-validation by hole. accuracy is the fraction of the logged length that is in "
    "the predicted stratum, and interval_coverage should be near 0.9."
)


def parse_points(text: str, framework: Framework) -> Float64Array:
    """Parse comma-separated hole IDs, or easting and northing pairs, as (point_count, 2).

    Raises:
        InputError: If ``text`` has neither form, or a point is far from the holes.
    """
    parts = [part.strip() for part in text.split(",")]
    hole_ids = framework.holes.index
    if all(part in hole_ids for part in parts):
        return framework.coordinates[hole_ids.get_indexer(parts)]

    try:
        points = np.array(parts, float).reshape(-1, 2)
    except ValueError:
        raise InputError(
            f"Invalid location {text}; expected EASTING,NORTHING pairs, or the names of holes with "
            "coordinates."
        ) from None
    framework.check_points(points)
    return points


def predict_columns(framework: Framework, locations: Sequence[str]) -> list[dict[str, Any]]:
    """Return the JSON result for each point in ``locations``, as ``parse_points`` reads them."""
    columns = []
    for location in locations:
        for easting, northing in parse_points(location, framework).tolist():
            layers = to_records(framework.predict_column(easting, northing))
            columns.append({"easting": easting, "northing": northing, "layers": layers})
    return columns


def describe_assumptions(site: Site, framework: Framework) -> list[str]:
    """Return notes on the data that the framework excluded, interpolated or relabelled."""
    notes = describe_unused_data(site)
    holes = framework.holes
    excluded_ids = site.holes.index.difference(holes.index)
    if len(excluded_ids):
        notes.append(f"Excluded for lack of layers or coordinates: {_format_ids(excluded_ids)}.")

    lacks_ground_level = holes["ground_level_m"].isna()
    if lacks_ground_level.all():
        notes.append("No hole has a ground level, so elevations assume flat ground at 0 m.")
    elif lacks_ground_level.any():
        interpolated_ids = _format_ids(holes.index[lacks_ground_level])
        notes.append(f"Ground levels were interpolated for {interpolated_ids}.")

    if framework.out_of_order_fraction > _MIN_REPORTED_OUT_OF_ORDER_FRACTION:
        notes.append(
            f"{framework.out_of_order_fraction:.0%} of the logged length is out of order, and was "
            "merged into the surrounding stratum. Surfaces require strata in a fixed order, not "
            "recurring soil types."
        )
    if site.readings.empty and site.samples.empty:
        notes.append("Add the files of soundings and samples to get their plots and statistics.")
    return notes


def write_ground_model(
    directory: Path,
    site: Site,
    framework: Framework,
    section_locations: Sequence[str],
    log_hole_ids: Sequence[str],
    cell_size: float | None,
) -> dict[str, Any]:
    """Write ``grids/``, ``statistics.csv`` and ``report.html``.

    Args:
        directory: An existing directory.
        site: The cleaned site.
        framework: The ground model of ``site``.
        section_locations: The polyline of each cross-section, as ``parse_points`` reads it. If
            empty, the principal axes of the site are used.
        log_hole_ids: The holes to plot. If empty, an even sample is used.
        cell_size: The grid resolution in the unit of the CRS, or None for a default.

    Returns:
        The JSON keys ``cell``, ``scores`` and ``statistics``.

    Raises:
        InputError: If a section or a hole is invalid, or the grid is too large.
    """
    section_lines = _resolve_section_lines(framework, section_locations)
    layers = extract_logged_layers(site)
    log_hole_ids = _resolve_log_holes(layers, log_hole_ids)
    strata = list(dict.fromkeys([*framework.strata, *layers["label"].unique()]))

    raster = Raster.from_framework(framework, cell_size)
    statistics = compute_stratum_statistics(site, layers, strata)
    scores = framework.cross_validate()
    raster.write_geotiffs(directory / "grids", framework.strata, site.crs)
    write_table(directory / "statistics.csv", statistics)

    sections = [
        _build_strata_section(site, framework, layers, strata),
        Section("Cross-validation", _SCORES_CAPTION, [scores]),
        Section(
            "Site",
            f"CRS: {site.crs or 'not specified'}.",
            figure=plots.plot_site_map(site, framework, section_lines),
        ),
    ]
    for number, line in enumerate(section_lines, 1):
        sections.append(Section(f"Section {number}", figure=plots.plot_section(framework, line)))
    sections += [
        Section(
            "Thickness in metres",
            "Grey marks where a stratum is absent.",
            figure=plots.plot_thickness_maps(framework, raster),
        ),
        Section(
            "Logs",
            plots.CONFIDENCE_CAPTION,
            figure=plots.plot_logs(site, log_hole_ids, strata, layers),
        ),
        Section("Statistics", rows=to_records(statistics)),
    ]
    (directory / "report.html").write_text(render_report("Ground model", sections), "utf-8")
    return {"cell": raster.cell_size, "scores": scores, "statistics": to_records(statistics)}


def _build_strata_section(
    site: Site, framework: Framework, layers: pd.DataFrame, strata: Sequence[str]
) -> Section:
    hole_counts = layers.groupby("label")["hole_id"].nunique()
    rows = [
        {"No.": number, "stratum": name, "holes": hole_counts[name]}
        for number, name in enumerate(strata, 1)
    ]
    summary = f"The strata of {len(framework.holes)} holes, from top to bottom."
    return Section("Strata", " ".join([summary, *describe_assumptions(site, framework)]), rows)


def _resolve_section_lines(framework: Framework, locations: Sequence[str]) -> list[Float64Array]:
    lines = [parse_points(location, framework) for location in locations]
    lines = lines or _compute_principal_lines(framework.coordinates)
    if not all(np.ptp(line, axis=0).any() for line in lines):
        raise InputError("--section requires at least two distinct points or holes.")
    return lines


def _resolve_log_holes(layers: pd.DataFrame, requested_ids: Sequence[str]) -> list[str]:
    layered_ids = list(layers["hole_id"].unique())
    for hole_id in requested_ids:
        if hole_id not in layered_ids:
            hint = suggest_name(hole_id, layered_ids[:_MAX_SUGGESTED_HOLES])
            raise InputError(f"--log {hole_id} is not a hole with layers. {hint}")
    return list(dict.fromkeys(requested_ids)) or plots.sample_plotted_holes(layered_ids)


def _compute_principal_lines(coordinates: Float64Array) -> list[Float64Array]:
    """Return a line along each principal axis of the holes, from west to east."""
    centre = coordinates.mean(axis=0)
    offsets = coordinates - centre
    _, singular_values, directions = np.linalg.svd(offsets, full_matrices=False)
    directions = directions * np.where(directions[:, :1] < 0, -1, 1)
    directions = directions[singular_values > _MIN_WIDTH_TO_LENGTH_RATIO * singular_values[0]]

    lines = []
    for direction in directions:
        projections = offsets @ direction
        lines.append(centre + np.outer([projections.min(), projections.max()], direction))
    return lines


def _format_ids(hole_ids: pd.Index) -> str:
    text = ", ".join(hole_ids[:_MAX_LISTED_HOLES])
    if len(hole_ids) > _MAX_LISTED_HOLES:
        text += f" and {len(hole_ids) - _MAX_LISTED_HOLES} more"
    return text
