"""The inputs of training and evaluation, and their assignment to splits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lithoflow.errors import InputError
from lithoflow.micrograph.data.images import ImageReadOptions, Micrograph
from lithoflow.micrograph.synthetic import generate_micrograph
from lithoflow.ml.selection.splits import SPLIT_NAMES
from lithoflow.settings import suggest_name

_MAX_SUGGESTED_NAMES = 20


@dataclass(frozen=True)
class ImageLoader(ABC):
    """Provides one image, in whichever process prepares it.

    Attributes:
        label: Identifies the image in error messages and in a run's lineage.
    """

    label: str

    @abstractmethod
    def load_image(self, options: ImageReadOptions) -> Micrograph:
        """Return the image, or raise an InputError if it is invalid."""

    def list_files(self) -> list[Path]:
        """List the files that ``load_image`` reads."""
        return []


@dataclass(frozen=True)
class FileLoader(ImageLoader):
    """Reads the file whose path is the label."""

    def load_image(self, options: ImageReadOptions) -> Micrograph:
        return options.read_file(Path(self.label))

    def list_files(self) -> list[Path]:
        return [Path(self.label)]


@dataclass(frozen=True)
class InMemoryLoader(ImageLoader):
    """Returns an image that has already been validated and cropped."""

    image: Micrograph

    def load_image(self, options: ImageReadOptions) -> Micrograph:
        return self.image


@dataclass(frozen=True)
class SyntheticLoader(ImageLoader):
    """Generates a synthetic image."""

    seed: int
    shape: Sequence[int]

    def load_image(self, options: ImageReadOptions) -> Micrograph:
        return generate_micrograph(self.seed, self.shape)


@dataclass(frozen=True)
class ImageSource:
    """One item of a data set: a high-resolution image, with its measured pair if it has one.

    Attributes:
        name: The name by which ``test=`` selects the image.
        splits: The splits among which the image is divided, in order along its longest axis.
    """

    name: str
    high_resolution: ImageLoader
    low_resolution: ImageLoader | None = None
    splits: Sequence[str] = SPLIT_NAMES

    def list_files(self) -> list[Path]:
        """List the files of the high-resolution image, then those of its pair."""
        pair_files = self.low_resolution.list_files() if self.low_resolution else []
        return self.high_resolution.list_files() + pair_files


@dataclass(frozen=True)
class MicrographSource:
    """The images of a training or evaluation run.

    Attributes:
        read_options: How files are read.
        max_bad_fraction: The largest fraction of the images that may be skipped as invalid.
        is_synthetic: Whether the images are generated, which the notes of the run state.
    """

    images: Sequence[ImageSource]
    read_options: ImageReadOptions
    max_bad_fraction: float = 0
    is_synthetic: bool = False

    @property
    def has_pairs(self) -> bool:
        return any(image.low_resolution for image in self.images)


def assign_splits(source: MicrographSource, test_names: Sequence[str]) -> MicrographSource:
    """Hold out whole images for testing, and divide the others into training and validation.

    Args:
        source: The images.
        test_names: The names of the test images, in any letter case and with or without a file
            suffix. If empty, every image contributes a strip to every split.

    Raises:
        InputError: If a name matches no image, or no image remains for training.
    """
    if not test_names:
        return source

    image_names = [image.name.casefold() for image in source.images]
    selected_names = set()
    for name in map(str.casefold, test_names):
        selected_names.add(name if name in image_names else Path(name).stem)

    unknown_names = sorted(selected_names - set(image_names))
    if unknown_names:
        suggestion = suggest_name(unknown_names[0], image_names[:_MAX_SUGGESTED_NAMES])
        raise InputError(f"test={unknown_names[0]} names no image. {suggestion}")
    if selected_names == set(image_names):
        raise InputError(
            f"test={','.join(test_names)} holds out every image; expected at least one to remain "
            "for training."
        )

    images = [
        replace(image, splits=("test",) if name in selected_names else ("train", "validation"))
        for name, image in zip(image_names, source.images, strict=True)
    ]
    return replace(source, images=images)
