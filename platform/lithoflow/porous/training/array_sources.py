"""The samples that ``learn`` labels, chosen from arrays in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.data.sampling import plan_subvolumes
from lithoflow.porous.processing.plug import check_no_unmasked_plug
from lithoflow.porous.processing.sample_features import compute_image_digest
from lithoflow.porous.training.config import LabellingConfig
from lithoflow.porous.training.sources import SampleManifest, move_axis_first


@dataclass(frozen=True)
class ArraySample:
    """An image in memory, with one flow axis. It is simulated unless ``k_voxel2`` is given."""

    pore: BoolArray
    name: str
    group: int
    axis: int
    k_voxel2: float | None

    def get_metadata(self) -> dict[str, Any]:
        """Return the sample's columns of the data set."""
        metadata = {"image": self.name, "group": self.group, "axis": self.axis}
        if self.k_voxel2 is not None:
            metadata["k_voxel2"] = self.k_voxel2
        return metadata

    def load_image(self, scans: object) -> BoolArray:
        """Return the pore space."""
        return self.pore


def plan_scan_array(scan: BoolArray, config: LabellingConfig) -> SampleManifest:
    """Draw cubes from one scan, as a recipe does from a file."""
    scan = move_flow_axis_first(scan, 0)
    check_no_unmasked_plug(scan)
    cubes = plan_subvolumes(config.samples, [scan.shape], config.cut, config.axis, config.seed)
    return SampleManifest(
        samples=cubes,
        labelling=config,
        title="Cubes from an array",
        group_type="block",
        shapes={cubes[0].shape},
        scans=[np.packbits(scan, axis=2)],
    )


def plan_image_arrays(
    pores: Sequence[BoolArray] | BoolArray,
    k_voxel2: ArrayLike | None,
    groups: ArrayLike | None,
    config: LabellingConfig,
) -> SampleManifest:
    """Make a sample of each image along each axis in ``config.axis``.

    Args:
        pores: The images.
        k_voxel2: The measured permeability of each image. None simulates the images.
        groups: The group of each image. With None, only copies of an image are in one group.
        config: The axes and the solver settings.

    Raises:
        InputError: If an image is invalid, or ``k_voxel2`` or ``groups`` does not match ``pores``.
    """
    images = [move_flow_axis_first(pore, 0) for pore in pores]
    for image in images:
        check_no_unmasked_plug(image)

    labels: Sequence[float | None]
    if k_voxel2 is None:
        axes = list(dict.fromkeys(config.axis))
        labels = [None] * len(images)
    else:
        axes = [config.resolve_measured_axis()]
        labels = _validate_permeabilities(k_voxel2, len(images))

    if groups is None:
        oriented_images = (move_flow_axis_first(image, axes[0]) for image in images)
        groups = [compute_image_digest(image, image.shape) for image in oriented_images]
    # Any sortable value can name a group, but a table column cannot store every type.
    group_values = _validate_length("groups", np.asarray(groups), len(images))
    group_indices = np.unique(group_values, return_inverse=True)[1].tolist()

    samples = [
        ArraySample(image, f"pores[{index}]", group_indices[index], axis, labels[index])
        for index, image in enumerate(images)
        for axis in axes
    ]
    return SampleManifest(
        samples=samples,
        labelling=config,
        title="Arrays",
        group_type="group",
        shapes={move_axis_first(sample.pore.shape, sample.axis) for sample in samples},
        label_type="simulated_along_axis" if k_voxel2 is None else "measured_along_axis",
    )


def _validate_permeabilities(k_voxel2: ArrayLike, image_count: int) -> list[float]:
    values = _validate_length("k_voxel2", np.asarray(k_voxel2, float), image_count)
    for index, value in enumerate(values):
        if not (np.isfinite(value) and value > 0):
            raise InputError(
                f"k_voxel2[{index}] is {value:g}, which is not positive and finite. Omit the image."
            )
    return values.tolist()


def _validate_length(name: str, values: NDArray[Any], image_count: int) -> NDArray[Any]:
    if values.shape != (image_count,):
        raise InputError(
            f"{name} has shape {values.shape}; expected a value for each of the {image_count} "
            "images."
        )
    return values
