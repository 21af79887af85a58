"""The types that every permeability model shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.lazy_array import LazyArray
from lithoflow.ml.selection.search_space import SearchSpace
from lithoflow.settings import Settings

if TYPE_CHECKING:
    from torch import nn

ModelInputs = Float64Array | LazyArray
"""An array of shape (samples, steps, channels), or lazily loaded images."""

ModelSettings = dict[str, Any]
"""A model's ``kind``, input ``channels`` and hyperparameters; ``model`` in ``model.json``."""

PredictFunction = Callable[[Any], Float64Array]
"""Maps scaled inputs to outputs of shape (samples,), or (samples, 2) with the log of each std."""

InputType = Literal["sequences", "traits", "voxels", "midplanes"]
"""What a model reads: slice sequences, pore-network traits, the image, or mid-plane maps."""


class NetworkConfig(Settings):
    """The optimisation settings of any network."""

    batch: PositiveInt = 32
    """Batch size, summed over all workers."""
    rate: PositiveFloat = 0.005
    """Initial learning rate."""
    schedule: Literal["cosine", "steps"] = "cosine"
    """Rate decay. ``steps`` scales by 0.1, 0.05, 0.025, 0.01 at epochs 50, 150, 250, 350."""
    epochs: PositiveInt = 80
    """Number of epochs."""


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """A model's entry in the registry.

    Attributes:
        input_type: What the model reads from a sample.
        restore: Builds the predict function from the settings and the fitted arrays.
    """

    input_type: InputType
    restore: Callable[[ModelSettings, Arrays], PredictFunction]

    @property
    def reads_images(self) -> bool:
        """Whether the model needs a sample's image, and not only its row of features."""
        return self.input_type in ("voxels", "midplanes")


@dataclass(frozen=True, kw_only=True)
class SearchedKind(ModelKind):
    """A model of the slice sequences, fitted in one call, whose hyperparameters are searched.

    Attributes:
        fit: Maps the settings, scaled inputs, scaled targets and a seed to the fitted arrays.
        search_space: The hyperparameters, in the order in which they are drawn.
        seed_index: Part of the search's seed. It is unique, and a change changes the candidates.
    """

    input_type: InputType = "sequences"
    fit: Callable[[ModelSettings, Float64Array, Float64Array, int], Arrays]
    search_space: SearchSpace
    seed_index: int


@dataclass(frozen=True, kw_only=True)
class NetworkKind(ModelKind):
    """A model that is trained by gradient descent.

    Attributes:
        build_network: Builds the untrained network from the settings.
        default_config: The hyperparameters, unless the recipe has a section named after the kind.
    """

    build_network: Callable[[ModelSettings], nn.Module]
    default_config: NetworkConfig


def split_mean_and_std(outputs: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Split the outputs of a ``PredictFunction``. Without a second column, every std is 1."""
    if outputs.ndim == 1:
        return outputs, np.ones_like(outputs)
    return outputs[:, 0], np.exp(outputs[:, 1])


def flatten_samples(inputs: Float64Array) -> Float64Array:
    """Reshape ``inputs`` to one row for each sample."""
    return inputs.reshape(len(inputs), -1)
