"""Local thickness: the diameter of the largest disc or ball in the pores that covers a pixel."""

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.memory import require_memory
from lithoflow.threads import get_thread_count

_BYTES_PER_PIXEL = 12
_RADIUS_GROWTH_FACTOR = 1.3  # between consecutive size classes


def compute_local_thickness(pore: BoolArray, threads: int | None = None) -> dict[int, float]:
    """Compute the pore-size distribution of an image or a volume.

    Args:
        pore: A C-contiguous 2-D or 3-D mask that is True in the pores.
        threads: The thread count of the distance transform. By default, all usable cores.

    Returns:
        The fraction of the pore space in each size class, keyed by the class's minimum diameter
        in pixels, in ascending order. Empty if the mask has only one phase.

    Raises:
        InputError: If the distance transforms do not fit in memory.
    """
    from edt import edtsq

    threads = threads or get_thread_count()
    require_memory(
        _BYTES_PER_PIXEL * pore.size, "Measuring pore sizes", "Measure a subvolume with --region."
    )
    pore_count = np.count_nonzero(pore)
    if pore_count in (0, pore.size):
        return {}

    squared_distance = edtsq(pore, parallel=threads)
    radii = _list_class_radii(squared_distance.max())

    # Morphological openings, from the largest radius down. Radius 1 covers every pore pixel.
    covered = np.zeros_like(pore)
    cumulative_counts = [0]
    for radius in reversed(radii[1:]):
        covered |= edtsq(squared_distance < radius**2, parallel=threads) < radius**2
        cumulative_counts.append(int(np.count_nonzero(covered)))

    fractions = np.diff([*cumulative_counts, pore_count])[::-1] / pore_count
    return {
        2 * radius - 1: float(fraction) for radius, fraction in zip(radii, fractions, strict=True)
    }


def _list_class_radii(max_squared_radius: float) -> list[int]:
    """List geometrically spaced integer radii, starting at 1."""
    radii = [1]
    while True:
        radius = max(radii[-1] + 1, round(_RADIUS_GROWTH_FACTOR * radii[-1]))
        if radius**2 > max_squared_radius:
            return radii
        radii.append(radius)
