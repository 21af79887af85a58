"""The features of the published sample classifiers, and the rows that they exclude from training.

Liu and Wang name a soil type index and a mechanics index without giving formulas. The formulas
here are lithoflow's.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lithoflow.array_types import Float64Array
from lithoflow.strata.data.cleaning import Rejection
from lithoflow.strata.data.columns import CONTINUOUS_TEST_COLUMNS, PLAN_COLUMNS, TEST_COLUMNS
from lithoflow.strata.data.site import get_numeric_column
from lithoflow.strata.processing.descriptions import DESCRIPTION_COLUMNS, encode_descriptions
from lithoflow.strata.processing.logs import CHANNEL_NAMES, HoleLog, interpolate_gaps

FEATURE_NAMES = (
    "easting",
    "northing",
    "ground_level",
    "depth",
    "colour",
    "soil_type",
    "water_content",
    "mechanics",
)
"""The features, in stored order. They are also the keys of the setting ``weights``."""

_MAX_Z_SCORE = 6
_MAX_RELATIVE_DENSITY_FRACTION = 1.5  # a larger relative density is a percentage

type _TestResults = Mapping[str, Float64Array]


def build_sample_features(log: HoleLog, use_descriptions: bool) -> Float64Array:
    """Return ``FEATURE_NAMES`` for each step. Water content is interpolated along the hole."""
    results = dict(zip(CHANNEL_NAMES["samples"], log.values.T.astype(float), strict=False))
    if not use_descriptions:
        results |= dict.fromkeys(DESCRIPTION_COLUMNS, np.full(log.step_count, np.nan))
    return np.column_stack(
        [
            *np.broadcast_arrays(*log.position, log.depths_m),
            results["colour"],
            _compute_soil_type_index(results),
            interpolate_gaps(log.depths_m, results["water_content_pct"][:, None]),
            _compute_mechanics_index(results),
        ]
    )


def list_sample_rejections(
    rows: pd.DataFrame, use_descriptions: bool, max_missing_fraction: float
) -> list[Rejection]:
    """Reject rows without coordinates or a soil type, with many gaps, or with an outlier.

    A feature that no row has is ignored.

    Args:
        rows: Samples, joined with the positions of their holes.
        use_descriptions: Whether colour and soil name are features.
        max_missing_fraction: The largest fraction of its features that a row may lack.
    """
    results = {name: get_numeric_column(rows, name) for name in TEST_COLUMNS}
    results |= encode_descriptions(rows if use_descriptions else rows[[]])
    features = {
        "easting": get_numeric_column(rows, "easting"),
        "northing": get_numeric_column(rows, "northing"),
        "ground_level": get_numeric_column(rows, "ground_level_m"),
        "depth": get_numeric_column(rows, "depth_m"),
        "colour": results["colour"],
        "soil_type": _compute_soil_type_index(results),
        "water_content": results["water_content_pct"],
        "mechanics": _compute_mechanics_index(results),
    }
    is_missing = pd.DataFrame(features, rows.index).dropna(axis=1, how="all").isna()

    has_soil_names = np.isfinite(results["soil_name"]).any()
    lacks_soil_type = is_missing.filter(["soil_type"] if has_soil_names else []).any(axis=1)
    values = np.arcsinh(rows[[name for name in CONTINUOUS_TEST_COLUMNS if name in rows]])
    is_outlier = (values - values.mean()).abs() > _MAX_Z_SCORE * values.std()
    return [
        ("without a position", is_missing.filter(PLAN_COLUMNS).any(axis=1)),
        ("without a soil type", lacks_soil_type),
        ("with too many gaps", is_missing.mean(axis=1) > max_missing_fraction),
        ("with an outlier", is_outlier.any(axis=1)),
    ]


def _compute_soil_type_index(results: _TestResults) -> Float64Array:
    """Return an index of 0 for gravel, 1 for sand, 2 for silt, and up to 4 for fat clay.

    It is derived from the plasticity index, or else the grading, or else the soil name.
    """
    from_plasticity = np.interp(results["plasticity_index"], [0, 10, 17, 40], [1.5, 2.5, 3, 4])
    fines_pct = np.fmax(results["fines_pct"], results["silt_pct"] + results["clay_pct"])
    clay_pct = np.nan_to_num(results["clay_pct"])
    from_grading = (results["sand_pct"] + 2 * fines_pct + 2 * clay_pct) / 100
    from_name = np.interp(results["soil_name"], [1, 2, 3, 5], [4, 3, 2, 0])

    fallback = np.where(np.isnan(from_grading), from_name, from_grading)
    return np.where(np.isnan(from_plasticity), fallback, from_plasticity)


def _compute_mechanics_index(results: _TestResults) -> Float64Array:
    """Return the mean of the available results, each scaled from 0 (very soft) to 1 (hard)."""

    def scale_linearly(values: Float64Array, soft: float, hard: float) -> Float64Array:
        return ((values - soft) / (hard - soft)).clip(0, 1)

    def scale_logarithmically(name: str, soft: float, hard: float) -> Float64Array:
        return scale_linearly(np.log(results[name].clip(1e-3)), np.log(soft), np.log(hard))

    excess_water_pct = results["water_content_pct"] - results["plastic_limit_pct"]
    derived_liquidity = excess_water_pct / results["plasticity_index"].clip(1)
    liquidity = results["liquidity_index"]
    liquidity = np.where(np.isnan(liquidity), derived_liquidity, liquidity)
    density = results["relative_density"]
    density = np.where(density > _MAX_RELATIVE_DENSITY_FRACTION, density / 100, density)

    scaled_results = [
        scale_logarithmically("cohesion_kpa", 5, 100),
        scale_linearly(results["friction_angle_deg"], 5, 40),
        scale_logarithmically("compressibility_per_mpa", 2, 0.05),
        scale_logarithmically("modulus_mpa", 1.5, 40),
        scale_linearly(density, 0, 1),
        scale_logarithmically("water_content_pct", 70, 10),
        scale_linearly(liquidity, 1.5, -0.5),
        scale_logarithmically("cu_triaxial_kpa", 10, 300),
        scale_logarithmically("cu_lab_vane_kpa", 10, 300),
        scale_logarithmically("vane_su_kpa", 10, 300),
        np.where(results["spt_refusal"] > 0, 1, scale_logarithmically("spt_n", 2, 100)),
    ]
    return np.ma.masked_invalid(scaled_results).mean(axis=0).filled(np.nan)
