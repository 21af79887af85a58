"""The review list: the holes and depth ranges that an engineer should check.

The reasons are values of the ``reason`` column in ``review.csv`` and in JSON results.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lithoflow.strata.data.columns import PLAN_COLUMNS, RESISTANCE_COLUMNS
from lithoflow.strata.data.site import (
    Site,
    compute_mid_depths,
    compute_thicknesses,
    get_numeric_column,
    lookup_layer_values,
)
from lithoflow.strata.processing.logs import compute_cone_resistance_mpa, select_rows

if TYPE_CHECKING:  # `lithoflow strata classify` uses this module, and must not import torch
    from lithoflow.strata.models.model import StrataModel

REVIEW_COLUMNS = ("hole_id", "top_m", "base_m", "label", "confidence", "reason")

_MAX_GAP_M = 3
_MAX_RANGE_FACTOR = 5  # a hole's median may be this many times outside the training range

# An out-of-fold layer above both limits that contradicts the log may indicate a logging error.
_MIN_CONFLICT_CONFIDENCE = 0.9
_MIN_CONFLICT_THICKNESS_M = 0.5


def build_review_list(
    site: Site,
    model: StrataModel,
    layers: pd.DataFrame,
    min_confidence: float,
    extra_items: Sequence[pd.DataFrame] = (),
) -> pd.DataFrame:
    """List problems with whole holes and gaps, then ``extra_items``, then uncertain layers.

    Args:
        site: The cleaned site.
        model: The model that predicted ``layers``.
        layers: The layers. Those without a confidence are logged, and are not listed.
        min_confidence: Layers below it are listed, in descending order of expected wrong length.
        extra_items: Further tables of review items.
    """
    uncertain = layers[layers["confidence"] < min_confidence]
    expected_errors_m = compute_thicknesses(uncertain) * (1 - uncertain["confidence"])
    uncertain = uncertain.loc[expected_errors_m.sort_values(ascending=False, kind="stable").index]

    predicted_site = site.select_holes(layers["hole_id"][layers["confidence"].notna()].unique())
    tables = [
        list_unlayered_holes(site, layers, "no test of a learned kind"),
        *_iterate_distant_holes(predicted_site, model),
        *_iterate_sensor_problems(predicted_site, model),
        _list_gaps(predicted_site),
        *extra_items,
        uncertain.assign(reason="may be " + uncertain["or_else"].astype("str")),
    ]
    tables = [table for table in tables if len(table)] or tables
    return pd.concat(tables, ignore_index=True).reindex(columns=REVIEW_COLUMNS)


def list_unlayered_holes(site: Site, layers: pd.DataFrame, cause: str) -> pd.DataFrame:
    """Return a review item for each hole of ``site`` that has no row in ``layers``."""
    hole_ids = site.holes.index.difference(layers["hole_id"].unique(), sort=False)
    items = pd.DataFrame({"hole_id": hole_ids, "reason": f"not layered: {cause}"})
    return items.reindex(columns=REVIEW_COLUMNS)


def list_label_conflicts(out_of_fold: pd.DataFrame, logged: pd.DataFrame) -> pd.DataFrame:
    """Return the confident out-of-fold layers whose middle is logged as another stratum."""
    is_confident = out_of_fold["confidence"] > _MIN_CONFLICT_CONFIDENCE
    is_thick = compute_thicknesses(out_of_fold) >= _MIN_CONFLICT_THICKNESS_M
    layers = out_of_fold[is_confident & is_thick]

    midpoints = layers.assign(depth_m=compute_mid_depths(layers))
    logged_labels = pd.Series(lookup_layer_values(midpoints, logged), layers.index, "str")
    is_conflict = logged_labels.notna() & (logged_labels != layers["label"])
    return layers.assign(reason="logged as " + logged_labels)[is_conflict]


def _iterate_distant_holes(site: Site, model: StrataModel) -> Iterator[pd.DataFrame]:
    """Yield the holes that get no neighbour features, if the model has any to give."""
    if len(model.neighbours.positions) < 2:
        return
    coordinates = site.holes[list(PLAN_COLUMNS)]
    is_in_range = np.array(list(map(model.neighbours.is_in_range, coordinates.to_numpy())), bool)
    lacks_position = coordinates.isna().any(axis=1)
    reasons = np.where(lacks_position, "has no position", "far from the logged holes")
    yield pd.DataFrame({"hole_id": coordinates.index, "reason": reasons})[~is_in_range]


def _iterate_sensor_problems(site: Site, model: StrataModel) -> Iterator[pd.DataFrame]:
    """Yield the holes in which a training column is missing, or far outside its training range."""
    for hole_kind, classifier in model.classifiers.items():
        rows = select_rows(site, hole_kind)
        for column, (low, high) in classifier.median_ranges.items():
            if column in RESISTANCE_COLUMNS:
                values = compute_cone_resistance_mpa(rows)
            else:
                values = get_numeric_column(rows, column)
            medians = pd.Series(values, rows.index).groupby(rows["hole_id"], sort=False).median()
            missing_ids = medians.index[medians.isna()]
            yield pd.DataFrame({"hole_id": missing_ids, "reason": f"has no {column}"})

            # A ratio is meaningful only for a quantity that is always positive.
            is_outlier = (medians > _MAX_RANGE_FACTOR * high) | (medians < low / _MAX_RANGE_FACTOR)
            outlier_ids = medians.index[is_outlier & (low > 0)]
            reason = f"has {column} far from the logged holes': check its unit"
            yield pd.DataFrame({"hole_id": outlier_ids, "reason": reason})


def _list_gaps(site: Site) -> pd.DataFrame:
    depths = site.readings["depth_m"]
    previous_depths = depths.groupby(site.readings["hole_id"]).shift()
    is_gap = depths - previous_depths > _MAX_GAP_M
    return site.readings.loc[is_gap, ["hole_id"]].assign(
        top_m=previous_depths[is_gap], base_m=depths[is_gap], reason="no readings"
    )
