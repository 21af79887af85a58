"""The functions that every field provides: ``read``, ``generate`` and ``learn``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.errors import InputError, prefix_errors
from lithoflow.micrograph.data.images import ImageReadOptions, Micrograph
from lithoflow.micrograph.data.images import read_micrograph as read
from lithoflow.micrograph.synthetic import generate_micrograph
from lithoflow.micrograph.training.config import MicrographTrainingConfig
from lithoflow.micrograph.training.sources import ImageSource, InMemoryLoader, MicrographSource
from lithoflow.ml.model import Model

__all__ = ["generate", "learn", "read"]

type Images = Micrograph | NDArray[Any] | Sequence[Micrograph | NDArray[Any]]


class _LearnSettings(ImageReadOptions, MicrographTrainingConfig):
    """The keyword arguments of ``learn``."""


def generate(seed: int = 0, shape: Sequence[int] = (256, 256)) -> Micrograph:
    """Generate a synthetic micrograph of grains, with dark pores.

    Args:
        seed: Determines the geometry, grain size, contrast, blur and noise level.
        shape: The size in pixels: two axes for an image, or three for a volume.

    Returns:
        A micrograph with uint8 pixels and no pixel size.

    Raises:
        InputError: If a size is not positive.
    """
    if min(shape, default=0) < 1:
        raise InputError(f"shape={tuple(shape)}: expected positive sizes, such as (256, 256).")
    return generate_micrograph(seed, shape)


def learn(sharp: Images, pairs: Images = (), **settings: Any) -> Model:
    """Train a super-resolution model in this process, with the pipeline of the recipes.

    Args:
        sharp: One or several high-resolution images, all 2-D or all 3-D. They are named
            ``"image 0"``, ``"image 1"`` and so on.
        pairs: A measured low-resolution image for each of them, in the same order. By default,
            the inputs are synthesised by blurring and downsampling.
        **settings: The keys ``scale``, ``network``, ``test``, ``realisations``, ``seed``,
            ``pixel_size`` and ``bar`` of the recipe ``micrograph/default``.

    Returns:
        The model. Its ``scores`` are those of a strip of every image, or of the images named in
        ``test``, which are held out from training.

    Raises:
        InputError: If a setting or an image is invalid, two images are identical, or a pair
            cannot be aligned.
    """
    # Deferred, so that read() and generate() do not import torch.
    from lithoflow.micrograph.training.pipeline import train_model
    from lithoflow.ml.local_executor import LocalExecutor
    from lithoflow.ml.recorder import NullRecorder

    config = _LearnSettings.parse(settings)
    source = _build_source(_to_micrographs(sharp, config), _to_micrographs(pairs, config), config)
    result = train_model(source, config, LocalExecutor(), NullRecorder())
    return Model(result.predictor, dict(result.evaluation.metrics))


def _to_micrographs(images: Images, options: ImageReadOptions) -> list[Micrograph]:
    if isinstance(images, Micrograph | np.ndarray):
        images = [images]
    with prefix_errors("An image"):
        return [options.to_micrograph(image) for image in images]


def _build_source(
    images: Sequence[Micrograph], pairs: Sequence[Micrograph], options: ImageReadOptions
) -> MicrographSource:
    """Check that the images belong together, and name them by their position."""
    ndims = sorted({image.pixels.ndim for image in images})
    if len(ndims) != 1:
        contents = "both images and volumes" if images else "no images"
        raise InputError(f"sharp has {contents}; expected only 2-D images or only 3-D volumes.")
    if len(pairs) not in (0, len(images)):
        raise InputError(
            f"pairs has {len(pairs)} images; expected none, or one for each of the {len(images)} "
            "in sharp."
        )

    sources = []
    for index, image in enumerate(images):
        name = f"image {index}"
        pair_loader = InMemoryLoader(f"pair {index}", pairs[index]) if pairs else None
        sources.append(ImageSource(name, InMemoryLoader(name, image), pair_loader))
    return MicrographSource(sources, options)
