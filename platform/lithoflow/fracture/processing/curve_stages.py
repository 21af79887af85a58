"""Dividing a load curve into the four failure stages.

A stress level is a fraction of the peak stress.
"""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import field_validator
from scipy.ndimage import median_filter

from lithoflow.array_types import BoolArray, Float64Array, Int64Array
from lithoflow.errors import InputError
from lithoflow.fracture.data.load_curve import MIN_READING_COUNT, Curve, mask_spikes
from lithoflow.fracture.data.stages import STAGE_NAMES
from lithoflow.fracture.processing.elasticity import (
    LateralResponse,
    analyse_lateral_strain,
    find_linear_range,
    resample_by_level,
)
from lithoflow.settings import CommaSeparatedStrings, Settings

_CONTACT_LEVEL = 0.01
_UNLOADING_LEVEL_DROP = 0.05
_MIN_MODULUS_LEVEL = 0.4
_MAX_MODULUS_LEVEL = 0.6
_MIN_LOADING_READINGS = MIN_READING_COUNT // 2
_MIN_POISSON_RATIO = 0.02
_MAX_POISSON_RATIO = 0.7
_MIN_PAUSE_STEPS = 20  # median time steps
_MAX_CLOCK_NOTES = 3
_BOUNDARY_PATTERN = re.compile(r"(?i)\s*(?:auto|(-?\d*\.?\d+)\s*(s|mpa))?\s*")

# The values of the JSON key "rule".
_LINEARITY_RULE = "the curve leaves its straight line"
_INITIATION_RULE = "the crack-initiation stress"
_USER_RULE = "as given"


class BoundaryOptions(Settings):
    """Overrides for the stage boundaries that a load curve gives."""

    boundaries: CommaSeparatedStrings = ("auto",) * 3
    """The starts of stages II, III and IV, each as a time (120s), a stress (14MPa) or auto."""

    offset_s: float = 0
    """The video's time when the testing machine's clock reads 0."""

    @field_validator("boundaries")
    @classmethod
    def _validate_boundaries(cls, boundaries: tuple[str, ...]) -> tuple[str, ...]:
        if len(boundaries) != 3 or not all(map(_BOUNDARY_PATTERN.fullmatch, boundaries)):
            raise ValueError(
                f"boundaries={','.join(boundaries)}: expected the starts of stages II to IV with "
                "units, such as boundaries=120s,14MPa,auto."
            )
        return boundaries


@dataclass(frozen=True)
class StageDivision:
    """A load curve divided into stages. Rows count readings from 0.

    Attributes:
        curve: The readings, with spikes replaced by NaN.
        boundary_rows: The first row of each of the four stages, then the row after stage IV.
        peak_row: The row of the peak stress.
        modulus_gpa: Young's modulus between 40% and 60% of the peak stress.
        lateral_response: The results from lateral strain, if it was logged and is plausible.
        video_time_s: Each reading's time on the video's clock, if times were logged.
        rule: The criterion that set the start of stage III.
        notes: Warnings about the readings.
    """

    curve: Curve
    boundary_rows: list[int]
    peak_row: int
    modulus_gpa: float
    lateral_response: LateralResponse | None
    video_time_s: Float64Array | None
    rule: str
    notes: list[str]

    def list_stages(self) -> list[dict[str, Any]]:
        """Return a table row for each stage that has readings, with times on the video's clock."""
        stages = []
        for name, (start, stop) in zip(STAGE_NAMES, pairwise(self.boundary_rows), strict=True):
            if stop <= start:
                continue
            stage = {
                "stage": name,
                "first_row": start,
                "last_row": stop - 1,
                "start_mpa": float(self.curve.stress_mpa[start]),
            }
            if self.video_time_s is not None:
                end_row = min(stop, len(self.video_time_s) - 1)
                stage["start_s"] = float(self.video_time_s[start].round(3))
                stage["end_s"] = float(self.video_time_s[end_row].round(3))
            stages.append(stage)
        return stages

    def get_boundaries_s(self) -> list[float]:
        """Return the start times of stages II, III and IV on the video's clock."""
        if self.video_time_s is None:
            raise InputError("The load curve needs a column time_s to be aligned with a video.")
        return list(np.r_[self.video_time_s, np.inf][self.boundary_rows[1:4]].tolist())

    def summary(self) -> dict[str, Any]:
        """Summarise the division, as ``lithoflow fracture curve --json`` does.

        Returns:
            ``peak_stress_mpa``, ``modulus_gpa``, ``rule``, ``stages`` and ``notes``. With lateral
            strain, also ``poisson_ratio``, ``crack_initiation_mpa`` and ``crack_damage_mpa``.
        """
        return {
            "peak_stress_mpa": float(self.curve.stress_mpa[self.peak_row]),
            "modulus_gpa": self.modulus_gpa,
            **(self.lateral_response._asdict() if self.lateral_response else {}),
            "rule": self.rule,
            "stages": self.list_stages(),
            "notes": self.notes,
        }


class _LoadingBranch(NamedTuple):
    """The valid readings up to the peak. All arrays have one entry for each of ``rows``."""

    rows: Int64Array
    peak_row: int
    peak_mpa: float
    levels: Float64Array
    smoothed_levels: Float64Array
    running_max_levels: Float64Array
    first_loading_mask: BoolArray  # excludes stress drops and unloading cycles

    @classmethod
    def from_curve(cls, curve: Curve) -> Self:
        valid_mask = np.isfinite(curve.stress_mpa + curve.strain)
        peak_row = int(np.where(valid_mask, curve.stress_mpa, -np.inf).argmax())
        rows = np.flatnonzero(valid_mask[: peak_row + 1])
        peak_mpa = float(curve.stress_mpa[peak_row])

        levels = curve.stress_mpa[rows] / max(peak_mpa, 1e-12)
        window_size = min(len(rows) // 200, 50) * 2 + 1
        smoothed = median_filter(levels, window_size, mode="nearest")
        running_max = np.maximum.accumulate(smoothed)
        first_loading_mask = smoothed > running_max - _UNLOADING_LEVEL_DROP
        return cls(rows, peak_row, peak_mpa, levels, smoothed, running_max, first_loading_mask)

    def find_row(self, level: float) -> int:
        """Return the row at which the stress first comes closest to ``level``."""
        return int(self.rows[np.abs(self.running_max_levels - level).argmin()])

    def find_contact_row(self) -> int:
        """Return the row at which the platen has seated and compaction starts."""
        if self.smoothed_levels.min() > _CONTACT_LEVEL:
            contact_row = self.find_row(self.running_max_levels[0])
        else:
            contact_row = int(self.rows[self.smoothed_levels <= _CONTACT_LEVEL][-1])
        return min(contact_row, self.find_row(_UNLOADING_LEVEL_DROP))


def divide(curve: Curve, **settings: Any) -> StageDivision:
    """Find a load curve's peak, modulus and four stages.

    Args:
        curve: The readings, with compression positive.
        **settings: ``boundaries``, such as ``"120s,14MPa,auto"``, overrides the starts of stages
            II to IV. ``offset_s`` is the video's time when the machine's clock reads 0.

    Returns:
        The division. Its ``summary()`` gives the results in MPa, GPa and seconds.

    Raises:
        InputError: If the readings are not a compression test, or ``boundaries`` lie outside
            them or out of order.
    """
    options = BoundaryOptions.parse(settings)
    curve, notes = _remove_spikes(curve)
    branch = _LoadingBranch.from_curve(curve)
    modulus_gpa = _fit_modulus_gpa(curve, branch)

    mask = branch.first_loading_mask
    axial_strain = resample_by_level(branch.smoothed_levels[mask], curve.strain[branch.rows][mask])
    closure_level, growth_level = find_linear_range(axial_strain)
    rule = _LINEARITY_RULE

    lateral = _fit_lateral_response(curve, branch, axial_strain, closure_level)
    if lateral and not _MIN_POISSON_RATIO < lateral.poisson_ratio < _MAX_POISSON_RATIO:
        notes.append(
            f"Lateral strain was ignored, because it gives a Poisson's ratio of "
            f"{lateral.poisson_ratio:.3g}. Check its unit and its gauge."
        )
        lateral = None
    if lateral and lateral.crack_initiation_mpa:
        growth_level = lateral.crack_initiation_mpa / branch.peak_mpa
        rule = _INITIATION_RULE

    times_s, clock_notes = _repair_clock(curve.time_s)
    notes += clock_notes

    start_rows = [
        branch.find_row(min(closure_level, growth_level)),
        branch.find_row(growth_level),
        branch.peak_row + 1,
    ]
    override_rows = [_find_boundary_row(text, branch, times_s) for text in options.boundaries]
    for index, row in enumerate(override_rows):
        if row is not None:
            start_rows[index] = row
    if override_rows[1] is not None:
        rule = _USER_RULE
    if start_rows != sorted(start_rows):
        raise InputError(
            f"Stages II to IV would start at the rows {start_rows}. Set boundaries in increasing "
            "order."
        )

    contact_row = min(branch.find_contact_row(), start_rows[0])
    end_row = max(_find_withdrawal_row(curve, branch.peak_row, modulus_gpa), start_rows[2])
    if end_row == start_rows[2]:
        notes.append("No readings follow the peak, so there is no stage IV.")

    return StageDivision(
        curve=curve,
        boundary_rows=[contact_row, *start_rows, end_row],
        peak_row=branch.peak_row,
        modulus_gpa=modulus_gpa,
        lateral_response=lateral,
        video_time_s=None if times_s is None else times_s + options.offset_s,
        rule=rule,
        notes=notes,
    )


def _remove_spikes(curve: Curve) -> tuple[Curve, list[str]]:
    """Return the curve with NaN for its spikes, and its notes with one for each spiky column."""
    columns = curve._asdict()
    notes = list(curve.notes)
    for name in "stress_mpa", "strain", "lateral_strain":
        values = columns[name]
        if values is None:
            continue
        columns[name] = mask_spikes(values)
        spike_rows = np.flatnonzero(np.isnan(columns[name]) & np.isfinite(values))
        if len(spike_rows):
            notes.append(f"Ignored spikes in {name}, including rows {spike_rows[:5].tolist()}.")
    return Curve(**columns), notes


def _fit_modulus_gpa(curve: Curve, branch: _LoadingBranch) -> float:
    """Return the least-squares slope of first loading between 40% and 60% of the peak."""
    is_in_range = (branch.levels >= _MIN_MODULUS_LEVEL) & (branch.levels <= _MAX_MODULUS_LEVEL)
    fit_mask = branch.first_loading_mask & is_in_range
    strain = curve.strain[branch.rows][fit_mask]
    if len(branch.rows) < _MIN_LOADING_READINGS or len(strain) < 3 or np.ptp(strain) == 0:
        raise InputError(
            f"The stress reaches its peak in {len(branch.rows)} readings, {len(strain)} of them "
            f"between 40% and 60% of it; expected at least {_MIN_LOADING_READINGS} and 3, with "
            "varying strain."
        )

    slope = np.polyfit(strain, branch.levels[fit_mask], 1)[0]
    modulus_gpa = float(slope * branch.peak_mpa / 1000)
    if modulus_gpa <= 0:
        raise InputError(
            f"The modulus is {modulus_gpa:.3g} GPa; strain must increase with stress. Check the "
            "columns."
        )
    return modulus_gpa


def _fit_lateral_response(
    curve: Curve, branch: _LoadingBranch, axial_strain: Float64Array, closure_level: float
) -> LateralResponse | None:
    """Analyse lateral strain, or return None if too few readings have it."""
    if curve.lateral_strain is None:
        return None
    readings = curve.lateral_strain[branch.rows]
    mask = branch.first_loading_mask & np.isfinite(readings)
    if mask.sum() < _MIN_LOADING_READINGS:
        return None

    lateral_strain = resample_by_level(branch.smoothed_levels[mask], readings[mask])
    return analyse_lateral_strain(axial_strain, lateral_strain, closure_level, branch.peak_mpa)


def _find_boundary_row(
    boundary: str, branch: _LoadingBranch, times_s: Float64Array | None
) -> int | None:
    """Return the row for one entry of ``boundaries``, or None if it is ``auto`` or empty."""
    match = _BOUNDARY_PATTERN.fullmatch(boundary)
    if match is None or match[1] is None:
        return None

    value = float(match[1])
    unit = match[2].lower()
    if unit == "mpa" and 0 <= value <= branch.peak_mpa:
        return branch.find_row(value / branch.peak_mpa)
    if unit == "s" and times_s is not None and times_s[0] <= value <= times_s[-1]:
        return int(np.searchsorted(times_s, value))
    raise InputError(f"The boundary {boundary} is outside the range of the readings.")


def _find_withdrawal_row(curve: Curve, peak_row: int, modulus_gpa: float) -> int:
    """Return the first row after the peak at which the ram has withdrawn, or the row count."""
    strain = curve.strain[peak_row:]
    stress_mpa = curve.stress_mpa[peak_row:]
    elastic_strain = stress_mpa[0] / 1000 / modulus_gpa
    has_retreated = strain < np.fmax.accumulate(strain) - elastic_strain / 4

    # A gauge can also drop out while the specimen still carries load.
    max_remaining_mpa = np.fmax.accumulate(stress_mpa[::-1])[::-1]
    is_still_loaded = max_remaining_mpa > 0.9 * stress_mpa[0]
    return peak_row + int(np.r_[has_retreated & ~is_still_loaded, True].argmax())


def _repair_clock(time_s: Float64Array | None) -> tuple[Float64Array | None, list[str]]:
    """Interpolate missing times and remove backward steps. Return the times and notes.

    A backward step can only be a clock fault. A forward jump may be a pause, so it is kept.
    """
    if time_s is None:
        return None, []
    valid_rows = np.flatnonzero(np.isfinite(time_s))
    if len(valid_rows) < 2:
        return None, []

    times_s = np.interp(np.arange(len(time_s)), valid_rows, time_s[valid_rows])
    steps_s = np.diff(times_s)
    median_step_s = np.median(steps_s[steps_s > 0]) if (steps_s > 0).any() else 0

    notes = [
        f"The clock steps back {-steps_s[row]:.4g} s at row {row + 1}. Later times were shifted."
        for row in np.flatnonzero(steps_s < 0)[:_MAX_CLOCK_NOTES]
    ]
    notes += [
        f"The clock jumps {steps_s[row]:.4g} s at row {row + 1}. The jump was kept as a pause."
        for row in np.flatnonzero(steps_s > _MIN_PAUSE_STEPS * median_step_s)[:_MAX_CLOCK_NOTES]
    ]
    corrections_s = np.where(steps_s < 0, median_step_s - steps_s, 0).cumsum()
    return times_s + np.r_[0, corrections_s], notes
