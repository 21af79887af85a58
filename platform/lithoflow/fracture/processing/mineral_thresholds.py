"""Grey-level thresholds between minerals, from picks or from the histogram alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from skimage.filters import threshold_multiotsu

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.fracture.data.picks import Pick

GREY_LEVEL_COUNT = 256

_MIN_MINERAL_CONTRAST = 8  # grey levels
_MIN_CRACK_CONTRAST = 15  # grey levels
_THRESHOLD_ITERATIONS = 20
# Blur lightens a hairline crack, so a picked crack level is used only if it is this much darker
# than the darkest mineral.
_MAX_PICKED_CRACK_RATIO = 0.6


def compute_otsu_thresholds(histogram: NDArray[Any], class_count: int) -> NDArray[Any]:
    """Return the highest grey level of each class but the lightest, by multi-level Otsu."""
    level_count = np.count_nonzero(histogram)
    if level_count < 2 * class_count:
        raise InputError(
            f"The specimen has {level_count} grey levels, too few for {class_count} classes. "
            "Check the exposure."
        )

    # The search time is exponential in class_count, so many classes use coarser bins.
    bin_width = 1 if class_count < 5 else 4
    bin_counts = histogram.reshape(-1, bin_width).sum(axis=1)
    bin_levels = np.arange(bin_width - 1, GREY_LEVEL_COUNT, bin_width)
    return threshold_multiotsu(
        hist=(bin_counts / bin_counts.sum(), bin_levels), classes=class_count
    )


class Palette(NamedTuple):
    """The components of a face and their grey levels. Data sets store the fields in this order.

    Attributes:
        minerals: Mineral names from dark to light.
        thresholds: The highest grey level of each mineral but the lightest.
        crack_name: The name of the crack component in output tables.
        crack_grey: The grey level inside a crack.
    """

    minerals: list[str]
    thresholds: list[int]
    crack_name: str
    crack_grey: float

    @classmethod
    def from_histogram(
        cls, histogram: Float32Array, minerals: Sequence[str], crack_grey: float
    ) -> Self:
        """Divide the face's histogram among ``minerals`` by multi-level Otsu."""
        thresholds = compute_otsu_thresholds(histogram, len(minerals))
        return cls(list(minerals), thresholds.tolist(), "crack", crack_grey)

    @classmethod
    def from_picks(
        cls, histogram: Float32Array, pick_greys: Sequence[tuple[Pick, float]], crack_grey: float
    ) -> Self:
        """Derive the minerals and thresholds from picks.

        Args:
            histogram: The face's pixel count at each grey level.
            pick_greys: Each pick with the grey level at its position.
            crack_grey: The crack level to use unless the picks give a reliable one.

        Raises:
            InputError: If two minerals have nearly the same grey level.
        """
        greys_by_mineral: dict[str, list[float]] = {}
        crack_names = []
        crack_greys = []
        for pick, grey in pick_greys:
            if pick.is_crack:
                crack_names.append(pick.component)
                crack_greys.append(grey)
            else:
                greys_by_mineral.setdefault(pick.component, []).append(grey)

        level_by_mineral = {name: np.median(greys) for name, greys in greys_by_mineral.items()}
        minerals = sorted(level_by_mineral, key=lambda name: level_by_mineral[name])
        for darker, lighter in pairwise(minerals):
            if level_by_mineral[lighter] - level_by_mineral[darker] < _MIN_MINERAL_CONTRAST:
                raise InputError(
                    f"The picks of {darker} and {lighter} have the grey levels "
                    f"{level_by_mineral[darker]:.0f} and {level_by_mineral[lighter]:.0f}; expected "
                    f"a difference of at least {_MIN_MINERAL_CONTRAST}. Pick other points, or give "
                    "both the same name."
                )

        picked_levels = np.array([level_by_mineral[name] for name in minerals])
        picked_crack_grey = float(np.median(crack_greys or np.inf))
        if picked_crack_grey < _MAX_PICKED_CRACK_RATIO * picked_levels[0]:
            crack_grey = picked_crack_grey

        crack_name = crack_names[0] if crack_names else "crack"
        return cls(minerals, _fit_thresholds(histogram, picked_levels), crack_name, crack_grey)

    def compute_fractions(
        self, histogram: Float32Array, darkening: Float32Array, lightening: float
    ) -> Float64Array:
        """Convert the sums of a ``FrameMeasurement`` to fractions of the face's area.

        Returns:
            The fractions of opened cracks, of closed cracks, and of each mineral.
        """
        contrast = np.maximum(np.arange(GREY_LEVEL_COUNT) - self.crack_grey, _MIN_CRACK_CONTRAST)
        opened_pixels = darkening / contrast
        closed_pixels = lightening / np.average(contrast, weights=histogram)
        class_starts = np.r_[0, np.add(self.thresholds, 1)]
        mineral_pixels = np.add.reduceat(histogram - opened_pixels, class_starts)
        return np.r_[opened_pixels.sum(), closed_pixels, mineral_pixels].clip(0) / histogram.sum()


def _fit_thresholds(histogram: Float32Array, picked_levels: Float64Array) -> list[int]:
    """Move each threshold midway between two class means, but not beyond the picked levels."""
    weights = histogram + 1e-9
    weighted_levels = weights * np.arange(GREY_LEVEL_COUNT)
    means = picked_levels
    for _ in range(_THRESHOLD_ITERATIONS):
        midpoints = (means[1:] + means[:-1]) / 2
        thresholds = midpoints.clip(picked_levels[:-1], picked_levels[1:] - 1).astype(int)
        starts = np.r_[0, thresholds + 1]
        means = np.add.reduceat(weighted_levels, starts) / np.add.reduceat(weights, starts)
    return list(thresholds.tolist())
