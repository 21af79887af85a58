"""The settings that define a facies network, and the metadata stored with a trained one.

The field names of these classes are the keys of ``model.json``.
"""

from typing import Annotated, Literal

from pydantic import Field

from lithoflow.settings import Settings

NetworkKind = Literal["compact", "pyramid", "control"]


class ArchitectureConfig(Settings):
    """The type and size of a facies network."""

    kind: NetworkKind = "compact"
    """``compact`` (two small U-Nets), ``pyramid`` (the published U-Net with pyramid pooling) or
    ``control`` (the published U-Net without it)."""

    filters: Annotated[int, Field(ge=4, le=256)] = 24
    """Number of channels in the first level of the U-Net."""

    window: Annotated[int, Field(ge=16, le=1024, multiple_of=16)] = 256
    """Size of the square input window of ``pyramid`` and ``control``, in traces and samples."""

    @property
    def is_published(self) -> bool:
        """Whether the network is trained and applied as published.

        That means sliding windows, a constant learning rate, and prediction along one direction,
        without calibration or Viterbi decoding.
        """
        return self.kind != "compact"


class ModelMetadata(Settings):
    """Everything that a facies model stores besides arrays."""

    layers: ArchitectureConfig
    """The architecture of the network. The key does not refer to geological layers."""

    classes: list[int]
    """The class value of each network output."""

    samples: int
    """Samples per trace in the training data."""

    times_ms: tuple[float, float] | None
    """The times of the first and the last sample in the training data, if known."""

    temperature: float = 1
    """The temperature that calibrates the class probabilities."""
