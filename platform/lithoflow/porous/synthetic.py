"""Sphere packs made by sedimentation, after Meng, Jiang and Wu.

Spheres are released one by one. Each falls, and rolls over those below, until it rests on three
of them or on the floor. Axis 0 points up, and the box is periodic along the other two.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError
from lithoflow.memory import require_memory

Vector = tuple[float, float, float]

SPREAD = 0.2
ENLARGEMENT = 1.1
CONTACT_GAP = 0.004  # in radii of the moving sphere: anything nearer touches it
_STRIDE = 0.1  # in radii: the longest straight move while rolling
_MAX_MOVES = 20_000


def sphere_pack(
    shape: tuple[int, int, int],
    seed: int,
    *,
    diameter_voxels: float | None = None,
    enlarged_share: float = 0.5,
) -> NDArray[np.bool_]:
    """Return a sedimented pack as a boolean image in which True is pore.

    Diameters are uniform within 20% of ``diameter_voxels``, by default a fifth of the width but
    from 8 to 25. After settling, ``enlarged_share`` of the spheres grow by 10% in diameter, which
    takes the porosity from about 0.42 (none) to 0.26 (all). The image is cut from the bed clear of
    its floor and its top.

    >>> pore = sphere_pack((64, 48, 48), seed=1, diameter_voxels=12)
    >>> bool(0.3 < pore.mean() < 0.38)
    True

    Raises:
        InputError: if a setting is out of range, or the spheres do not fit the box.
    """
    if diameter_voxels is None:
        diameter_voxels = float(np.clip(min(shape[1:]) // 5, 8, 25))
    check_pack(shape, diameter_voxels, enlarged_share)
    rng = np.random.default_rng(seed)
    margin = 2 * diameter_voxels * (1 + SPREAD)
    centres, radii = sediment((shape[0] + 2 * margin, *shape[1:]), diameter_voxels, rng)
    radii[rng.random(len(radii)) < enlarged_share] *= ENLARGEMENT
    centres[:, 0] -= margin
    pore = np.ones(shape, dtype=np.bool_)
    _carve(pore, centres, radii)
    return pore


def check_pack(shape: tuple[int, int, int], diameter_voxels: float, enlarged_share: float) -> None:
    """Raise an InputError unless such a pack can be made."""
    if len(shape) != 3 or min(shape) < 1:
        raise InputError(f"A pack's shape is three positive sizes, not {shape}.")
    if not 0 <= enlarged_share <= 1:
        raise InputError(f"The enlarged share is from 0 to 1, not {enlarged_share}.")
    widest = min(shape[1:]) / (1 + SPREAD)
    if not 3 <= diameter_voxels <= widest:
        raise InputError(
            f"Spheres of {diameter_voxels:g} voxels do not suit a box of {shape[1]}x{shape[2]}. "
            f"Give a diameter from 3 to {math.floor(widest)} voxels, or a wider box."
        )
    require_memory(3 * math.prod(shape), f"A pack of shape {shape}", "Give a smaller shape.")


def sediment(
    box: Vector, diameter: float, rng: np.random.Generator
) -> tuple[Float64Array, Float64Array]:
    """Fill a box to at least its height; return the centres and radii in order of release."""
    mean_volume = math.pi / 6 * diameter**3 * (1 + SPREAD**2)
    count = math.ceil(0.64 * math.prod(box) / mean_volume)  # no random bed is denser than 0.64
    radii = diameter / 2 * rng.uniform(1 - SPREAD, 1 + SPREAD, count)
    centres = rng.random((count, 3)) * box
    _settle(centres, radii, float(box[1]), float(box[2]))
    return centres, radii


@njit(cache=True, nogil=True)
def _settle(centres: Float64Array, radii: Float64Array, width: float, depth: float) -> None:
    """Replace each release position by the place where that sphere comes to rest."""
    near = np.empty((1024, 4))
    normals = np.empty((64, 3))
    tops = np.zeros(len(radii) + 1)  # tops[n]: the height of the bed of the first n spheres
    for n, radius in enumerate(radii):
        at = (tops[n] + radius, centres[n, 1], centres[n, 2])
        leeway, count = 0.0, 0
        for _ in range(_MAX_MOVES):
            if leeway <= 0:
                count = _list_near(near, at, n, centres, radii, tops, width, depth)
                leeway = radius
            way = _steepest_way(normals, _list_contacts(normals, near[:count], at, radius))
            if way[0] == 0 or at[0] <= radius * (1 + CONTACT_GAP):
                break
            length = min(_STRIDE * radius, (radius - at[0]) / way[0])
            length = _free_length(near[:count], at, way, radius, length)
            at = (at[0] + length * way[0], at[1] + length * way[1], at[2] + length * way[2])
            leeway -= length
        centres[n, 0], centres[n, 1], centres[n, 2] = at[0], at[1] % width, at[2] % depth
        tops[n + 1] = max(tops[n], at[0] + radius)


@njit(inline="always")
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(inline="always")
def _from(sphere: Float64Array, at: Vector) -> Vector:
    return at[0] - sphere[0], at[1] - sphere[1], at[2] - sphere[2]


@njit(cache=True)
def _list_near(
    near: Float64Array,
    at: Vector,
    n: int,
    centres: Float64Array,
    radii: Float64Array,
    tops: Float64Array,
    width: float,
    depth: float,
) -> int:
    """List the periodic images that sphere n can meet within one radius of travel.

    A row is a centre and the distance between centres at contact.
    """
    count, skin = 0, radii[n] * (1 + 2 * _STRIDE)
    for other in range(n - 1, -1, -1):
        if tops[other + 1] < at[0] - radii[n] - skin:
            break
        contact = radii[n] + radii[other]
        reach = contact + skin
        x, y, z = centres[other, 0], centres[other, 1], centres[other, 2]
        if abs(x - at[0]) > reach:
            continue
        y += width * math.ceil((at[1] - reach - y) / width)
        z += depth * math.ceil((at[2] - reach - z) / depth)
        for i in range(math.floor((at[1] + reach - y) / width) + 1):
            for j in range(math.floor((at[2] + reach - z) / depth) + 1):
                if count < len(near):
                    near[count, 0], near[count, 1] = x, y + i * width
                    near[count, 2], near[count, 3] = z + j * depth, contact
                    count += 1
    return count


@njit(cache=True)
def _list_contacts(normals: Float64Array, near: Float64Array, at: Vector, radius: float) -> int:
    count = 0
    for sphere in near:
        offset = _from(sphere, at)
        squared = _dot(offset, offset)
        if squared < (sphere[3] + CONTACT_GAP * radius) ** 2 and count < len(normals):
            for axis in range(3):
                normals[count, axis] = offset[axis] / math.sqrt(squared)
            count += 1
    return count


@njit(cache=True)
def _steepest_way(normals: Float64Array, count: int) -> Vector:
    """Return the steepest unit direction that enters no contact, or zero if there is none.

    It is straight down, along one contact, or along the groove between two.
    """
    best = (0.0, 0.0, 0.0)
    for i in range(-1, count):
        for j in range(-1, max(i, 0)):
            a, b = normals[max(i, 0)], normals[max(j, 0)]
            if i < 0:
                way = (-1.0, 0.0, 0.0)
            elif j < 0:
                way = (a[0] * a[0] - 1, a[0] * a[1], a[0] * a[2])
            else:
                rise = a[1] * b[2] - a[2] * b[1]
                way = (
                    -rise * rise,
                    -rise * (a[2] * b[0] - a[0] * b[2]),
                    -rise * (a[0] * b[1] - a[1] * b[0]),
                )
            size = math.sqrt(_dot(way, way)) + 1e-300
            way = (way[0] / size, way[1] / size, way[2] / size)
            allowed = way[0] < best[0] - 1e-9
            for normal in normals[:count]:
                allowed &= _dot(way, (normal[0], normal[1], normal[2])) > -1e-9
            if allowed:
                best = way
    return best


@njit(cache=True)
def _free_length(
    near: Float64Array, at: Vector, way: Vector, radius: float, length: float
) -> float:
    """Shorten a straight move so that it ends at the first new contact."""
    for sphere in near:
        offset = _from(sphere, at)
        approach = -_dot(offset, way)
        discriminant = approach**2 - _dot(offset, offset) + sphere[3] ** 2
        if approach > 1e-6 * radius and discriminant > 0:
            length = min(length, approach - math.sqrt(discriminant))
    return length


@njit(cache=True, nogil=True)
def _carve(pore: NDArray[np.bool_], centres: Float64Array, radii: Float64Array) -> None:
    """Make solid each voxel whose centre lies in a sphere."""
    height, width, depth = pore.shape
    for n, radius in enumerate(radii):
        x, y, z = centres[n, 0] - 0.5, centres[n, 1] - 0.5, centres[n, 2] - 0.5
        for i in range(max(math.ceil(x - radius), 0), min(math.floor(x + radius) + 1, height)):
            for j in range(math.ceil(y - radius), math.floor(y + radius) + 1):
                squared = radius**2 - (i - x) ** 2 - (j - y) ** 2
                if squared > 0:
                    row, half = pore[i, j % width], math.sqrt(squared)
                    for k in range(math.ceil(z - half), math.floor(z + half) + 1):
                        row[k % depth] = False
