"""The pore space as a graph, with a node for each connected component of each 4x4x4 block.

A block is a 64-bit mask, in which voxel (x, y, z) is bit 16x + 4y + z. The graph has exactly the
connectivity of the voxels through their faces.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray, Int64Array
from lithoflow.porous.processing.lbm.connectivity import Sides
from lithoflow.porous.processing.pore_network.distance import (
    SquaredDistances,
    compute_squared_distances,
)
from lithoflow.porous.processing.pore_network.pressure import BOUNDARY_NODE_COUNT, INLET, OUTLET
from lithoflow.threads import KernelThreadPool

_BlockMasks = NDArray[np.uint64]
_UInt32Array = NDArray[np.uint32]

BLOCK_SIZE = 4

# For each axis: the distance in bits between adjacent voxels, and the mask of the first layer.
_BIT_STRIDES = (16, 4, 1)
_FIRST_LAYER_MASKS = tuple(map(np.uint64, (0xFFFF, 0x000F000F000F000F, 0x1111111111111111)))

# Multiplying four bytes of 0 or 1 by this constant gathers them into bits 24 to 27.
_BYTE_GATHER_FACTOR = 0x01020408


class Throats(NamedTuple):
    """The links of the graph, as columns of equal length.

    Attributes:
        source: The first node.
        target: The second node, which may be ``INLET`` or ``OUTLET``.
        axis: The axis along which the link runs.
        layer: The index along the flow of the block that contains ``source``.
        area: The number of voxel faces that the two nodes share.
        squared_distance_sum: The squared distance to solid, summed over both sides of those faces.
        double_length: The sum of the two blocks' sizes along the link, which is twice its length.
    """

    source: _UInt32Array
    target: _UInt32Array
    axis: _UInt32Array
    layer: _UInt32Array
    area: _UInt32Array
    squared_distance_sum: _UInt32Array
    double_length: _UInt32Array


_COLUMN_COUNT = len(Throats._fields)


def extract_throats(pore: BoolArray, sides: Sides, pool: KernelThreadPool) -> tuple[Throats, int]:
    """Return the links and the node count of a C-contiguous image with flow along axis 0."""
    squared_distances = compute_squared_distances(pore, sides, pool)

    padding = [(0, -size % BLOCK_SIZE) for size in pore.shape]
    has_partial_blocks = any(size % BLOCK_SIZE for size in pore.shape)
    padded = np.pad(pore, padding) if has_partial_blocks else pore
    grid_shape = tuple(ceil_div(size, BLOCK_SIZE) for size in pore.shape)
    layer_count = grid_shape[0]

    component_counts = np.zeros(np.prod(grid_shape) + 1, np.int64)
    components = np.concatenate(
        pool.map_ranges(_find_components, layer_count, padded.view(np.uint32), component_counts[1:])
    )
    component_starts = np.cumsum(component_counts)

    tables = pool.map_ranges(
        _find_throats,
        layer_count,
        grid_shape,
        components,
        component_starts,
        squared_distances,
        sides == "periodic",
    )
    return Throats(*np.concatenate(tables, axis=1)), len(components) + BOUNDARY_NODE_COUNT


@njit(cache=True, nogil=True)
def _find_components(
    start: int, stop: int, voxel_quads: _UInt32Array, component_counts: Int64Array
) -> _BlockMasks:
    """List the mask of each connected component in the layers of blocks ``start`` to ``stop``.

    Args:
        start: The first layer.
        stop: The layer after the last.
        voxel_quads: The image, with four consecutive voxels in each element.
        component_counts: Receives the number of components in each block.
    """
    height = voxel_quads.shape[1] // BLOCK_SIZE
    width = voxel_quads.shape[2]
    block_masks = np.empty(width, np.uint64)
    components = []
    for layer in range(start, stop):
        for y in range(height):
            block_masks[:] = 0
            for line in range(16):
                row = voxel_quads[BLOCK_SIZE * layer + line // 4, BLOCK_SIZE * y + line % 4]
                for z in range(width):
                    line_bits = np.uint64(row[z] * _BYTE_GATHER_FACTOR >> 24 & 15)
                    block_masks[z] |= line_bits << np.uint64(4 * line)

            for z, remaining in enumerate(block_masks):
                while remaining:
                    component = _fill_component(remaining)
                    remaining ^= component
                    components.append(component)
                    component_counts[(layer * height + y) * width + z] += 1
    return np.array(components)


@njit(cache=True)
def _fill_component(mask: np.uint64) -> np.uint64:
    """Return the connected component of ``mask`` that contains its lowest set bit."""
    component = np.uint64(0)
    dilated = mask & -mask
    while dilated != component:
        component = dilated
        for axis in range(3):
            stride = np.uint64(_BIT_STRIDES[axis])
            later_layers = ~_FIRST_LAYER_MASKS[axis]
            forward = (dilated << stride) & later_layers
            backward = (dilated & later_layers) >> stride
            dilated = (dilated | forward | backward) & mask
    return component


@njit(cache=True, nogil=True)
def _find_throats(
    start: int,
    stop: int,
    grid_shape: tuple[int, int, int],
    components: _BlockMasks,
    component_starts: Int64Array,
    squared_distances: SquaredDistances,
    has_periodic_sides: bool,
) -> _UInt32Array:
    """List the links that start in the layers of blocks ``start`` to ``stop``.

    Returns:
        The columns of ``Throats``, with shape (column_count, link_count).
    """
    shape = squared_distances.shape
    _, height, width = grid_shape
    block_strides = (height * width, width, 1)
    voxel_strides = (shape[1] * shape[2], shape[2], 1)
    distances = squared_distances.ravel()
    bit_offsets = np.empty(64, np.int64)
    for bit in range(64):
        bit_offsets[bit] = bit // 16 * voxel_strides[0] + bit // 4 % 4 * voxel_strides[1] + bit % 4
    links = [(0, 0, 0, 0, 0, 0, 0) for _ in range(0)]  # an empty list whose type numba can infer

    for block in range(start * block_strides[0], stop * block_strides[0]):
        if component_starts[block] == component_starts[block + 1]:
            continue
        layer = block // block_strides[0]
        position = (layer, block // width % height, block % width)
        corner = BLOCK_SIZE * (
            layer * voxel_strides[0] + position[1] * voxel_strides[1] + position[2]
        )

        for component in range(component_starts[block], component_starts[block + 1]):
            node = component + BOUNDARY_NODE_COUNT
            mask = components[component]
            for axis in range(3):
                length = min(shape[axis] - BLOCK_SIZE * position[axis], BLOCK_SIZE)
                inlet_face = mask & _FIRST_LAYER_MASKS[0]
                if axis == 0 and layer == 0 and inlet_face:
                    area, total = _measure_face(inlet_face, distances, bit_offsets, corner, corner)
                    links.append((node, INLET, 0, 0, area, total, length))

                # The component's voxels in the last layer of the block, shifted to the first.
                face_shift = np.uint64((length - 1) * _BIT_STRIDES[axis])
                face = mask >> face_shift & _FIRST_LAYER_MASKS[axis]
                if not face:
                    continue

                near = corner + (length - 1) * voxel_strides[axis]
                is_last_block = position[axis] + 1 == grid_shape[axis]
                if is_last_block and axis == 0:
                    area, total = _measure_face(face, distances, bit_offsets, near, near)
                    links.append((node, OUTLET, 0, layer, area, total, length))
                elif not is_last_block or has_periodic_sides:
                    step = -position[axis] if is_last_block else 1
                    next_block = block + step * block_strides[axis]
                    far = corner + BLOCK_SIZE * step * voxel_strides[axis]
                    next_length = min(
                        shape[axis] - BLOCK_SIZE * (position[axis] + step), BLOCK_SIZE
                    )
                    double_length = length + next_length
                    for other in range(
                        component_starts[next_block], component_starts[next_block + 1]
                    ):
                        contact = face & components[other]
                        if contact and other != component:
                            area, total = _measure_face(contact, distances, bit_offsets, near, far)
                            target = other + BOUNDARY_NODE_COUNT
                            links.append((node, target, axis, layer, area, total, double_length))

    table = np.empty((_COLUMN_COUNT, len(links)), np.uint32)
    for index, link in enumerate(links):
        for column in range(_COLUMN_COUNT):
            table[column, index] = link[column]
    return table


@njit(cache=True)
def _measure_face(
    face: np.uint64,
    squared_distances: SquaredDistances,
    bit_offsets: Int64Array,
    near_corner: int,
    far_corner: int,
) -> tuple[int, int]:
    """Return the area of a face, and the sum of the squared distances on both of its sides.

    Args:
        face: The mask of the face, in the first layer of a block.
        squared_distances: The flattened distance transform.
        bit_offsets: The offset of each bit's voxel from the corner of its block.
        near_corner: The flat index of the corner of the layer on one side of the face.
        far_corner: The same on the other side.
    """
    area = 0
    total = 0
    while face:
        offset = bit_offsets[np.int64(trailing_zeros(face))]
        area += 1
        near_value = int(squared_distances[near_corner + offset])
        far_value = int(squared_distances[far_corner + offset])
        total += near_value + far_value
        face &= face - np.uint64(1)
    return area, total
