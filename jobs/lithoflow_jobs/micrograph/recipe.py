"""The keys of the micrograph recipes, and the image files that they refer to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from lithoflow.errors import InputError
from lithoflow.io.paths import expand_globs
from lithoflow.micrograph.data.images import ImageReadOptions, list_micrograph_files
from lithoflow.micrograph.training.config import MicrographTrainingConfig
from lithoflow.micrograph.training.sources import (
    FileLoader,
    ImageSource,
    MicrographSource,
    SyntheticLoader,
)
from lithoflow.settings import CommaSeparated, InputPaths, MaxBadFraction, Seed, Settings
from lithoflow_jobs.recipe import Recipe

_MAX_SYNTHETIC_IMAGES = 1000

ImageShape = Annotated[tuple[PositiveInt, ...], CommaSeparated, Field(min_length=2, max_length=3)]


class SyntheticImagesConfig(Settings):
    """A data set of synthetic images."""

    images: int = Field(8, ge=1, le=_MAX_SYNTHETIC_IMAGES)
    """The number of images."""

    shape: ImageShape = (256, 256)
    """The size of each, in high-resolution pixels: two axes for images, or three for volumes."""


class MicrographDataConfig(ImageReadOptions):
    """The images of a recipe, or of ``lithoflow evaluate``."""

    seed: Seed = 0
    """The seed of the synthetic images."""

    data: InputPaths = ()
    """The high-resolution images: files, directories or glob patterns."""

    pairs: InputPaths = ()
    """Measured low-resolution images of the same regions, each named as its image in ``data``."""

    generated: SyntheticImagesConfig | None = None
    """Synthetic images, instead of ``data``."""

    max_bad_share: MaxBadFraction = 0.05
    """The largest fraction of the images that may be skipped as invalid."""

    def open_source(self) -> MicrographSource:
        """List the images, without reading them.

        Raises:
            InputError: If a file is missing, has no pair, or has the name of another.
        """
        if self.generated:
            images = _list_synthetic_images(self.generated, self.seed)
        else:
            images = _list_image_files(self.data, self.pairs)
        return MicrographSource(images, self, self.max_bad_share, bool(self.generated))

    def to_absolute_config(self) -> dict[str, Any]:
        """Return the settings with absolute paths, so that they are valid in any directory."""
        return self.model_dump(mode="json") | {
            "data": [str(path) for path in expand_globs(self.data)],
            "pairs": [str(path) for path in expand_globs(self.pairs)],
        }

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if self.generated and (self.data or self.pairs):
            raise ValueError(
                "generated= cannot be combined with data= or pairs=. To train on your own images, "
                "run micrograph/default."
            )
        if not self.generated and not self.data:
            raise ValueError("data is missing. Pass the high-resolution images as data=DIRECTORY.")
        return self


class MicrographRecipe(Recipe, MicrographDataConfig, MicrographTrainingConfig):
    """A recipe that trains a super-resolution model."""

    @model_validator(mode="after")
    def _check_realisations(self) -> Self:
        self.check_realisations(has_pairs=bool(self.pairs))
        return self


def _list_synthetic_images(config: SyntheticImagesConfig, seed: int) -> list[ImageSource]:
    """List images whose seeds differ from those of every other recipe seed."""
    first_seed = _MAX_SYNTHETIC_IMAGES * seed
    images = []
    for image_seed in range(first_seed, first_seed + config.images):
        name = f"generated {image_seed}"  # stored in the rows, so part of the data digest
        images.append(ImageSource(name, SyntheticLoader(name, image_seed, config.shape)))
    return images


def _list_image_files(data: Sequence[str], pairs: Sequence[str]) -> list[ImageSource]:
    """List the images, and match the pairs by name. A single pair may have any names."""
    image_paths = _index_files_by_name(data)
    pair_paths = _index_files_by_name(pairs)
    if len(image_paths) == len(pair_paths) == 1:
        pair_paths = dict(zip(image_paths, pair_paths.values(), strict=True))

    unmatched_names = sorted(image_paths.keys() ^ pair_paths.keys())
    if pair_paths and unmatched_names:
        path = (image_paths | pair_paths)[unmatched_names[0]]
        raise InputError(
            f"{path}: has no counterpart; expected data= and pairs= to contain images with the "
            "same names."
        )

    images = []
    for name, path in image_paths.items():
        pair_loader = FileLoader(str(pair_paths[name])) if pair_paths else None
        images.append(ImageSource(path.stem, FileLoader(str(path)), pair_loader))
    return images


def _index_files_by_name(patterns: Sequence[str]) -> dict[str, Path]:
    """Return the matching image files, keyed by their case-folded names without the suffix."""
    paths: dict[str, Path] = {}
    for path in list_micrograph_files(expand_globs(patterns)):
        if not path.is_file():
            raise InputError(f"{path}: no such file. Check the path.")
        existing_path = paths.setdefault(path.stem.casefold(), path)
        if existing_path != path:
            raise InputError(f"{path}: has the same name as {existing_path}. Rename one of them.")
    return paths
