"""The region of a survey to predict, bounded by line numbers, times and horizons."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from lithoflow.array_types import BoolArray, Float32Array
from lithoflow.errors import InputError
from lithoflow.seismic.data.survey import Block, Survey
from lithoflow.seismic.processing.horizons import DEPTH_TOLERANCE, HorizonGridder
from lithoflow.settings import InputPath, Settings

_RANGE_SEPARATOR = re.compile(r"\s*(?::|,|\.\.|(?<=\d)-)\s*")


def _parse_range(value: object) -> object:
    """Split a text such as ``100:250`` into its bounds. Other values pass through unchanged."""
    if not isinstance(value, str):
        return value
    bounds = _RANGE_SEPARATOR.split(value.strip())
    if len(bounds) > 2:
        raise ValueError(f"{value} is not a range. Write it as 100:250.")
    return bounds[0] or None, bounds[-1] or None


InclusiveRange = Annotated[tuple[float | None, float | None], BeforeValidator(_parse_range)]
"""A range that includes both bounds. Either may be open: ``100:250``, ``100:``, ``100``."""


class Region(NamedTuple):
    """The samples to predict. Each array has shape (inline, crossline).

    Attributes:
        trace_mask: The traces in the region.
        top: The depth in samples at which the region starts (inclusive).
        base: The depth in samples at which the region ends (exclusive).
    """

    trace_mask: BoolArray
    top: Float32Array
    base: Float32Array

    def compute_sample_mask(self, block: Block, sample_count: int) -> BoolArray:
        """Return the samples of a block that are in the region, as (row, column, sample)."""
        depths = np.arange(sample_count, dtype=np.float32) + DEPTH_TOLERANCE
        top = self.top[block.slices][..., None]
        base = self.base[block.slices][..., None]
        return self.trace_mask[block.slices][..., None] & (depths >= top) & (depths < base)


class RegionOptions(Settings):
    """Limits on the part of a survey that is predicted. The default is the whole survey."""

    inlines: InclusiveRange = (None, None)
    """Inclusive range of inline numbers to predict, such as ``200:400`` or ``200:``."""

    crosslines: InclusiveRange = (None, None)
    """Inclusive range of crossline numbers to predict, such as ``200:400`` or ``200:``."""

    times: InclusiveRange = (None, None)
    """Inclusive range of times to predict: in ms, or in samples if the survey has no times."""

    top: InputPath | None = None
    """A horizon file. Only samples at or below it are predicted, in traces that have a pick."""

    base: InputPath | None = None
    """A horizon file. Only samples above it are predicted, in traces that have a pick."""

    def build_region(self, survey: Survey) -> Region:
        """Apply the limits to a survey.

        Raises:
            InputError: If a horizon file is invalid, or the limits select no sample.
        """
        inline_mask = _select_range(survey, "inlines", survey.inlines, self.inlines)
        crossline_mask = _select_range(survey, "crosslines", survey.crosslines, self.crosslines)
        trace_mask = np.outer(inline_mask, crossline_mask)

        sample_indices = np.flatnonzero(_select_range(survey, "times", survey.times, self.times))
        top = np.broadcast_to(np.float32(sample_indices[0]), trace_mask.shape)
        base = np.broadcast_to(np.float32(sample_indices[-1] + 1), trace_mask.shape)
        gridder = HorizonGridder(survey)
        if self.top:
            top = np.maximum(top, gridder.read_horizon(Path(self.top).expanduser()))
        if self.base:
            base = np.minimum(base, gridder.read_horizon(Path(self.base).expanduser()))

        trace_mask &= top < base  # False where a horizon has no pick, which is NaN
        if not trace_mask.any():
            raise InputError(
                f"{survey.path}: no sample is below top= and above base= within the other limits. "
                "Check the horizons, or widen the limits."
            )
        return Region(trace_mask, top, base)


def _select_range(
    survey: Survey, key: str, values: NDArray[Any], bounds: tuple[float | None, float | None]
) -> BoolArray:
    """Return a mask of the axis values within the bounds of the setting ``key``."""
    lower = -np.inf if bounds[0] is None else bounds[0]
    upper = np.inf if bounds[1] is None else bounds[1]
    is_selected = (values >= lower) & (values <= upper)
    if not is_selected.any():
        raise InputError(
            f"{survey.path}: its {key} range from {values[0]:g} to {values[-1]:g}, and "
            f"{key}={lower:g}:{upper:g} selects none of them. Write a range as FIRST:LAST."
        )
    return is_selected
