"""Writes layers as tables, AGS4 or GeoJSON."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import WRITABLE_TABLE_SUFFIXES, check_suffix, write_atomically
from lithoflow.io.tables.writer import to_records, write_table
from lithoflow.strata.data.ags_writer import format_ags4
from lithoflow.strata.data.columns import PLAN_COLUMNS
from lithoflow.strata.data.crs import to_wgs84
from lithoflow.strata.data.site import Site

LAYER_SUFFIXES = (*WRITABLE_TABLE_SUFFIXES, ".ags", ".geojson")

_ELEVATION_DECIMALS = 4
_DEGREE_DECIMALS = 8


def add_elevations(site: Site, layers: pd.DataFrame) -> pd.DataFrame:
    """Add the top and base elevations of each layer, and the position of its hole."""
    layers = layers.dropna(axis=1, how="all")
    ground_levels = site.holes["ground_level_m"].reindex(layers["hole_id"]).to_numpy()
    layers = layers.assign(
        top_elevation_m=(ground_levels - layers["top_m"]).round(_ELEVATION_DECIMALS),
        base_elevation_m=(ground_levels - layers["base_m"]).round(_ELEVATION_DECIMALS),
    )
    return site.join_hole_columns(layers)


def write_layers(path: str | Path, site: Site, layers: pd.DataFrame) -> None:
    """Write layers with their elevations and positions. Layers without a label are omitted.

    Args:
        path: The output file. Its suffix selects the format: ``.csv``, ``.xlsx``, ``.parquet``,
            ``.ags`` or ``.geojson``.
        site: Supplies the hole positions, CRS and datum.
        layers: A table with ``hole_id``, ``top_m``, ``base_m`` and ``label``.

    Raises:
        InputError: If the suffix is unsupported, no layer has a label, or the format cannot
            represent the data.
    """
    path = Path(path)
    check_suffix(path, LAYER_SUFFIXES)
    layers = layers.dropna(subset="label")
    if layers.empty:
        raise InputError("The files contain no layers. Specify the stratum column with label=.")

    table = add_elevations(site, layers)
    suffix = path.suffix.lower()
    if suffix in WRITABLE_TABLE_SUFFIXES:
        write_table(path, table)
        return

    with prefix_errors(path.name):
        text = _TEXT_FORMATTERS[suffix](site, table)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())


def write_all_formats(directory: Path, site: Site, layers: pd.DataFrame) -> list[str]:
    """Write ``layers.*`` into ``directory``, and return a note for each skipped format."""
    for suffix in ".csv", ".xlsx":
        write_layers(directory / f"layers{suffix}", site, layers)

    notes = []
    for suffix, format_text in _TEXT_FORMATTERS.items():
        try:
            text = format_text(site, add_elevations(site, layers))
        except InputError as error:
            notes.append(f"Skipped layers{suffix}: {error}")
        else:
            (directory / f"layers{suffix}").write_bytes(text.encode())
    return notes


def _format_geojson(site: Site, layers: pd.DataFrame) -> str:
    """Format each layer as a point feature in WGS84, without geometry if it has no position."""
    coordinates = site.holes.loc[layers["hole_id"], list(PLAN_COLUMNS)].to_numpy()
    if np.isnan(coordinates).any(axis=1).all():
        raise InputError(
            "GeoJSON requires the easting and northing of the holes. Add a hole table."
        )

    points = np.column_stack(to_wgs84(site.crs, *coordinates.T)).round(_DEGREE_DECIMALS)
    features = []
    for point, properties in zip(points, to_records(layers), strict=True):
        geometry = None
        if np.isfinite(point).all():
            geometry = {"type": "Point", "coordinates": point.tolist()}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)


_TEXT_FORMATTERS: Mapping[str, Callable[[Site, pd.DataFrame], str]] = {
    ".ags": format_ags4,
    ".geojson": _format_geojson,
}
