"""The training settings that ``learn()`` and the recipes share."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from lithoflow.errors import InputError
from lithoflow.micrograph.models.config import ArchitectureConfig, ScaleFactor
from lithoflow.settings import CommaSeparatedStrings, Seed, Settings

MIN_PATCH_SIZE = 8
"""The minimum edge length of a training patch, in low-resolution pixels."""


class DegradationConfig(Settings):
    """How a low-resolution input is synthesised from a high-resolution image without a pair."""

    blur: float = Field(0.6, ge=0, le=3)
    """Without pairs: the maximum Gaussian blur of an input patch, in low-resolution pixels."""

    noise: float = Field(0.15, ge=0, le=1)
    """Without pairs: the maximum noise of an input patch, in standard deviations of its image."""


class NetworkTrainingConfig(ArchitectureConfig, DegradationConfig):
    """The architecture of a network, its optimisation and its data augmentation."""

    side: Annotated[int, Field(ge=MIN_PATCH_SIZE)] | None = None
    """The patch size, in low-resolution pixels. By default 32 for images and 12 for volumes."""

    batch: PositiveInt = 8
    """The number of patches in a batch."""

    rate: PositiveFloat = 0.003
    """The initial learning rate of the cosine schedule."""

    steps: PositiveInt = 250
    """The number of batches in an epoch."""

    epochs: PositiveInt = 30
    """The number of epochs. The one with the lowest validation error gives the model."""

    variants: int = Field(6, ge=0, le=64)
    """Without pairs: the number of filtered, rotated and resized copies of each image."""

    generated: float = Field(1, ge=0, le=10)
    """Without pairs: the ratio of synthetic images to real images and their variants."""


class MicrographTrainingConfig(Settings):
    """The settings of ``train_model``."""

    seed: Seed = 0
    """The seed of all random choices."""

    scale: ScaleFactor | None = None
    """The scale factor: 2, 3 or 4. By default that of the ``init`` model, or else 4."""

    test: CommaSeparatedStrings = ()
    """The names of images to hold out whole for testing. By default, a strip of every image."""

    network: NetworkTrainingConfig = NetworkTrainingConfig()
    """The network's architecture and training hyperparameters."""

    realisations: NonNegativeInt = 0
    """CCSIM realisations of each training image. If positive, a second network also uses them."""

    def check_realisations(self, has_pairs: bool) -> None:
        """Raise an InputError if realisations are requested for measured pairs."""
        if self.realisations and has_pairs:
            raise InputError(
                f"realisations={self.realisations} cannot be combined with pairs, because a "
                "realisation has no measured low-resolution image. Set realisations=0."
            )
