"""The stored description of a permeability model's training data."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.porous.processing.lbm.connectivity import Sides
from lithoflow.settings import Settings, Shape

INTERVAL_COVERAGE = 0.9

# A sample's size changes its permeability, through the effects of its walls and its ends.
_MAX_SIZE_RATIO = 1.25

LabelType = Literal["simulated_along_axis", "measured_along_axis", "mean_of_axes"]


class TrainingDomain(Settings):
    """The target, input ranges and interval width of a model; ``training`` in ``model.json``."""

    label: LabelType = "simulated_along_axis"
    """The kind of permeability that the model was trained on."""
    sides: Sides
    """The lateral boundary condition. Simulated labels have open ends."""
    shape: Shape | None
    """The median sample shape, with the flow axis first. None if the model accepts any size."""
    low: list[float]
    """For each input channel, the minimum of its mean over the training samples."""
    high: list[float]
    """For each input channel, the maximum of its mean over the training samples."""
    half_width_log10: float
    """The half-width of the prediction interval in log10 k, for a relative uncertainty of 1."""

    @property
    def is_mean_of_axes(self) -> bool:
        """Whether the target is the mean over the three axes."""
        return self.label == "mean_of_axes"

    def contains(self, input_means: Float64Array, shape: Sequence[int]) -> bool:
        """Return whether a sample's input means and shape are within the training ranges."""
        log_size_ratios = np.abs(np.log(np.divide(shape, self.shape or shape)))
        is_in_range = (input_means >= self.low) & (input_means <= self.high)
        return bool(is_in_range.all() and log_size_ratios.max() <= np.log(_MAX_SIZE_RATIO))
