"""The sparse lattice: a cell for each flowing pore voxel, and the table of streaming sources.

Cells are numbered in the C order of the image. Their populations are stored in groups of ``LANES``
cells, direction by direction, so that a collision is a vectorised loop with constant strides.
Between steps, slot ``q`` of a cell holds the population that leaves it in the direction opposite
to ``q``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray
from lithoflow.porous.processing.lbm.connectivity import PAD_MODE, Ends, Sides
from lithoflow.porous.processing.lbm.lattice import DIRECTIONS, Q
from lithoflow.threads import KernelThreadPool

IndexArray = NDArray[np.integer[Any]]
SignMasks = NDArray[np.uint16]

LANES = 64
"""The number of cells in a group."""

SLOTS_PER_GROUP = Q * LANES

LINKS_PER_GROUP = SLOTS_PER_GROUP - LANES
"""The number of populations in a group that stream, which excludes the rest direction."""

MAX_32_BIT_CELLS = 2**32 // SLOTS_PER_GROUP * LANES
"""The largest cell count whose slots have 32-bit addresses."""

# Upper bounds on the solver's memory for each cell, with 32-bit and with 64-bit addresses.
BYTES_PER_CELL = 160
BYTES_PER_64_BIT_CELL = 232

# For each face code along axis 0, bit q is set if direction q enters through one of those faces.
_ENTERING_DIRECTION_MASKS = np.array(
    [
        2 ** np.arange(Q) @ np.isin(DIRECTIONS[:, 0], components)
        for components in ([], [1], [-1], [1, -1])
    ]
)
_AXIAL_DIRECTION_MASK = 0b1111110


@dataclass(frozen=True)
class SparseLattice:
    """The cells of a pore space, and the links between them.

    Attributes:
        plane_starts: The first cell of each plane across the flow, followed by the cell count.
        sources: The address of each incoming population, with shape
            (group_count, LINKS_PER_GROUP).
        sign_masks: For each lane, bit ``q`` is set if population ``q`` enters through an open end,
            and therefore changes sign.
        touches_wall: Whether each cell shares a face with solid.
    """

    plane_starts: IndexArray
    sources: IndexArray
    sign_masks: SignMasks
    touches_wall: BoolArray

    @property
    def cell_count(self) -> int:
        return int(self.plane_starts[-1])

    @property
    def group_count(self) -> int:
        return len(self.sources)

    @property
    def link_span(self) -> int:
        """An upper bound on the distance between linked cells, in groups.

        It does not cover links across periodic ends.
        """
        return 2 * int(np.diff(self.plane_starts).max()) // LANES + 2


def build_sparse_lattice(
    flowing: BoolArray, sides: Sides, ends: Ends, pool: KernelThreadPool
) -> SparseLattice:
    """Number the voxels of the mask ``flowing``, and find the source of each population."""
    plane_starts = np.cumsum([0, *(np.count_nonzero(plane) for plane in flowing)])
    cell_count = int(plane_starts[-1])
    group_count = ceil_div(cell_count, LANES)

    index_type = np.uint32 if cell_count <= MAX_32_BIT_CELLS else np.int64
    sources: IndexArray = np.empty((group_count, LINKS_PER_GROUP), index_type)
    # The unused lanes of the last group are closed cells: each slot is its own source.
    sources[-1] = np.arange(LANES, SLOTS_PER_GROUP) + (group_count - 1) * SLOTS_PER_GROUP
    sign_masks = np.zeros(group_count * LANES, np.uint16)
    touches_wall = np.zeros(cell_count, bool)

    # For each axis and each coordinate from -1 to its size: the image coordinate that the boundary
    # condition maps it to, or -1 for a wall.
    coordinate_maps = tuple(
        np.pad(np.arange(1, size + 1), 1, PAD_MODE[boundary]) - 1
        for size, boundary in zip(flowing.shape, (ends, sides, sides), strict=True)
    )
    pool.map_ranges(
        _link_planes,
        len(flowing),
        flowing,
        plane_starts,
        sources,
        sign_masks,
        touches_wall,
        coordinate_maps,
        _compute_slot_offsets(sides, ends),
        ends == "open",
    )
    return SparseLattice(plane_starts, sources, sign_masks, touches_wall)


@register_jitable
def get_cell_address(cell: int) -> int:
    """Return the index of a cell's slot 0 in the population array."""
    return cell // LANES * SLOTS_PER_GROUP + cell % LANES


@register_jitable
def get_source_cell(sources: IndexArray, cell: int, q: int) -> int:
    """Return the cell that streams population ``q`` to ``cell``, or ``cell`` itself at a wall."""
    slot = np.uint64(sources[cell // LANES, (q - 1) * LANES + cell % LANES])
    group = slot // np.uint64(SLOTS_PER_GROUP)
    return int(np.int64(group * np.uint64(LANES) + slot % np.uint64(LANES)))


def _compute_slot_offsets(sides: Sides, ends: Ends) -> IndexArray:
    """Tabulate the slot of the source cell that holds each incoming population.

    A population that enters through a mirror is the reflection of one that leaves through it. An
    open end is a mirror that also changes the sign, because the pressure is odd about that face
    and the flux through it is even.

    Returns:
        Offsets from the address of the source cell, with shape (4, 4, 4, Q). The indices are the
        receiving cell's face code on each axis, and the direction.
    """
    face_codes = np.moveaxis(np.indices((4, 4, 4)), 0, -1)[..., None, :]
    enters_first_face = (face_codes & 1 > 0) & (DIRECTIONS > 0)
    enters_last_face = (face_codes & 2 > 0) & (DIRECTIONS < 0)
    is_mirror_axis = (ends == "open", sides == "mirror", sides == "mirror")
    is_reflected = (enters_first_face | enters_last_face) & is_mirror_axis

    slot_directions = np.where(is_reflected, DIRECTIONS, -DIRECTIONS)
    slot_indices = (slot_directions[..., None, :] == DIRECTIONS).all(axis=-1).argmax(axis=-1)
    return LANES * slot_indices


@register_jitable
def _get_face_code(coordinate: int, size: int) -> int:
    """Return a code with bit 0 set on the first face of an axis, and bit 1 on the last."""
    return (coordinate == 0) + 2 * (coordinate == size - 1)


@njit(cache=True, nogil=True)
def _link_planes(
    start: int,
    stop: int,
    flowing: BoolArray,
    plane_starts: IndexArray,
    sources: IndexArray,
    sign_masks: SignMasks,
    touches_wall: BoolArray,
    coordinate_maps: tuple[IndexArray, IndexArray, IndexArray],
    slot_offsets: IndexArray,
    has_open_ends: bool,
) -> None:
    """Fill ``sources``, ``sign_masks`` and ``touches_wall`` for planes ``start`` to ``stop``."""
    length, width, depth = flowing.shape
    # A ring buffer with the cell addresses of three consecutive planes and their borders.
    window = np.empty((3, width + 2, depth + 2), dtype=np.int64)
    addresses = window.ravel()
    source_offsets = np.empty(Q, np.uint64)

    for x in range(start - 2, stop):
        next_x = coordinate_maps[0][x + 2]
        _fill_plane_addresses(window[(x + 1) % 3], flowing, plane_starts, next_x, coordinate_maps)
        if x < start:
            continue

        for q in range(Q):
            dx = DIRECTIONS[q, 0]
            dy = DIRECTIONS[q, 1]
            dz = DIRECTIONS[q, 2]
            source_offsets[q] = ((x - dx) % 3 * (width + 2) + 1 - dy) * (depth + 2) + 1 - dz

        cell = plane_starts[x]
        end_code = _get_face_code(x, length)
        for y in range(width):
            for z in range(depth):
                if not flowing[x, y, z]:
                    continue
                position = np.uint64(y * (depth + 2) + z)
                offsets = slot_offsets[end_code, _get_face_code(y, width), _get_face_code(z, depth)]
                cell_sources = sources[cell // LANES, cell % LANES :]
                cell_address = get_cell_address(cell)

                wall_mask = 0
                for q in range(1, Q):
                    source_address = addresses[position + source_offsets[q]]
                    streamed = source_address + offsets[q]
                    bounced = cell_address + q * LANES
                    cell_sources[(q - 1) * LANES] = bounced if source_address < 0 else streamed
                    wall_mask |= (source_address < 0) << q

                touches_wall[cell] = wall_mask & _AXIAL_DIRECTION_MASK
                entering_mask = _ENTERING_DIRECTION_MASKS[end_code] & ~wall_mask
                sign_masks[cell] = entering_mask if has_open_ends else 0
                cell += 1


@njit(cache=True, nogil=True)
def _fill_plane_addresses(
    addresses: IndexArray,
    flowing: BoolArray,
    plane_starts: IndexArray,
    x: int,
    coordinate_maps: tuple[IndexArray, IndexArray, IndexArray],
) -> None:
    """Write the cell address of each voxel of plane ``x`` and of its border, or -1 for solid."""
    width, depth = flowing.shape[1:]
    cell = plane_starts[x]
    for y in range(width):
        for z in range(depth):
            addresses[y + 1, z + 1] = get_cell_address(cell) if flowing[x, y, z] else -1
            cell += flowing[x, y, z]

    for y in range(width + 2):
        # In an interior row, only the first and the last column belong to the border.
        column_step = depth + 1 if 0 < y <= width else 1
        for z in range(0, depth + 2, column_step):
            j = coordinate_maps[1][y]
            k = coordinate_maps[2][z]
            addresses[y, z] = addresses[j + 1, k + 1] if min(j, k) >= 0 else -1
