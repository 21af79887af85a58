"""The input features of the tagger's network and trees.

Stored weights refer to features by index, so their order is fixed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.processing.descriptions import DESCRIPTION_COLUMNS
from lithoflow.strata.processing.logs import CHANNEL_NAMES, HoleKind, HoleLog, interpolate_gaps

_MIN_STD = 0.3  # prevents a channel that was nearly constant in training from dominating
_MAX_SCALING_LOGS = 500
_MAX_Z_SCORE = 5
_NEIGHBOUR_FEATURE_SCALE = 3
_WINDOW_SIZES = (9, 33, 101)  # in steps
_CONTRAST_OFFSET = 6  # in steps


def fit_scaling(tables: Sequence[NDArray[Any]]) -> Arrays:
    """Return each column's ``mean`` and standard deviation (stored as ``spread``), ignoring NaN."""
    values = np.ma.masked_invalid(np.vstack(tables))
    std = values.std(axis=0).filled(np.inf)
    return {"mean": values.mean(axis=0).filled(0), "spread": np.maximum(std, _MIN_STD)}


def standardise(values: NDArray[Any], scaling: Arrays) -> NDArray[Any]:
    """Apply the result of ``fit_scaling``."""
    return (values - scaling["mean"]) / scaling["spread"]


def fit_network_scaling(logs: Sequence[HoleLog], hole_kind: HoleKind) -> Arrays:
    """Return the indices of the usable ``channels``, and the scaling of the network's features."""
    channels = _select_channels(logs, hole_kind)
    sampled_logs = logs[:: len(logs) // _MAX_SCALING_LOGS + 1]
    tables = [_build_unscaled_inputs(log, channels, hole_kind) for log in sampled_logs]
    return {"channels": channels} | fit_scaling(tables)


def build_network_inputs(
    scaling: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind, log: HoleLog
) -> Float32Array:
    """Return the network's input, with shape (step_count, feature_count).

    The columns are a flag for each channel that is 1 where it was measured, the standardised
    channels, the standardised position features, and the neighbour features.
    """
    channels = scaling["channels"]
    is_measured = np.isfinite(log.values[:, channels])
    z_scores = standardise(_build_unscaled_inputs(log, channels, hole_kind), scaling)
    z_scores = np.where(np.isnan(z_scores), 0, z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))
    neighbour_features = _NEIGHBOUR_FEATURE_SCALE * neighbours.compute_features(log)
    return np.hstack([is_measured, z_scores, neighbour_features], dtype=np.float32)


def build_sounding_tree_inputs(log: HoleLog, channels: Int64Array, stride: int) -> Float32Array:
    """Return tree features for every ``stride``-th step of a sounding.

    They are the channels, their moving averages, the depth, and the contrast above and below.
    """
    values = interpolate_gaps(log.depths_m, log.values[:, channels])
    averages = [uniform_filter1d(values, size, axis=0, mode="nearest") for size in _WINDOW_SIZES]
    steps = np.arange(0, len(values), stride)

    features = [table[steps] for table in (values, *averages, log.depths_m[:, None])]
    short_average = averages[0]
    for offset in -_CONTRAST_OFFSET, _CONTRAST_OFFSET:
        features.append(short_average.take(steps + offset, 0, mode="clip") - short_average[steps])
    return np.hstack(features, dtype=np.float32)


def build_sample_tree_inputs(
    log: HoleLog, channels: Int64Array, neighbours: NeighbourIndex
) -> Float64Array:
    """Return tree features for each sample of a borehole.

    They are the position, the test results, their extremes above and below, and last the neighbour
    features.
    """
    easting, northing, ground_level = log.position
    depths = log.depths_m
    hole_depth = depths[-1]
    hole_features = (
        easting,
        northing,
        ground_level,
        easting + northing,  # the two diagonals let trees split obliquely
        easting - northing,
        hole_depth,
    )

    step_indices = np.arange(len(depths))
    thicknesses = np.diff(log.edges_m)
    position_features = [
        *np.broadcast_arrays(*hole_features, depths),
        ground_level - depths,
        hole_depth - depths,
        depths / log.edges_m[-1],
        step_indices,
        step_indices[::-1],
        log.edges_m[:-1],
        log.edges_m[1:],
        thicknesses,
        np.r_[0, thicknesses[:-1]],
        np.r_[thicknesses[1:], 0],
    ]

    values = log.values[:, channels]
    max_above = np.fmax.accumulate(values)
    min_below = np.fmin.accumulate(values[::-1])[::-1]
    max_below = np.fmax.accumulate(values[::-1])[::-1]
    test_features = [interpolate_gaps(depths, values), max_above, min_below, max_below]
    return np.column_stack([*position_features, *test_features, neighbours.compute_features(log)])


def _select_channels(logs: Sequence[HoleLog], hole_kind: HoleKind) -> Int64Array:
    """Return the channels that any log has, except descriptions, which often restate the label."""
    is_usable = np.any([np.isfinite(log.values).any(axis=0) for log in logs], axis=0)
    for index, name in enumerate(CHANNEL_NAMES[hole_kind]):
        if name in DESCRIPTION_COLUMNS:
            is_usable[index] = False
    return np.flatnonzero(is_usable)


def _build_unscaled_inputs(log: HoleLog, channels: Int64Array, hole_kind: HoleKind) -> NDArray[Any]:
    """Return the interpolated channels, followed by the position features."""
    depths = log.depths_m
    values = interpolate_gaps(depths, log.values[:, channels])
    position_features = [depths, np.log(depths + 0.5)]
    if hole_kind == "samples":
        values = np.arcsinh(values)
        hole_depth = depths[-1]
        log_thicknesses = np.log(np.diff(log.edges_m) + 0.1)
        position_features += [
            log.position[2] - depths,
            np.log(hole_depth - depths + 1),
            *np.broadcast_arrays(*log.position, np.log(hole_depth + 1), log_thicknesses),
        ]
    return np.column_stack([values, *position_features])
