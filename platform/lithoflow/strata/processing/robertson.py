"""Unsupervised layering by the soil behaviour types of Robertson (2009)."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.settings import Settings
from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.site import Site, get_numeric_column
from lithoflow.strata.processing.decoding import LayerDecoder
from lithoflow.strata.processing.logs import (
    DEFAULT_MIN_THICKNESS_M,
    HoleLog,
    build_logs,
    compute_cone_resistance_mpa,
    split_by_log,
)

BEHAVIOUR_TYPES = ("gravelly sand", "sand", "sand mixture", "silt mixture", "clay", "organic soil")

_INDEX_THRESHOLDS = (1.31, 2.05, 2.60, 2.95, 3.60)  # the values of Ic between the types
_ATMOSPHERIC_PRESSURE_KPA = 100
_WATER_UNIT_WEIGHT_KN_M3 = 9.81
_DEFAULT_UNIT_WEIGHT_KN_M3 = 18
_UNIT_WEIGHT_RANGE_KN_M3 = (11, 23)
_FRICTION_RATIO_RANGE_PCT = (0.1, 10)
_EXPONENT_ITERATION_COUNT = 12
_BOUNDARY_COST = 1  # prevents the transition from clay to sand from becoming a separate layer
_PSEUDO_COUNT = 1e-3  # gives a step without readings a uniform distribution


class ClassificationOptions(Settings):
    """Options of the soil behaviour classification."""

    water_table_m: float = Field(0, ge=0)
    """The depth of the water table in metres; 0 offshore."""

    area_ratio: float = Field(0.8, ge=0.3, le=1)
    """The net area ratio of the cone."""

    thinnest_m: float = Field(DEFAULT_MIN_THICKNESS_M, ge=0, le=100)
    """The minimum layer thickness in metres."""


def compute_behaviour_index(
    qt_kpa: Float64Array,
    fs_kpa: Float64Array,
    total_stress_kpa: Float64Array,
    effective_stress_kpa: Float64Array,
) -> Float64Array:
    """Solve for Ic and its stress exponent by damped fixed-point iteration, and return Ic.

    >>> compute_behaviour_index(*np.array([[10_200.0], [100], [200], [100]])).round(3)
    array([1.91])
    """
    net_kpa = np.maximum(qt_kpa - total_stress_kpa, 1)
    stress_ratio = np.maximum(effective_stress_kpa, 1) / _ATMOSPHERIC_PRESSURE_KPA
    log_friction_ratio = np.log10((100 * fs_kpa / net_kpa).clip(*_FRICTION_RATIO_RANGE_PCT))
    log_resistance = np.log10(net_kpa / _ATMOSPHERIC_PRESSURE_KPA)
    log_stress = np.log10(stress_ratio)

    exponent = np.ones(len(net_kpa))
    for _ in range(_EXPONENT_ITERATION_COUNT):
        index = np.hypot(3.47 - log_resistance + exponent * log_stress, 1.22 + log_friction_ratio)
        exponent = (exponent + np.minimum(0.381 * index + 0.05 * stress_ratio - 0.15, 1)) / 2
    return index


def classify(site: Site, **settings: Any) -> pd.DataFrame:
    """Layer the soundings that have a sleeve friction by soil behaviour type.

    Args:
        site: The site. It is cleaned first.
        **settings: The keys of ``ClassificationOptions``: ``water_table_m``, ``area_ratio`` and
            ``thinnest_m``.

    Returns:
        A table with ``hole_id``, ``top_m``, ``base_m``, ``label`` and ``share``, which is the
        fraction of the layer's length whose readings are of its type.

    Raises:
        InputError: If a setting is invalid, or no sounding has a sleeve friction.
    """
    options = ClassificationOptions.parse(settings)
    site = clean(site)
    has_friction = np.isfinite(get_numeric_column(site.readings, "fs_kpa"))
    hole_ids = site.readings["hole_id"][has_friction].unique()
    if not len(hole_ids):
        raise InputError(
            "Soil behaviour types require soundings with a sleeve friction column, such as "
            "fs_kpa. `lithoflow strata read` lists the contents of the files."
        )

    site = site.select_holes(hole_ids)
    behaviour_indices = _compute_reading_indices(site.readings, options)
    logs = build_logs(site, "soundings")
    type_fractions = split_by_log(_compute_type_fractions(logs, behaviour_indices), logs)

    allowed_transitions = np.ones((len(BEHAVIOUR_TYPES), len(BEHAVIOUR_TYPES)), bool)
    decoder = LayerDecoder(allowed_transitions, options.thinnest_m, _BOUNDARY_COST)
    layers = decoder.decode_layers(logs, type_fractions, BEHAVIOUR_TYPES).drop(columns="or_else")
    return layers.rename(columns={"confidence": "share"}).round({"share": 2})


def _compute_type_fractions(logs: list[HoleLog], behaviour_indices: Float64Array) -> Float32Array:
    """Return the fraction of each step's readings of each type, as (step_count, type_count)."""
    row_counts = np.hstack([log.row_counts for log in logs])
    step_indices = np.repeat(np.arange(len(row_counts)), row_counts)
    is_valid = np.isfinite(behaviour_indices)
    types = np.digitize(behaviour_indices[is_valid], _INDEX_THRESHOLDS)

    counts = np.full((len(row_counts), len(BEHAVIOUR_TYPES)), _PSEUDO_COUNT, np.float32)
    np.add.at(counts, (step_indices[is_valid], types), 1)
    return counts / counts.sum(1, keepdims=True)


def _compute_reading_indices(rows: pd.DataFrame, options: ClassificationOptions) -> Float64Array:
    """Return Ic for each reading, with stresses integrated from estimated unit weights."""
    fs_kpa = get_numeric_column(rows, "fs_kpa")
    u2_kpa = np.nan_to_num(get_numeric_column(rows, "u2_kpa"))
    reported_qt_mpa = get_numeric_column(rows, "qt_mpa")
    corrected_qc_kpa = 1000 * compute_cone_resistance_mpa(rows) + (1 - options.area_ratio) * u2_kpa
    qt_kpa = np.where(np.isnan(reported_qt_mpa), corrected_qc_kpa, 1000 * reported_qt_mpa)
    qt_kpa = np.maximum(qt_kpa, 1)

    depths = rows["depth_m"]
    increments_kpa = depths.groupby(rows["hole_id"]).diff() * _estimate_unit_weight(qt_kpa, fs_kpa)
    increments_kpa = increments_kpa.fillna(depths * _DEFAULT_UNIT_WEIGHT_KN_M3)
    total_stress_kpa = increments_kpa.groupby(rows["hole_id"]).cumsum().to_numpy()
    water_head_m = (depths.to_numpy() - options.water_table_m).clip(0)
    effective_stress_kpa = total_stress_kpa - _WATER_UNIT_WEIGHT_KN_M3 * water_head_m
    return compute_behaviour_index(qt_kpa, fs_kpa, total_stress_kpa, effective_stress_kpa)


def _estimate_unit_weight(qt_kpa: Float64Array, fs_kpa: Float64Array) -> Float64Array:
    """Return the unit weight in kN/m^3, by the correlation of Robertson and Cabal (2010)."""
    log_friction_ratio = np.log10((100 * fs_kpa / qt_kpa).clip(*_FRICTION_RATIO_RANGE_PCT))
    log_resistance = np.log10(qt_kpa / _ATMOSPHERIC_PRESSURE_KPA)
    specific_gravity = 0.27 * log_friction_ratio + 0.36 * log_resistance + 1.236
    unit_weight = (_WATER_UNIT_WEIGHT_KN_M3 * specific_gravity).clip(*_UNIT_WEIGHT_RANGE_KN_M3)
    return np.nan_to_num(unit_weight, nan=_DEFAULT_UNIT_WEIGHT_KN_M3)
