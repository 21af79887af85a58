"""The linear range of a stress-strain curve, and the stresses at which cracking starts.

A stress level is a fraction of the peak stress. Strains are resampled at 201 levels from 0 to 1,
and names that end in ``_index`` refer to that grid.
"""

from typing import NamedTuple

import numpy as np

from lithoflow.array_types import Float64Array

_STRESS_LEVELS = np.linspace(0, 1, 201)
_LEVEL_STEP = _STRESS_LEVELS[1]
_MIN_SMOOTHING_BANDWIDTH = 0.045
_CHORD_STEPS = 90  # 45% of the peak stress
_LINEARITY_TOLERANCE = 0.025
_MAX_GROWTH_LEVEL = 0.97
_LATERAL_CHORD_START_INDEX = 10
_DEFAULT_ELASTIC_END_INDEX = 120


class LateralResponse(NamedTuple):
    """The results from lateral strain. The field names are JSON keys.

    Attributes:
        poisson_ratio: Poisson's ratio over the elastic stage.
        crack_initiation_mpa: The crack-initiation stress, or None if the curve shows none.
        crack_damage_mpa: The crack-damage stress, or None if the curve shows none.
    """

    poisson_ratio: float
    crack_initiation_mpa: float | None
    crack_damage_mpa: float | None


def resample_by_level(levels: Float64Array, values: Float64Array) -> Float64Array:
    """Resample readings on the grid of stress levels, by Gaussian-weighted local regression.

    Readings are first averaged per level, so the logging rate does not affect the result.

    Args:
        levels: The stress level of each reading.
        values: The readings, such as strains.

    Returns:
        The fitted value at each level; shape (201,).
    """
    bins = np.rint(levels.clip(0, 1) * (len(_STRESS_LEVELS) - 1)).astype(int)
    counts = np.bincount(bins)
    is_occupied = counts > 0
    mean_levels = np.bincount(bins, levels)[is_occupied] / counts[is_occupied]
    mean_values = np.bincount(bins, values)[is_occupied] / counts[is_occupied]

    offsets = mean_levels - _STRESS_LEVELS[:, None]
    bandwidth = max(_MIN_SMOOTHING_BANDWIDTH, np.median(np.diff(mean_levels)))
    weights = np.exp(-np.minimum((offsets / bandwidth) ** 2 / 2, 30))
    moments = [(weights * offsets**power).sum(axis=1) for power in range(3)]

    weighted_sum = weights @ mean_values
    weighted_offset_sum = (weights * offsets) @ mean_values
    determinant = moments[0] * moments[2] - moments[1] ** 2
    return np.asarray((moments[2] * weighted_sum - moments[1] * weighted_offset_sum) / determinant)


def find_linear_range(strain: Float64Array) -> tuple[float, float]:
    """Return the stress levels between which the curve follows the line of its stiffest chord.

    Args:
        strain: Axial strain from ``resample_by_level``.
    """
    compliances = (strain[_CHORD_STEPS:] - strain[:-_CHORD_STEPS]) / _STRESS_LEVELS[_CHORD_STEPS]
    min_compliance = max(compliances.min(), 1e-12)

    # All nearly stiffest chords contribute, so that no single one determines the centre.
    chord_weights = np.exp((1 - compliances / min_compliance).clip(max=0) / 0.02)
    half_chord = _CHORD_STEPS // 2
    chord_start_index = round(np.average(np.arange(len(compliances)), weights=chord_weights))
    centre_index = chord_start_index + half_chord

    deviation = strain / min_compliance - _STRESS_LEVELS
    deviation -= deviation[centre_index - half_chord : centre_index + half_chord + 1].mean()

    # A soft threshold from 0 to 1 lets noise average out.
    nonlinearity = (np.abs(deviation) / _LINEARITY_TOLERANCE - 0.3).clip(0, 1.4) / 1.4
    steps_below = (nonlinearity * (deviation < 0))[:centre_index].sum()
    steps_above = (nonlinearity * (deviation > 0))[centre_index:].sum()

    closure_level = float(steps_below * _LEVEL_STEP)
    growth_level = min(float(1 - steps_above * _LEVEL_STEP), _MAX_GROWTH_LEVEL)
    return closure_level, growth_level


def analyse_lateral_strain(
    axial_strain: Float64Array, lateral_strain: Float64Array, closure_level: float, peak_mpa: float
) -> LateralResponse:
    """Find Poisson's ratio and the crack-initiation and crack-damage stresses.

    Damage is at the minimum volume. Initiation is where lateral strain differs most from its chord
    up to damage, as in Nicksiar and Martin's lateral strain response method.

    Args:
        axial_strain: Axial strain from ``resample_by_level``, positive in compression.
        lateral_strain: Lateral strain from ``resample_by_level``, negative in expansion.
        closure_level: The stress level at which the elastic stage starts.
        peak_mpa: The peak stress.
    """
    start_index = _LATERAL_CHORD_START_INDEX
    damage_index = int((axial_strain + 2 * lateral_strain).argmax())
    chord_indices = [start_index, damage_index]
    chord = np.interp(range(damage_index + 1), chord_indices, lateral_strain[chord_indices])
    deviation = (lateral_strain[: damage_index + 1] - chord)[start_index:]

    min_deviation = 0.02 * abs(lateral_strain[damage_index] - lateral_strain[start_index])
    if len(deviation) > 20 and deviation.max() > min_deviation:
        elastic_end_index = start_index + int(deviation.argmax())
        initiation_mpa = float(_STRESS_LEVELS[elastic_end_index] * peak_mpa)
    else:
        elastic_end_index = _DEFAULT_ELASTIC_END_INDEX
        initiation_mpa = None

    closure_index = int(np.searchsorted(_STRESS_LEVELS, closure_level))
    fit_range = slice(min(closure_index, max(elastic_end_index - 30, 0)), elastic_end_index - 5)
    poisson_ratio = -np.polyfit(axial_strain[fit_range], lateral_strain[fit_range], 1)[0]

    damage_mpa = None
    if start_index < damage_index < len(_STRESS_LEVELS) - 1:
        damage_mpa = float(_STRESS_LEVELS[damage_index] * peak_mpa)
    return LateralResponse(float(poisson_ratio), initiation_mpa, damage_mpa)
