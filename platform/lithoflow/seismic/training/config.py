"""The training settings that the recipes and ``learn()`` share."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lithoflow.seismic.models.config import ArchitectureConfig
from lithoflow.settings import CommaSeparated, CommaSeparatedStrings, Seed, Settings


def _wrap_number(value: object) -> object:
    return [value] if isinstance(value, int | float) else value


_NumberList = Annotated[list[NonNegativeFloat], CommaSeparated, BeforeValidator(_wrap_number)]


class NetworkTrainingConfig(ArchitectureConfig):
    """The architecture of a network, and the hyperparameters of its optimisation."""

    batch: PositiveInt = 4
    """Windows per batch, over all workers."""

    rate: PositiveFloat = 0.005
    """Learning rate. It has a cosine decay for ``compact``, and is constant for the others."""

    decay: NonNegativeFloat = 0.2
    """Weight decay of AdamW."""

    steps: PositiveInt = 200
    """Batches per epoch."""

    epochs: PositiveInt = 30
    """Number of epochs. The weights with the best validation mIoU are kept."""

    windows: PositiveInt = 3005
    """Size of the fixed set of windows that ``pyramid`` and ``control`` train on."""


class SeismicTrainingConfig(Settings):
    """The split, the network and the loss of a facies model."""

    seed: Seed = 0
    """Seed of the validation split and of the training."""

    test: CommaSeparatedStrings = ()
    """Labelled lines or sections to hold out and score, such as ``inline_130,xline_327``."""

    lines: PositiveInt = 128
    """Maximum number of lines to train on, evenly subsampled from the labelled lines."""

    network: NetworkTrainingConfig = NetworkTrainingConfig()
    """The network and its hyperparameters. Fine-tuning keeps the architecture of ``init``."""

    diagonals: bool = False
    """Whether to train on diagonal lines too. It requires densely labelled traces."""

    dice: _NumberList = Field([0.3], min_length=1)
    """Weight of the Dice loss. With several values, a search selects the best one."""

    search_epochs: PositiveInt | None = None
    """Epochs of each trial in the search for ``dice``. The default is ``network.epochs``."""
