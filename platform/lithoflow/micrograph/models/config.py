"""The settings that define a super-resolution model. Their keys are stored in ``model.json``."""

from typing import Annotated, Literal

from pydantic import Field

from lithoflow.settings import Settings

ScaleFactor = Annotated[int, Field(ge=2, le=4)]


class ArchitectureConfig(Settings):
    """The architecture of a super-resolution network."""

    kind: Literal["compact", "published"] = "compact"
    """``compact`` is lithoflow's low-resolution residual network; ``published`` is Zhong's."""

    filters: Annotated[int, Field(ge=4, le=256)] = 32
    """The number of channels in each hidden layer."""

    layers: Annotated[int, Field(ge=2, le=64, multiple_of=2)] | None = None
    """An even layer count. By default 12 (``compact``; 4 for volumes) or 20 (``published``)."""

    activation: Literal["relu", "softplus"] = "relu"
    """The activation function of the ``published`` network."""


class ModelMetadata(Settings):
    """The contents of ``settings`` in a model's ``model.json``."""

    layers: ArchitectureConfig
    """The whole architecture, not only its depth. The key is a stored name."""

    dimensions: Literal[2, 3]
    """2 for a model of images, and 3 for a model of volumes."""

    scale: ScaleFactor
    """The ratio of the output size to the input size, along each axis."""
