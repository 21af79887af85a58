"""Bounds on the depth of each stratum's base, derived from the layers of each hole."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.ml.decoding import decode_min_length_segments
from lithoflow.strata.processing.decoding import TIE_BREAK_COST

_SURFACE_TOLERANCE_M = 0.5  # a log that starts within this depth is treated as starting at 0


class Contacts(NamedTuple):
    """The evidence on each stratum in each hole. Arrays have shape (hole_count, stratum_count).

    Attributes:
        min_depths_m: A lower bound on the depth of the base: the end of a hole that stops above it.
        max_depths_m: An upper bound, or infinity. The bounds are equal where the base is observed.
        presence: 1 or 0 where the hole shows whether the stratum is present, and otherwise NaN.
        out_of_order_fraction: The fraction of the logged length that was relabelled to fit the
            order of the strata.
    """

    min_depths_m: Float64Array
    max_depths_m: Float64Array
    presence: Float64Array
    out_of_order_fraction: float

    @property
    def is_observed(self) -> BoolArray:
        """The mask of the bases whose depth is known exactly."""
        return self.min_depths_m == self.max_depths_m

    @classmethod
    def from_layers(
        cls, layers: pd.DataFrame, hole_ids: Sequence[str], strata: Sequence[str]
    ) -> Self:
        """Derive the bounds, keeping in each hole the greatest length that is in order.

        Args:
            layers: A layer table, sorted by depth within each hole.
            hole_ids: The holes, in the order of the rows of the result.
            strata: The strata from top to bottom.
        """
        shape = len(hole_ids), len(strata)
        min_depths = np.zeros(shape)
        max_depths = np.full(shape, np.inf)
        presence = np.full(shape, np.nan)

        is_upward = np.tri(len(strata), k=-1)
        transition_gains = np.where(is_upward, -np.inf, -TIE_BREAK_COST).astype(np.float32)
        classes = pd.Index(strata).get_indexer(layers["label"])
        intervals = layers[["top_m", "base_m"]].to_numpy()
        rows_by_hole = layers.groupby("hole_id").indices

        relabelled_length_m = 0.0
        for hole_index, hole_id in enumerate(hole_ids):
            logged_classes = classes[rows_by_hole[hole_id]]
            tops, bases = intervals[rows_by_hole[hole_id]].T
            thicknesses = bases - tops
            edges = np.r_[tops[0], (bases[:-1] + tops[1:]) / 2, bases[-1]]

            gains = (np.eye(len(strata))[logged_classes] * thicknesses[:, None]).astype(np.float32)
            ordered_classes = decode_min_length_segments(gains, edges, transition_gains, 0.0)
            relabelled_length_m += thicknesses[ordered_classes != logged_classes].sum()

            first_class = ordered_classes[0] if tops[0] > _SURFACE_TOLERANCE_M else 0
            last_class = ordered_classes[-1]
            base_edge_indices = np.searchsorted(ordered_classes, range(len(strata)), "right")
            base_depths = np.r_[0, edges[1:]][base_edge_indices]

            min_depths[hole_index] = base_depths
            max_depths[hole_index, :last_class] = base_depths[:last_class]
            max_depths[hole_index, :first_class] = tops[0]
            presence[hole_index, first_class:last_class] = 0
            presence[hole_index, ordered_classes] = 1

        out_of_order_fraction = float(relabelled_length_m / np.diff(intervals).sum())
        return cls(min_depths, max_depths, presence, out_of_order_fraction)
