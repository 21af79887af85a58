"""Boundary conditions, and the pore voxels that can carry flow along axis 0."""

from collections import defaultdict
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lithoflow.array_types import BoolArray

Sides = Literal["wall", "mirror", "periodic"]
"""The boundary condition on the four faces parallel to the flow."""

Ends = Literal["open", "periodic"]
"""The boundary condition on the inlet and outlet faces."""

PAD_MODE: dict[str, Literal["constant", "edge", "wrap"]] = {
    "wall": "constant",
    "mirror": "edge",
    "open": "edge",
    "periodic": "wrap",
}
"""The ``np.pad`` mode that gives the voxels just outside each type of boundary."""

# For each cluster label: its neighbours across periodic faces, each with the number of periods
# along the flow (-1, 0 or 1) that the crossing adds.
_PeriodicNeighbours = dict[int, list[tuple[int, int]]]


def find_flowing_pores(
    pore: BoolArray, sides: Sides, ends: Ends, *, diagonals: bool = False
) -> BoolArray:
    """Select the pore clusters that percolate along axis 0.

    With open ends, such a cluster touches both end faces. With periodic ends, it connects to its
    own copy in a later period.

    Args:
        pore: A 3-D image in which True is pore.
        sides: The boundary condition along axes 1 and 2.
        ends: The boundary condition along axis 0.
        diagonals: Use 26-connectivity instead of 6-connectivity.

    Returns:
        A mask with the shape of ``pore``.
    """
    structure = np.ones((3, 3, 3)) if diagonals else None
    labels, label_count = ndimage.label(pore, structure)
    neighbours = _find_periodic_neighbours(labels, sides, ends)
    outlet_labels = set(np.unique(labels[-1]).tolist())

    visited_labels = {0}
    is_flowing = np.zeros(label_count + 1, dtype=np.bool_)
    for inlet_label in np.unique(labels[0]).tolist():
        if inlet_label in visited_labels:
            continue
        component, wraps_around = _traverse_component(inlet_label, neighbours)
        visited_labels.update(component)
        if ends == "periodic":
            is_flowing[component] = wraps_around
        else:
            is_flowing[component] = not outlet_labels.isdisjoint(component)
    return is_flowing[labels]


def _find_periodic_neighbours(
    labels: NDArray[np.int32], sides: Sides, ends: Ends
) -> _PeriodicNeighbours:
    """Find the clusters that touch across periodic faces."""
    neighbours: _PeriodicNeighbours = defaultdict(list)
    for axis, boundary in enumerate((ends, sides, sides)):
        if boundary != "periodic":
            continue
        last_face = np.moveaxis(labels, axis, 0)[-1]
        first_face = np.moveaxis(labels, axis, 0)[0]
        is_contact = (last_face > 0) & (first_face > 0)
        contacts = zip(last_face[is_contact].tolist(), first_face[is_contact].tolist(), strict=True)

        period_step = 1 if axis == 0 else 0
        for last_label, first_label in set(contacts):
            neighbours[last_label].append((first_label, period_step))
            neighbours[first_label].append((last_label, -period_step))
    return neighbours


def _traverse_component(
    start_label: int, neighbours: _PeriodicNeighbours
) -> tuple[list[int], bool]:
    """Return the labels connected to ``start_label``, and whether one occurs in two periods."""
    period_by_label = {start_label: 0}
    pending_labels = [start_label]
    wraps_around = False
    while pending_labels:
        label = pending_labels.pop()
        for neighbour, period_step in neighbours[label]:
            period = period_by_label[label] + period_step
            if neighbour not in period_by_label:
                period_by_label[neighbour] = period
                pending_labels.append(neighbour)
            elif period_by_label[neighbour] != period:
                wraps_around = True
    return list(period_by_label), wraps_around
