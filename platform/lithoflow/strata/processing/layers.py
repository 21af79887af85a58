"""Operations on layer tables, and inference of the stratigraphic order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path

from lithoflow.array_types import BoolArray, Int64Array
from lithoflow.errors import InputError
from lithoflow.settings import suggest_name
from lithoflow.strata.data.site import (
    DEPTH_TOLERANCE_M,
    LAYER_COLUMNS,
    PROVENANCE_COLUMNS,
    Site,
    compute_mid_depths,
    lookup_layer_indices,
    lookup_layer_values,
)
from lithoflow.strata.processing.logs import HOLE_KINDS, HoleKind, select_rows

MAX_STRATA = 100

_MAX_CONTRADICTION_RATIO = 0.05  # holes that contradict an order rule, per hole that supports it
_ORDERING_PASS_COUNT = 3
_DEPTH_DECIMALS = 6


def extract_logged_layers(site: Site) -> pd.DataFrame:
    """Return a cleaned site's layers: from its layer table, or else from the labels of its rows."""
    table_layers = site.layers.drop(columns=list(PROVENANCE_COLUMNS))
    tables = [table_layers]
    for kind in HOLE_KINDS:
        rows = select_rows(site, kind)
        rows = rows[~rows["hole_id"].isin(table_layers["hole_id"].unique())]
        if rows["label"].notna().any():
            tables.append(_convert_labels_to_layers(rows, kind))

    tables = [table for table in tables if len(table)] or tables
    return _merge_adjacent_layers(pd.concat(tables, ignore_index=True))


def overlay_layers(foreground: pd.DataFrame, background: pd.DataFrame) -> pd.DataFrame:
    """Return the ``foreground`` layers, and the parts of ``background`` that they do not cover."""
    all_layers = pd.concat([foreground, background])
    boundaries = all_layers.melt("hole_id", ["top_m", "base_m"], value_name="boundary_m")
    boundaries = boundaries[["hole_id", "boundary_m"]].rename(columns={"boundary_m": "top_m"})
    boundaries = boundaries.drop_duplicates().sort_values(["hole_id", "top_m"])

    intervals = boundaries.assign(base_m=boundaries.groupby("hole_id")["top_m"].shift(-1)).dropna()
    intervals["depth_m"] = compute_mid_depths(intervals)
    intervals["background_index"] = lookup_layer_indices(intervals, background)
    is_uncovered = pd.isna(lookup_layer_values(intervals, foreground))
    intervals = intervals[intervals["background_index"].notna() & is_uncovered]

    visible_background = background.iloc[intervals["background_index"].astype(int)].assign(
        top_m=intervals["top_m"].to_numpy(), base_m=intervals["base_m"].to_numpy()
    )
    layers = pd.concat([foreground, visible_background])
    return layers.sort_values(["hole_id", "top_m"], ignore_index=True)


def order_strata(layers: pd.DataFrame, order: Sequence[str] = ()) -> list[str]:
    """List the strata of ``layers`` from top to bottom.

    Args:
        layers: A layer table.
        order: The user's order. If empty, the order that the fewest holes contradict is used.

    Raises:
        InputError: If there are too many strata, or ``order`` omits or repeats one.
    """
    depth_sums = (layers["top_m"] + layers["base_m"]).groupby(layers["label"]).mean()
    names: list[str] = list(depth_sums.sort_values(kind="stable").index)
    if len(names) > MAX_STRATA:
        raise InputError(
            f"The label column has {len(names)} distinct values; expected at most {MAX_STRATA}. "
            "Set label= to a column of strata, not of descriptions."
        )
    if order:
        return _apply_user_order(names, order)

    # Starting from the order of mean depth, move each stratum to the rank with the fewest
    # contradictions.
    above_counts = _count_holes_above(layers, names)
    ranking = list(range(len(names)))
    for _ in range(_ORDERING_PASS_COUNT):
        for stratum in range(len(names)):
            rank = ranking.index(stratum)
            ranking.remove(stratum)
            net_support = above_counts[ranking, stratum] - above_counts[stratum, ranking]
            gains = np.cumsum([0, *net_support])
            if gains[rank] < gains.max():
                rank = int(gains.argmax())
            ranking.insert(rank, stratum)
    return [names[stratum] for stratum in ranking]


def infer_allowed_transitions(layers: pd.DataFrame, strata: Sequence[str]) -> BoolArray:
    """Return whether each stratum (row) may lie directly above each other stratum (column).

    A transition is forbidden if nearly all holes show the opposite order, either directly or
    transitively through other strata.
    """
    above_counts = _count_holes_above(layers, strata)
    is_above = (above_counts > 0) & (_MAX_CONTRADICTION_RATIO * above_counts >= above_counts.T)
    is_transitively_above = np.isfinite(shortest_path(is_above.astype(float)))
    is_only_below = is_transitively_above.T & ~is_transitively_above & (above_counts == 0)
    return ~(is_above.T | is_only_below)


def _apply_user_order(names: list[str], order: Sequence[str]) -> list[str]:
    """Sort ``names`` by ``order``, ignoring letter case and strata that do not occur."""
    spellings = {name.casefold(): name for name in names}
    ordered_names = [spellings.get(name.strip().casefold(), name.strip()) for name in order]
    for name in ordered_names:
        if ordered_names.count(name) > 1:
            raise InputError(f"order= contains {name} twice. List each stratum once.")
    for name in names:
        if name not in ordered_names:
            hint = suggest_name(name, ordered_names)
            raise InputError(f"order= is missing the stratum {name}. {hint}")
    return [name for name in ordered_names if name in names]


def _count_holes_above(layers: pd.DataFrame, strata: Sequence[str]) -> Int64Array:
    """Count the holes in which each stratum (row) occurs anywhere above each other (column)."""
    tops = layers.groupby(["hole_id", "label"])["top_m"]
    shallowest_tops = tops.min().unstack().reindex(columns=strata).to_numpy()
    deepest_tops = tops.max().unstack().reindex(columns=strata).to_numpy()
    counts = (shallowest_tops[:, :, None] < deepest_tops[:, None, :]).sum(axis=0)
    np.fill_diagonal(counts, 0)
    return counts


def _merge_adjacent_layers(layers: pd.DataFrame) -> pd.DataFrame:
    """Merge touching layers of one stratum. Each hole's layers must be sorted by depth."""
    previous = layers.shift()
    continues_previous = (
        (layers["hole_id"] == previous["hole_id"])
        & (layers["label"] == previous["label"])
        & ((layers["top_m"] - previous["base_m"]).abs() < DEPTH_TOLERANCE_M)
    )
    is_first = ~continues_previous.to_numpy()
    is_last = np.roll(is_first, -1)
    merged_bases = layers["base_m"].to_numpy()[is_last]
    return layers[is_first].assign(base_m=merged_bases).reset_index(drop=True)


def _convert_labels_to_layers(rows: pd.DataFrame, kind: HoleKind) -> pd.DataFrame:
    """Convert runs of equal labels to layers.

    A boundary is at the first reading of the lower layer, or midway between two samples.
    """
    hole_indices = pd.factorize(rows["hole_id"])[0]
    label_indices = pd.factorize(rows["label"])[0]  # -1 for a row without a label
    depths = rows["depth_m"].to_numpy()
    starts_hole = np.diff(hole_indices, prepend=-1) != 0
    first_rows = np.flatnonzero(starts_hole | (np.diff(label_indices, prepend=-2) != 0))

    if kind == "samples":
        tops = np.where(starts_hole, 0, (depths + np.roll(depths, 1)) / 2)[first_rows]
    else:
        tops = depths[first_rows]
    next_first_rows = np.roll(first_rows, -1)
    bases = np.where(starts_hole[next_first_rows], depths[next_first_rows - 1], np.roll(tops, -1))

    layers = rows.iloc[first_rows].assign(
        top_m=tops.round(_DEPTH_DECIMALS), base_m=bases.round(_DEPTH_DECIMALS)
    )
    return layers.loc[(bases > tops) & (label_indices[first_rows] >= 0), list(LAYER_COLUMNS)]
