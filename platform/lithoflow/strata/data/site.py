"""The in-memory representation of a site: holes, cone readings, samples and layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array
from lithoflow.strata.data.columns import HOLE_COLUMNS, POSITION_COLUMNS

LAYER_COLUMNS = ("hole_id", "top_m", "base_m", "label")
DROPPED_ROW_COLUMNS = ("file", "row", "hole_id", "depth_m", "reason")
PROVENANCE_COLUMNS = ("file", "row")
MAX_DEPTH_M = 2000
DEPTH_TOLERANCE_M = 0.011
"""Two depths that differ by less are equal up to rounding to centimetres."""


@dataclass(frozen=True)
class Site:
    """The tables of a site, with the standard names of ``columns``.

    Depths are in metres below ground. Rows of ``readings``, ``samples`` and ``layers`` record the
    ``file`` and ``row`` that they were read from.

    Attributes:
        holes: Coordinates, ground level and pre-drilled depth, indexed by ``hole_id``.
        readings: One row for each cone reading.
        samples: One row for each depth with laboratory or field test results.
        layers: One row for each layer that was read from a layer table.
        dropped: The rows that cleaning removed, each with its ``reason``.
        crs: The coordinate reference system, if any source declares one.
        datum: The height datum, if any source declares one.
        unused_columns: Headers that were not recognised.
        extra_features: The additional numeric columns requested with ``features=``.
        is_cleaned: Whether ``clean`` has been applied.
    """

    holes: pd.DataFrame
    readings: pd.DataFrame
    samples: pd.DataFrame
    layers: pd.DataFrame
    dropped: pd.DataFrame
    crs: str | None = None
    datum: str | None = None
    unused_columns: tuple[str, ...] = ()
    extra_features: tuple[str, ...] = ()
    is_cleaned: bool = False

    def select_holes(self, hole_ids: Sequence[str]) -> Self:
        """Restrict the site to some of its holes.

        Args:
            hole_ids: The holes to keep, in the order that ``holes`` will have.

        Returns:
            A new site.

        Raises:
            KeyError: If a hole does not exist.
        """

        def filter_rows(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[rows["hole_id"].isin(hole_ids)]

        return replace(
            self.transform_tables(filter_rows),
            holes=self.holes.loc[list(hole_ids)],
            dropped=filter_rows(self.dropped),
        )

    def transform_tables(self, transform: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """Apply a function to the readings, the samples and the layers.

        Args:
            transform: Takes one table and returns its replacement.

        Returns:
            A new site.
        """
        return replace(
            self,
            readings=transform(self.readings),
            samples=transform(self.samples),
            layers=transform(self.layers),
        )

    def summarise(self) -> pd.DataFrame:
        """Summarise each hole.

        Returns:
            One row for each hole, with its counts, maximum depth, maximum cone resistance and
            position. ``rows`` counts the readings or, if the hole has none, the samples.
        """
        readings = self.readings.groupby("hole_id")
        samples = self.samples.groupby("hole_id")
        layers = self.layers.groupby("hole_id")

        max_test_depths = readings["depth_m"].max().combine_first(samples["depth_m"].max())
        max_resistances = {
            f"max_{name}": readings[name].max()
            for name in ("qc_mpa", "ps_mpa")
            if name in self.readings
        }
        columns = {
            "rows": readings.size().combine_first(samples.size()),
            "max_depth_m": max_test_depths.combine_first(layers["base_m"].max()),
            **max_resistances,
            "samples": samples.size(),
            "layers": layers.size(),
        }

        summary = pd.DataFrame(columns, self.holes.index)
        count_columns = ["rows", "samples", "layers"]
        summary[count_columns] = summary[count_columns].fillna(0).astype(int)
        if "max_qc_mpa" not in summary:
            summary.insert(2, "max_qc_mpa", np.nan)
        return summary.join(self.holes[list(POSITION_COLUMNS)]).reset_index()

    def join_hole_columns(
        self, rows: pd.DataFrame, columns: Sequence[str] = POSITION_COLUMNS
    ) -> pd.DataFrame:
        """Add the attributes of each row's hole, so that the table can be read back by itself.

        Args:
            rows: A table with a ``hole_id`` column.
            columns: The columns of ``holes`` to add, besides ``crs`` and ``datum``.

        Returns:
            ``rows`` without ``file`` and ``row``, plus the hole columns that have any value.
        """
        hole_attributes = self.holes[list(columns)].assign(crs=self.crs, datum=self.datum)
        rows = rows.drop(columns=list(PROVENANCE_COLUMNS), errors="ignore")
        return rows.join(hole_attributes.dropna(axis=1, how="all"), on="hole_id")

    def to_table(self) -> pd.DataFrame:
        """Convert the site to one table that ``read_site`` can read back.

        Returns:
            The readings and samples or, if there are none, the layers.
        """
        tables = [table for table in (self.readings, self.samples) if len(table)] or [self.layers]
        rows = pd.concat(tables, ignore_index=True)
        if len(rows):
            rows = rows.dropna(axis=1, how="all")
        return self.join_hole_columns(rows, HOLE_COLUMNS)


def get_numeric_column(rows: pd.DataFrame, name: str) -> Float64Array:
    """Return the column ``name`` as floats, or NaN for every row if it is absent."""
    if name in rows:
        return rows[name].to_numpy(float)
    return np.full(len(rows), np.nan)


def compute_sort_keys(hole_indices: NDArray[Any], depths_m: Float64Array) -> Float64Array:
    """Combine hole indices and depths into one key that sorts by hole and then by depth."""
    return hole_indices * 2 * MAX_DEPTH_M + depths_m


def lookup_layer_values(
    rows: pd.DataFrame, layers: pd.DataFrame, column: str = "label"
) -> NDArray[Any]:
    """Look up the layer that contains each row. A boundary belongs to the lower layer.

    Args:
        rows: A table with ``hole_id`` and ``depth_m``.
        layers: A table with ``hole_id``, ``top_m``, ``base_m`` and ``column``.
        column: The column of ``layers`` to return.

    Returns:
        An object array with one value for each row, or None where no layer contains the row.
    """
    if layers.empty:
        return np.full(len(rows), None)

    hole_ids = pd.Index(layers["hole_id"].unique())
    layer_holes = hole_ids.get_indexer(layers["hole_id"])
    row_holes = hole_ids.get_indexer(rows["hole_id"])
    tops = layers["top_m"].to_numpy()
    bases = layers["base_m"].to_numpy()
    depths = rows["depth_m"].to_numpy()

    layer_keys = compute_sort_keys(layer_holes, tops)
    row_keys = compute_sort_keys(row_holes, depths)
    order = np.argsort(layer_keys, kind="stable")
    indices = order[np.searchsorted(layer_keys[order], row_keys, "right") - 1]

    is_same_hole = layer_holes[indices] == row_holes
    is_inside = is_same_hole & (depths >= tops[indices]) & (depths <= bases[indices])
    values = layers[column].to_numpy(object)[indices]
    values[~is_inside] = None
    return values


def lookup_layer_indices(rows: pd.DataFrame, layers: pd.DataFrame) -> NDArray[Any]:
    """Return the index in ``layers`` of the layer that contains each row, or None."""
    return lookup_layer_values(rows, layers.assign(layer_index=range(len(layers))), "layer_index")


def compute_mid_depths(layers: pd.DataFrame) -> pd.Series:
    """Return the depth of the middle of each layer, in metres."""
    return (layers["top_m"] + layers["base_m"]) / 2


def compute_thicknesses(layers: pd.DataFrame) -> pd.Series:
    """Return the thickness of each layer, in metres."""
    return layers["base_m"] - layers["top_m"]
