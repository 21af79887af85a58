"""The data stages of the pipeline: preparing the images, and simulating realisations of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.paths import compute_digest, get_file_signature
from lithoflow.memory import require_memory
from lithoflow.micrograph.data.images import TrainingImage
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.micrograph.training.preparation import (
    ImageRegion,
    PreparationConfig,
    build_image_row,
    split_image_row,
)
from lithoflow.micrograph.training.sources import ImageSource, MicrographSource
from lithoflow.ml.executor import Executor, TaskResources
from lithoflow.ml.recorder import RunRecorder

_DRIVER_MEMORY_PER_FILE_BYTE = 16
_TASK_MEMORY_PER_FILE_BYTE = 64
_REALISATION_SIZE_FACTOR = 1.25  # relative to the source, which leaves a margin for rotation
_MAX_REALISATION_SIZE_BY_NDIM = {2: 1024, 3: 160}

SPLITS_KEY = "sides"
"""The stored key, in a run's ``data.json``, of the splits that a source file contributes to."""


class ImageInfo(NamedTuple):
    """The properties of a prepared image. The last two are None unless it has a measured pair."""

    source: ImageSource
    digest: str
    magnification: float | None
    correlation: float | None


@dataclass(frozen=True)
class MicrographDataset:
    """Prepared images.

    Attributes:
        regions: The regions of all images, in all splits.
        images: The properties of each image, by name.
        digest: The data digest.
    """

    regions: list[ImageRegion]
    images: dict[str, ImageInfo]
    digest: str

    def select_split(self, split: str) -> list[ImageRegion]:
        return [region for region in self.regions if region.split == split]

    def list_training_images(self, split: str) -> list[TrainingImage]:
        return [region.to_training_image() for region in self.select_split(split)]

    def describe_inputs(self) -> str:
        """Return a note on how the low-resolution images were obtained."""
        if not self.regions[0].is_measured_pair:
            return (
                "The low-resolution images are downsampled bicubically, so they are easier to "
                "super-resolve than measured ones."
            )

        magnifications = [info.magnification for info in self.images.values() if info.magnification]
        correlations = [info.correlation for info in self.images.values() if info.correlation]
        lowest = f"{min(magnifications):.3f}"
        highest = f"{max(magnifications):.3f}"
        magnification_range = lowest if lowest == highest else f"{lowest} to {highest}"
        return (
            f"The measured pairs have a magnification of {magnification_range} and a correlation "
            f"of at least {min(correlations):.3f}."
        )


def compute_inputs_digest(source: MicrographSource) -> str:
    """Return the ``inputs_digest`` of a run, which changes whenever a source file does."""
    paths = [path for image in source.images for path in image.list_files()]
    return compute_digest([get_file_signature(path) for path in paths])


def prepare_dataset(
    source: MicrographSource,
    scale: int,
    model: SuperResolutionModel | None,
    executor: Executor,
    recorder: RunRecorder,
) -> MicrographDataset:
    """Read, align and split the images, and record their lineage.

    Args:
        source: The images, with their splits.
        scale: The scale factor.
        model: A model for which the images must be valid inputs, if any.
        executor: Prepares the rows.
        recorder: Records the digests, the source files and any skipped images.

    Raises:
        InputError: If too many images are invalid, two are identical, or their number of
            dimensions differs from each other's or from the model's.
    """
    file_sizes = [path.stat().st_size for image in source.images for path in image.list_files()]
    require_memory(
        _DRIVER_MEMORY_PER_FILE_BYTE * sum(file_sizes), "Loading the images", "Use fewer images."
    )
    recorder.pin_inputs(compute_inputs_digest(source))

    stored_dataset = executor.build_dataset(
        "Preparing images",
        "data",
        build_image_row,
        source.images,
        PreparationConfig(source.read_options, scale),
        TaskResources(_TASK_MEMORY_PER_FILE_BYTE * max(file_sizes, default=0)),
        source.max_bad_fraction,
    )
    recorder.record_skipped_samples(list(stored_dataset.skip_reasons.values()))

    regions: list[ImageRegion] = []
    images: dict[str, ImageInfo] = {}
    name_by_digest: dict[str, str] = {}
    for row in stored_dataset.read_table().to_pylist():
        image = source.images[row["id"]]
        if row["digest"] in name_by_digest:
            raise InputError(
                f"{image.name} is the same image as {name_by_digest[row['digest']]}. Remove the "
                "duplicate."
            )
        name_by_digest[row["digest"]] = image.name

        regions += split_image_row(image, row)
        with prefix_errors(image.high_resolution.label):
            _check_region(regions[-1], regions[0], model)
        images[image.name] = ImageInfo(
            image, row["digest"], row.get("magnification"), row.get("correlation")
        )

    lineage = _describe_source_files(list(images.values()))
    recorder.record_dataset(stored_dataset.digest, stored_dataset.location, lineage)
    return MicrographDataset(regions, images, stored_dataset.digest)


def simulate_realisations(
    images: Sequence[TrainingImage], count_per_image: int, seed: int, executor: Executor
) -> list[TrainingImage]:
    """Simulate ``count_per_image`` CCSIM realisations of each training image."""
    seeds = np.random.default_rng(seed).integers(2**32, size=count_per_image * len(images))
    items = [(index % len(images), int(item_seed)) for index, item_seed in enumerate(seeds)]
    stored_dataset = executor.build_dataset(
        "Simulating realisations",
        "realisations",
        _build_realisation_row,
        items,
        images,
        TaskResources(),
    )
    return [
        TrainingImage(np.frombuffer(row["pixels"], np.float32).reshape(row["shape"]))
        for row in stored_dataset.read_table().to_pylist()
    ]


def _check_region(
    region: ImageRegion, first_region: ImageRegion, model: SuperResolutionModel | None
) -> None:
    ndim = region.high_resolution.ndim
    expected_ndim = first_region.high_resolution.ndim
    if ndim != expected_ndim:
        raise InputError(
            f"is {ndim}-D, but {first_region.name} is {expected_ndim}-D; expected only 2-D images "
            "or only 3-D volumes."
        )
    if model is not None:
        model.check_input(region.low_resolution)


def _describe_source_files(images: Sequence[ImageInfo]) -> list[dict[str, str]]:
    """Build the ``sources`` of ``data.json``: the high-resolution images, then their pairs."""
    entries = [
        {
            "path": info.source.high_resolution.label,
            "digest": info.digest,
            SPLITS_KEY: " ".join(info.source.splits),
        }
        for info in images
    ]
    for info in images:
        if info.source.low_resolution is not None:
            entries.append({"path": info.source.low_resolution.label, SPLITS_KEY: ""})
    return entries


def _build_realisation_row(
    item: tuple[int, int], images: Sequence[TrainingImage], thread_count: int
) -> dict[str, Any]:
    """Simulate one realisation, given the index of its source image and its seed."""
    # Deferred, so that training without realisations does not import numba.
    from lithoflow.micrograph.processing.ccsim.simulation import simulate

    image_index, seed = item
    source = images[image_index].high_resolution
    max_size = _MAX_REALISATION_SIZE_BY_NDIM[source.ndim]
    shape = [min(int(size * _REALISATION_SIZE_FACTOR), max_size) for size in source.shape]
    return {"pixels": simulate(source, shape, seed).pixels.tobytes(), "shape": shape}
