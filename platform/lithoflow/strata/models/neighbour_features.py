"""Features from the strata that the nearest logged holes have at the same elevation and depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numba import njit
from scipy.spatial import KDTree

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.strata.data.columns import PLAN_COLUMNS, POSITION_COLUMNS
from lithoflow.strata.processing.logs import HoleLog

FEATURES_PER_CLASS = 2
"""One feature at equal elevation, and one at equal depth."""

_NEIGHBOUR_COUNT = 12
_DISTANCE_OFFSET_M = 20  # holes within about this distance have similar weights
_SAME_HOLE_DISTANCE_M = 0.01

# The half-width of the triangular window grows linearly down to a maximum depth.
_WINDOW_HALF_WIDTH_M = 0.8
_WINDOW_GROWTH_PER_M = 0.15
_MAX_WINDOW_GROWTH_DEPTH_M = 30.0
_WEIGHT_REGULARISER = 0.02  # shrinks the features towards zero where there is little evidence


@dataclass(frozen=True)
class NeighbourIndex:
    """A spatial index of the logged holes that have coordinates.

    Attributes:
        positions: Easting, northing and ground level, with shape (hole_count, 3).
        layers: Hole index, top, base and class index, with shape (layer_count, 4), sorted by hole.
        class_count: The number of strata.
    """

    positions: Float64Array
    layers: Float64Array
    class_count: int

    @classmethod
    def from_layers(cls, holes: pd.DataFrame, layers: pd.DataFrame, strata: Sequence[str]) -> Self:
        """Index the holes of ``layers``, with their positions from the table ``holes``."""
        positions = holes.loc[layers["hole_id"].unique(), list(POSITION_COLUMNS)]
        positions = positions.dropna(subset=PLAN_COLUMNS)
        layers = layers[layers["hole_id"].isin(positions.index)]

        hole_indices = positions.index.get_indexer(layers["hole_id"])
        class_indices = pd.Index(strata).get_indexer(layers["label"])
        table = np.column_stack([hole_indices, layers["top_m"], layers["base_m"], class_indices])
        sorted_table = table.astype(float)[np.argsort(hole_indices, kind="stable")]
        return cls(positions.to_numpy(), sorted_table, len(strata))

    def compute_features(self, log: HoleLog) -> Float32Array:
        """Return the weighted fraction of each class in the neighbours, excluding the hole itself.

        Returns:
            Shape (step_count, FEATURES_PER_CLASS * class_count). All zero if the hole is out of
            range.
        """
        features = np.zeros((log.step_count, self.class_count, FEATURES_PER_CLASS), np.float32)
        if self.is_in_range(log.position):
            distances, holes = self._tree.query(log.position[:2], _NEIGHBOUR_COUNT + 1)
            is_other_hole = (distances > _SAME_HOLE_DISTANCE_M) & np.isfinite(distances)
            distances = distances[is_other_hole][:_NEIGHBOUR_COUNT]
            holes = holes[is_other_hole][:_NEIGHBOUR_COUNT]

            weights = (distances[:1] + _DISTANCE_OFFSET_M) / (distances + _DISTANCE_OFFSET_M)
            ground_offsets = np.nan_to_num(self.positions[holes, 2] - log.position[2])
            ranges = np.stack([self._layer_offsets[holes], self._layer_offsets[holes + 1]], axis=1)
            by_elevation = features[..., 0]
            by_depth = features[..., 1]
            _accumulate_class_fractions(
                log.depths_m, self.layers, ranges, ground_offsets, weights**2, by_elevation
            )
            _accumulate_class_fractions(
                log.depths_m, self.layers, ranges, np.zeros(len(holes)), weights, by_depth
            )
        return features.reshape(len(features), -1)

    def is_in_range(self, position: Float64Array) -> bool:
        """Return whether ``position`` is about as near to the holes as they are to each other."""
        if len(self.positions) < 2 or np.isnan(position[:2]).any():
            return False
        return bool(self._tree.query(position[:2])[0] <= self._max_distance_m)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.positions[:, :2])

    @cached_property
    def _max_distance_m(self) -> float:
        coordinates = self.positions[:, :2]
        hole_spacings = self._tree.query(coordinates, 2)[0][:, 1]
        return float(max(2 * hole_spacings.max(), np.ptp(coordinates, axis=0).max() / 4))

    @cached_property
    def _layer_offsets(self) -> Int64Array:
        """The index in ``layers`` of each hole's first layer, followed by the layer count."""
        return np.searchsorted(self.layers[:, 0], np.arange(len(self.positions) + 1))


@njit(cache=True, nogil=True)
def _accumulate_class_fractions(
    depths: Float64Array,
    layers: Float64Array,
    layer_ranges: Int64Array,
    depth_offsets: Float64Array,
    weights: Float64Array,
    fractions: Float32Array,
) -> None:
    """Integrate a triangular window around each depth over the layers of each neighbour.

    Args:
        depths: The depth of each step, in ascending order.
        layers: As in ``NeighbourIndex``.
        layer_ranges: The start and stop index in ``layers`` of each neighbour.
        depth_offsets: Added to ``depths`` for each neighbour.
        weights: The weight of each neighbour.
        fractions: The output, with shape (step_count, class_count), initially zero.
    """
    for hole in range(len(layer_ranges)):
        start, stop = layer_ranges[hole]
        for step, depth in enumerate(depths):
            centre = depth + depth_offsets[hole]
            growth = _WINDOW_GROWTH_PER_M * min(depth, _MAX_WINDOW_GROWTH_DEPTH_M)
            half_width = _WINDOW_HALF_WIDTH_M + growth
            while start < stop and layers[start, 2] <= centre - half_width:
                start += 1

            for layer in range(start, stop):
                if layers[layer, 1] >= centre + half_width:
                    break
                top = max((layers[layer, 1] - centre) / half_width, -1.0)
                base = min((layers[layer, 2] - centre) / half_width, 1.0)
                area = base - top - (base * abs(base) - top * abs(top)) / 2
                fractions[step, int(layers[layer, 3])] += weights[hole] * area

    for step in range(len(depths)):
        fractions[step] /= fractions[step].sum() + _WEIGHT_REGULARISER
