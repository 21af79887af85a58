"""Selection of the samples to label: generated packs, or cubes cut from scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.io.paths import StoredRepr
from lithoflow.porous.data.scans import PackedPoreSpace, unpack_block
from lithoflow.porous.processing.lbm.connectivity import Sides
from lithoflow.porous.synthetic import check_pack_settings, sphere_pack
from lithoflow.settings import CommaSeparated, Seed, Settings, Shape

DEFAULT_CUBE_SIZE = 64
MIN_CUBE_SIZE = 16
MIN_BLOCK_COUNT = 8

# The minimum block size relative to the cube size, in order of preference.
_BLOCK_SIZE_FACTORS = (1.5, 1.0)

# A fit to simulated packs: k = coefficient * diameter^2 * exp(exponent * enlarged_fraction).
_PERMEABILITY_COEFFICIENT = 1.44e-3
_PERMEABILITY_EXPONENT = -1.52
_FRACTION_CANDIDATE_COUNT = 64


class PackRanges(Settings):
    """The distributions from which generated packs are drawn."""

    shape: Shape = (96, 64, 64)
    """The shape of each pack in voxels. Axis 0 is vertical, and is the flow axis."""

    diameter_voxels: Annotated[tuple[float, float], CommaSeparated] = (8, 24)
    """The range of the mean sphere diameter. It is log-uniform unless ``k_voxel2`` is set."""

    enlarged_share: Annotated[tuple[float, float], CommaSeparated] = (0.2, 0.9)
    """The range of the fraction of spheres that are enlarged by 10%, drawn uniformly."""

    k_voxel2: Annotated[tuple[PositiveFloat, PositiveFloat], CommaSeparated] | None = None
    """If set, diameters are chosen so that the permeability is about uniform over this range."""


class SubvolumeConfig(Settings):
    """How cubes are cut from scans."""

    size: int | None = Field(None, ge=MIN_CUBE_SIZE)
    """The edge length of a cube in voxels. By default 64, reduced down to 16 for small scans."""

    gap: int = Field(4, ge=0)
    """The distance in voxels between the blocks from which the cubes are cut."""


class SamplingConfig(Settings):
    """How many samples to label, and how to cut and simulate them."""

    seed: Seed = 0
    """The seed of the sampling, the split and the training."""

    samples: int = Field(1000, ge=20, le=1_000_000)
    """The number of samples to draw. Every row of a measurement table is used regardless."""

    cut: SubvolumeConfig = SubvolumeConfig()
    """How cubes are cut from scans."""

    sides: Sides = "wall"
    """The lateral boundary condition of the simulation and of the pore network estimate."""


class Sample(Protocol):
    """A description of an image, from which any worker can generate or read it."""

    @property
    def axis(self) -> int | None:
        """The flow axis, or None for the mean over all three."""

    def get_metadata(self) -> dict[str, Any]:
        """Return the sample's data-set columns: at least ``group``, and ``k_voxel2`` if known."""

    def load_image(self, scans: Sequence[PackedPoreSpace]) -> NDArray[Any]:
        """Generate or read the image. ``scans`` are those that sub-volumes refer to."""


class StoredSample(Sample, Protocol):
    """A sample that a resumable run identifies by its description."""

    def to_stored_repr(self) -> StoredRepr:
        """Return the text that is hashed into ``inputs_digest``. It must never change."""


@dataclass(frozen=True)
class PackSample:
    """The arguments of a generated pack. Packs are independent, so each is its own group."""

    group: int
    shape: tuple[int, int, int]
    seed: int
    diameter_voxels: float
    enlarged_fraction: float
    axis: int = 0

    def get_metadata(self) -> dict[str, Any]:
        return {
            "group": self.group,
            "shape": self.shape,
            "seed": self.seed,
            "diameter_voxels": self.diameter_voxels,
            "enlarged_share": self.enlarged_fraction,
            "axis": self.axis,
        }

    def load_image(self, scans: Sequence[PackedPoreSpace]) -> BoolArray:
        return sphere_pack(
            self.shape,
            self.seed,
            diameter_voxels=self.diameter_voxels,
            enlarged_share=self.enlarged_fraction,
        )

    def to_stored_repr(self) -> StoredRepr:
        return StoredRepr(
            "Pack",
            group=self.group,
            shape=self.shape,
            seed=self.seed,
            diameter_voxels=self.diameter_voxels,
            enlarged_share=self.enlarged_fraction,
            axis=self.axis,
        )


@dataclass(frozen=True)
class SubvolumeSample:
    """A cube of a scan. Its group is the index of the block that contains it."""

    group: int
    shape: tuple[int, int, int]
    scan_index: int
    corner: tuple[int, ...]
    axis: int

    def get_metadata(self) -> dict[str, Any]:
        return {
            "group": self.group,
            "shape": self.shape,
            "scan": self.scan_index,
            "corner": self.corner,
            "axis": self.axis,
        }

    def load_image(self, scans: Sequence[PackedPoreSpace]) -> BoolArray:
        region = tuple(
            slice(start, start + size) for start, size in zip(self.corner, self.shape, strict=True)
        )
        return unpack_block(scans[self.scan_index], region)

    def to_stored_repr(self) -> StoredRepr:
        return StoredRepr(
            "Subvolume",
            group=self.group,
            shape=self.shape,
            scan=self.scan_index,
            corner=self.corner,
            axis=self.axis,
        )


class _Block(NamedTuple):
    """A box in a scan, with a start and a stop on each axis."""

    scan_index: int
    intervals: tuple[tuple[int, int], ...]


def plan_packs(count: int, ranges: PackRanges, seed: int) -> list[PackSample]:
    """Draw ``count`` packs from ``ranges``. A larger ``count`` extends the same sequence.

    Raises:
        InputError: If a pack at either end of the ranges cannot be generated.
    """
    for diameter, fraction in zip(ranges.diameter_voxels, ranges.enlarged_share, strict=True):
        check_pack_settings(ranges.shape, diameter, fraction)

    packs = []
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        # These two draws are made even with k_voxel2, because the later draws depend on them.
        diameter = float(np.exp(rng.uniform(*np.log(sorted(ranges.diameter_voxels)))))
        fraction = rng.uniform(min(ranges.enlarged_share), max(ranges.enlarged_share))
        if ranges.k_voxel2:
            target_k_voxel2 = rng.uniform(min(ranges.k_voxel2), max(ranges.k_voxel2))
            diameter, fraction = _draw_pack_for_permeability(target_k_voxel2, ranges, rng)
        pack_seed = int(rng.integers(2**62))
        packs.append(PackSample(index, ranges.shape, pack_seed, diameter, fraction))
    return packs


def plan_subvolumes(
    count: int,
    shapes: Sequence[tuple[int, ...]],
    config: SubvolumeConfig,
    axes: Sequence[int],
    seed: int,
) -> list[SubvolumeSample]:
    """Draw cubes evenly from disjoint blocks of the scans.

    Cubes overlap only within a block, so a split by block assigns each voxel to one split.

    Args:
        count: The number of cubes to draw. Duplicates are removed, so fewer may be returned.
        shapes: The shape of each scan.
        config: The cube size and the gap between blocks.
        axes: The flow axes from which each cube draws one.
        seed: The random seed.

    Raises:
        InputError: If the scans contain fewer than ``MIN_BLOCK_COUNT`` blocks.
    """
    size, blocks = _partition_scans(shapes, config)
    rng = np.random.default_rng(seed)
    block_order = rng.permutation(len(blocks)).tolist()

    cubes = []
    for index in range(count):
        group = block_order[index % len(blocks)]
        block = blocks[group]
        corner = tuple(int(rng.integers(start, stop - size + 1)) for start, stop in block.intervals)
        axis = int(rng.choice(axes))
        cubes.append(SubvolumeSample(group, (size, size, size), block.scan_index, corner, axis))
    return list(dict.fromkeys(cubes))


def _draw_pack_for_permeability(
    k_voxel2: float, ranges: PackRanges, rng: np.random.Generator
) -> tuple[float, float]:
    """Draw a diameter and an enlarged fraction within ``ranges`` that best give ``k_voxel2``."""
    fractions = rng.uniform(
        min(ranges.enlarged_share), max(ranges.enlarged_share), size=_FRACTION_CANDIDATE_COUNT
    )
    k_per_squared_diameter = _PERMEABILITY_COEFFICIENT * np.exp(_PERMEABILITY_EXPONENT * fractions)
    exact_diameters = np.sqrt(k_voxel2 / k_per_squared_diameter)
    diameters = exact_diameters.clip(min(ranges.diameter_voxels), max(ranges.diameter_voxels))
    best_index = np.argmin(np.abs(exact_diameters - diameters))
    return float(diameters[best_index]), float(fractions[best_index])


def _partition_scans(
    shapes: Sequence[tuple[int, ...]], config: SubvolumeConfig
) -> tuple[int, list[_Block]]:
    """Return the largest permitted cube size that gives enough blocks, and those blocks."""
    min_scan_size = min(min(shape) for shape in shapes)
    sizes = [config.size] if config.size else range(DEFAULT_CUBE_SIZE, MIN_CUBE_SIZE - 1, -1)
    for size, factor in product(sizes, _BLOCK_SIZE_FACTORS):
        blocks = _list_blocks(shapes, size * factor, config.gap)
        if size <= min_scan_size and len(blocks) >= MIN_BLOCK_COUNT:
            return size, blocks

    distinct_shapes = ", ".join(map(str, dict.fromkeys(shapes)))
    size_hint = ", or a smaller cut.size" if config.size else ""
    raise InputError(
        f"Scans of shape {distinct_shapes} do not contain the {MIN_BLOCK_COUNT} disjoint blocks of "
        f"{sizes[-1]} voxels that a split requires. Use larger or more scans{size_hint}."
    )


def _list_blocks(shapes: Sequence[tuple[int, ...]], min_size: float, gap: int) -> list[_Block]:
    """Divide each scan into blocks that are ``gap`` voxels apart."""
    blocks = []
    for scan_index, shape in enumerate(shapes):
        intervals_by_axis = [_split_axis(length, min_size, gap) for length in shape]
        for intervals in product(*intervals_by_axis):
            blocks.append(_Block(scan_index, intervals))
    return blocks


def _split_axis(length: int, min_size: float, gap: int) -> list[tuple[int, int]]:
    """Return as many (start, stop) intervals of ``min_size`` or more as fit, and at least one."""
    interval_count = max(int((length + gap) // (min_size + gap)), 1)
    edges = [(length + gap) * index // interval_count for index in range(interval_count + 1)]
    return [(start, stop - gap) for start, stop in pairwise(edges)]
