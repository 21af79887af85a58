"""Detection and masking of a cylindrical plug in a scan."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray, Float64Array
from lithoflow.errors import InputError
from lithoflow.porous.data.pore_space import move_flow_axis_first

if TYPE_CHECKING:
    from scipy.spatial import ConvexHull

PREVIEW_VOXELS = 200
"""Plug detection subsamples an image to at most this size along its shortest axis."""

# The circle is fitted in this many segments along the axis, so that it stays inside a tilted plug.
_SEGMENT_COUNT = 8
_RIM_VOXELS = 1.5
_MIN_SECTION_PIXELS = 4
_MAX_OUTLINE_FRACTION = 0.95  # of a slice; a larger outline is a box of rock
_MAX_SEGMENT_POROSITY = 0.85  # of a column of rock within one segment
_MIN_CIRCLE_FRACTION = 0.5  # of the outline

# The detection of an unmasked plug, on the subsampled image.
_MIN_LENGTH_VOXELS = 16
_MIN_WIDTH_VOXELS = 32
_MIN_ROCK_TRANSITIONS = 3  # in a column of rock
_MIN_ROCK_COLUMN_FRACTION = 0.1  # of the columns inside the outline
_MAX_ROCK_POROSITY = 0.6
_MIN_AIR_POROSITY = 0.98
_MIN_AIR_COLUMNS = 200
_MIN_AIR_FRACTION = 0.01  # of a slice
_MIN_CIRCULARITY = 0.88  # the area of the inscribed circle over that of the outline
_MAX_MASKED_ROCK_FRACTION = 0.9  # of a slice

_REGION_FIX = "Select a box within the plug with --region (region= as a setting)."
_PLUG_OPTION_FIX = "Pass --axis {axis} --plug auto, or --plug none to use the whole image."


@dataclass(frozen=True)
class Plug:
    """A cylinder parallel to an image axis.

    Attributes:
        axis: The axis of the cylinder.
        diameter: The diameter in voxels.
        centre: The voxel coordinates of the centre along the two other axes.
    """

    axis: int
    diameter: float
    centre: tuple[float, float]

    def compute_section_mask(self, shape: tuple[int, ...]) -> BoolArray:
        """Return the 2-D mask of the cross-section, for a 3-D image of the given ``shape``."""
        rows, columns = np.indices(np.delete(shape, self.axis).tolist(), sparse=True)
        return np.hypot(rows - self.centre[0], columns - self.centre[1]) <= self.diameter / 2

    def compute_inscribed_region(self) -> tuple[slice, ...]:
        """Return the slices of the largest square prism inside the cylinder."""
        half_width = self.diameter / 8**0.5
        region = [
            slice(max(int(np.ceil(coordinate - half_width)), 0), int(coordinate + half_width) + 1)
            for coordinate in self.centre
        ]
        region.insert(self.axis, slice(None))
        return tuple(region)


class _RockOutline(NamedTuple):
    """The convex hull of the rock in a slice, with statistics of each column along axis 0."""

    hull: ConvexHull
    porosity: Float64Array
    transition_counts: NDArray[np.int32]


def locate_plug(pore: BoolArray, axis: int, where: str = "auto") -> Plug:
    """Detect a cylindrical plug, or parse its given location.

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The axis of the plug.
        where: ``auto`` to detect the plug, ``DIAMETER`` for one at the centre of the slices, or
            ``DIAMETER,ROW,COLUMN``. All values are in voxels.

    Returns:
        The cylinder. A detected one lies a few voxels inside the rock along its whole length.

    Raises:
        InputError: If ``where`` is invalid or outside the image, or no plug is detected.
    """
    if where.strip().lower() == "auto":
        return _fit_plug(move_flow_axis_first(pore, axis), axis)

    slice_centre = (np.delete(pore.shape, axis) - 1) / 2
    try:
        diameter, *centre = map(float, where.split(","))
        row, column = centre or slice_centre.tolist()
        plug = Plug(axis, diameter, (row, column))
        pixel_count = plug.compute_section_mask(pore.shape).sum()
        if np.isfinite(diameter) and pixel_count >= _MIN_SECTION_PIXELS:
            return plug
    except ValueError:
        pass
    raise InputError(
        f"plug is {where!r}; expected auto, or DIAMETER[,ROW,COLUMN] in voxels within the image."
    )


def resolve_plug(pore: BoolArray, axis: int, location: str | None) -> Plug | None:
    """Interpret the ``--plug`` option.

    Args:
        pore: A 3-D boolean image in which True is pore.
        axis: The axis of the plug.
        location: As ``where`` of ``locate_plug``; ``none`` to use the whole image; or None to
            use the whole image after checking that it shows no plug.

    Returns:
        The plug to mask, or None to use the whole image.

    Raises:
        InputError: If the plug cannot be located, or ``location`` is None and the image shows one.
    """
    if not location:
        check_no_unmasked_plug(pore, _PLUG_OPTION_FIX)
        return None
    if location == "none":
        return None
    return locate_plug(pore, axis, location)


def check_no_unmasked_plug(pore: BoolArray, fix: str = _REGION_FIX) -> None:
    """Raise an InputError if air or a circular mask surrounds the rock.

    Args:
        pore: A 3-D boolean image in which True is pore.
        fix: The last sentence of the message. It may contain the placeholder ``{axis}``.
    """
    step = ceil_div(min(pore.shape), PREVIEW_VOXELS)
    preview = pore[::step, ::step, ::step]

    candidates = []
    for axis in range(3):
        rock_fraction = _measure_surrounded_rock(np.moveaxis(preview, axis, 0))
        if rock_fraction is not None:
            candidates.append((rock_fraction, axis))
    if candidates:
        _, plug_axis = min(candidates)
        raise InputError(
            f"The image shows a plug along axis {plug_axis}, surrounded by air or a mask. "
            + fix.format(axis=plug_axis)
        )


def _measure_surrounded_rock(pore: BoolArray) -> float | None:
    """Return the fraction of a slice across axis 0 that is rock, or None if it is not a plug."""
    if len(pore) < _MIN_LENGTH_VOXELS or min(pore.shape[1:]) < _MIN_WIDTH_VOXELS:
        return None
    outline = _find_rock_outline(pore)
    if outline is None:
        return None

    hull, porosity, transition_counts = outline
    rows, columns = np.ogrid[: len(porosity), : porosity.shape[1]]
    row_normals, column_normals, offsets = hull.equations.T[..., None, None]
    is_inside = (row_normals * rows < 1 - offsets - column_normals * columns).all(axis=0)

    rock_column_fraction = np.mean(transition_counts[is_inside] >= _MIN_ROCK_TRANSITIONS)
    if (
        rock_column_fraction < _MIN_ROCK_COLUMN_FRACTION
        or porosity[is_inside].mean() > _MAX_ROCK_POROSITY
    ):
        return None  # a synthetic geometry, such as a pipe

    air_column_count = np.count_nonzero(~is_inside & (porosity > _MIN_AIR_POROSITY))
    has_air = air_column_count > max(_MIN_AIR_COLUMNS, _MIN_AIR_FRACTION * is_inside.size)

    # The "volume" of a 2-D hull is its area.
    radius = _compute_inscribed_radius(hull, _compute_centre(hull))
    is_circular = np.pi * radius**2 > _MIN_CIRCULARITY * hull.volume
    rock_fraction = float(is_inside.mean())
    has_circular_mask = is_circular and rock_fraction < _MAX_MASKED_ROCK_FRACTION
    return rock_fraction if has_air or has_circular_mask else None


def _fit_plug(pore: BoolArray, axis: int) -> Plug:
    """Fit the largest circle that stays inside the rock. ``pore`` has the plug's ``axis`` first."""
    outline = _find_rock_outline(pore)
    if outline is None or outline.hull.volume > _MAX_OUTLINE_FRACTION * pore[0].size:
        raise InputError(
            f"No plug was detected along axis {axis}. Set its axis with --axis, or its size with "
            "--plug DIAMETER."
        )
    centre = _compute_centre(outline.hull)
    radius = _compute_inscribed_radius(outline.hull, centre)

    # The outline of a tilted plug includes air, which would carry most of the flow.
    search_mask = Plug(0, 2 * radius + 2, centre).compute_section_mask(pore.shape)
    for segment in np.array_split(pore, min(_SEGMENT_COUNT, len(pore))):
        is_rock = search_mask & (segment.mean(axis=0) < _MAX_SEGMENT_POROSITY)
        segment_hull = _compute_convex_hull(is_rock)
        if segment_hull is None:
            raise InputError(
                f"Some slices along axis {axis} contain no rock. Exclude them with --region."
            )
        radius = min(radius, _compute_inscribed_radius(segment_hull, centre))

    radius -= _RIM_VOXELS
    if radius < np.sqrt(_MIN_CIRCLE_FRACTION * outline.hull.volume / np.pi):
        raise InputError(
            f"The rock is not a straight cylinder along axis {axis}. Pass "
            "--plug DIAMETER,ROW,COLUMN."
        )
    return Plug(axis, round(2 * radius, 1), centre)


def _find_rock_outline(pore: BoolArray) -> _RockOutline | None:
    """Outline the columns along axis 0 that alternate between pore and solid.

    Columns of air, of a mask or of a sleeve contain a single phase.
    """
    pore_counts, transition_counts = _count_column_voxels(pore)
    porosity = pore_counts / len(pore)
    minority_fraction = np.minimum(porosity, 1 - porosity) * (transition_counts >= 2)

    # The threshold is a quarter of the mean over the columns that alternate.
    threshold = 0.25 * minority_fraction.sum() / max(np.count_nonzero(minority_fraction), 1)
    hull = _compute_convex_hull(minority_fraction > threshold)
    if hull is None:
        return None
    return _RockOutline(hull, porosity, transition_counts)


@njit("UniTuple(i4[:, ::1], 2)(Array(b1, 3, 'A', readonly=True))", cache=True, nogil=True)
def _count_column_voxels(pore: BoolArray) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Count the pore voxels and the phase transitions in each column along axis 0."""
    pore_counts = np.zeros(pore.shape[1:], np.int32)
    transition_counts = np.zeros(pore.shape[1:], np.int32)
    for x in range(len(pore)):
        previous_x = max(x - 1, 0)
        for y in range(pore.shape[1]):
            for z in range(pore.shape[2]):
                pore_counts[y, z] += pore[x, y, z]
                transition_counts[y, z] += pore[x, y, z] != pore[previous_x, y, z]
    return pore_counts, transition_counts


def _compute_convex_hull(mask: BoolArray) -> ConvexHull | None:
    """Return the hull of a 2-D mask after a morphological opening, or None if that is empty."""
    from scipy.spatial import ConvexHull

    eroded = np.all(_list_neighbourhood_views(np.pad(mask, 1)), axis=0)
    opened = np.any(_list_neighbourhood_views(np.pad(eroded, 1)), axis=0)
    rows = np.flatnonzero(opened.any(axis=1))
    if not len(rows):
        return None

    first_columns = opened[rows].argmax(axis=1)
    last_columns = opened.shape[1] - 1 - opened[rows, ::-1].argmax(axis=1)
    columns = np.concatenate([first_columns, last_columns])
    return ConvexHull(np.column_stack([np.tile(rows, 2), columns]))


def _list_neighbourhood_views(padded: BoolArray) -> list[BoolArray]:
    """Return the interior of a padded 2-D mask, and its four shifts by one pixel."""
    return [
        padded[1:-1, 1:-1],
        padded[1:-1, :-2],
        padded[1:-1, 2:],
        padded[:-2, 1:-1],
        padded[2:, 1:-1],
    ]


def _compute_centre(hull: ConvexHull) -> tuple[float, float]:
    """Return the centre of the bounding box of ``hull``."""
    row, column = (hull.min_bound + hull.max_bound) / 2
    return float(row), float(column)


def _compute_inscribed_radius(hull: ConvexHull, centre: tuple[float, float]) -> float:
    """Return the distance from ``centre`` to the nearest edge of ``hull``."""
    return float(-(hull.equations @ (*centre, 1)).max())
