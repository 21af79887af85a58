"""Dividing load curves into stages."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lithoflow.errors import InputError
from lithoflow.fracture import Curve, divide, read_curve

# The peak stress in MPa and the modulus in GPa of each real curve.
REFERENCE_VALUES = {
    "25_u1": (21.72, 6.1),
    "25_u2": (23.74, 7.1),
    "80_u1": (79.92, 14.5),
    "80_u3": (90.47, 15.1),
    "DG1_u1": (31.86, 9.4),
    "DG1_u2": (29.48, 6.8),
}


def compute_boundary_levels(division):
    """Return the fraction of the peak stress at the starts of stages II and III, and the peak."""
    stress_mpa = division.curve.stress_mpa
    rows = [*division.boundary_rows[1:3], division.peak_row]
    return stress_mpa[rows] / stress_mpa[division.peak_row]


@pytest.mark.parametrize("name", REFERENCE_VALUES)
def test_divide_matches_reference_values_of_real_curve(public_data, name):
    curve = read_curve(public_data / f"rocktest/{name}.csv")
    peak_mpa, modulus_gpa = REFERENCE_VALUES[name]

    division = divide(curve)

    assert division.summary()["peak_stress_mpa"] == pytest.approx(peak_mpa, abs=0.005)
    assert division.modulus_gpa == pytest.approx(modulus_gpa, rel=0.02)
    assert len(division.list_stages()) == 4
    assert (np.diff(division.video_time_s) >= 0).all()
    assert (curve.strain[division.peak_row : division.boundary_rows[-1]] > 0.005).all()


@pytest.mark.parametrize("name", REFERENCE_VALUES)
def test_divide_is_stable_under_subsampling_and_noise(public_data, name):
    curve = read_curve(public_data / f"rocktest/{name}.csv")
    division = divide(curve)
    rng = np.random.default_rng(1)

    def add_noise(values):
        return values + rng.normal(0, 0.005 * values[division.peak_row], len(values))

    variants = [Curve(curve.stress_mpa[::step], curve.strain[::step]) for step in (2, 3, 4, 5, 10)]
    variants += [Curve(add_noise(curve.stress_mpa), add_noise(curve.strain)) for _ in range(5)]

    expected = compute_boundary_levels(division)
    for variant in variants:
        assert compute_boundary_levels(divide(variant)) == pytest.approx(expected, abs=0.05)


def test_divide_recovers_constants_of_ideal_curve(ideal_curve):
    summary = divide(ideal_curve).summary()
    _, _, crack_growth, failure = summary["stages"]

    assert summary["modulus_gpa"] == pytest.approx(50)
    assert summary["poisson_ratio"] == pytest.approx(0.2, abs=0.015)
    assert summary["crack_damage_mpa"] == pytest.approx(81.75, abs=3)  # the minimum volume
    assert 45 <= summary["crack_initiation_mpa"] <= 55
    assert crack_growth["start_mpa"] == pytest.approx(summary["crack_initiation_mpa"], abs=0.5)
    assert (failure["first_row"], failure["last_row"]) == (401, 419)


def test_divide_applies_boundaries_and_offset(ideal_curve):
    division = divide(ideal_curve, boundaries="100s,70MPa,auto", offset_s=-12)
    assert division.get_boundaries_s() == [88, 268, 389]
    assert division.rule == "as given"


@pytest.mark.parametrize(
    ("boundaries", "message"),
    [
        ("300s,20MPa,auto", "boundaries in increasing order"),
        ("auto,auto,900s", "boundary 900s is outside"),
        ("10,20,30", "boundaries=10,20,30: expected"),
    ],
)
def test_divide_rejects_invalid_boundaries(ideal_curve, boundaries, message):
    with pytest.raises(InputError, match=message):
        divide(ideal_curve, boundaries=boundaries)


@pytest.mark.parametrize(
    ("column", "row", "value"), [(0, 380, 130), (1, 200, -9), (1, 401, 0), (0, 99, -9999)]
)
def test_divide_ignores_single_spike(ideal_curve, column, row, value):
    expected = divide(ideal_curve)
    ideal_curve[column][row] = value

    division = divide(ideal_curve)

    assert division.boundary_rows == pytest.approx(expected.boundary_rows, abs=1)
    assert division.modulus_gpa == pytest.approx(expected.modulus_gpa)
    assert str(row) in division.notes[0]


def test_divide_ignores_lateral_strain_in_wrong_unit(ideal_curve):
    division = divide(ideal_curve._replace(lateral_strain=100 * ideal_curve.lateral_strain))
    assert division.lateral_response is None
    assert division.rule == "the curve leaves its straight line"


def test_divide_ignores_unloading_cycle(ideal_curve):
    stress_mpa, strain, *_ = ideal_curve
    cycle_rows = np.r_[280:160:-1, 160:280]
    cycled_curve = Curve(
        np.insert(stress_mpa, 280, stress_mpa[cycle_rows]),
        np.insert(strain, 280, strain[cycle_rows] + 2e-4 * (cycle_rows < 260)),
    )
    expected = compute_boundary_levels(divide(Curve(stress_mpa, strain)))

    division = divide(cycled_curve)

    assert division.modulus_gpa == pytest.approx(50)
    assert compute_boundary_levels(division) == pytest.approx(expected, abs=0.02)


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],  # ideal_curve is only read
)
@given(
    seed=st.integers(0, 2**32),
    row_count=st.integers(1, 425),
    noise_level=st.sampled_from([0, 0.01, 0.3, 5]),
    missing_fraction=st.floats(0, 0.45),
)
def test_divide_returns_ordered_stages_or_raises_input_error(
    ideal_curve, seed, row_count, noise_level, missing_fraction
):
    rng = np.random.default_rng(seed)
    columns = [
        values[:row_count] + rng.normal(0, noise_level * np.ptp(values), row_count)
        for values in ideal_curve[:4]
    ]
    is_missing = rng.random((4, row_count)) < missing_fraction
    try:
        division = divide(Curve(*np.where(is_missing, np.nan, columns)))
    except InputError:
        return

    assert division.boundary_rows == sorted(division.boundary_rows)
    assert division.boundary_rows[0] >= 0
    assert division.boundary_rows[-1] <= row_count
