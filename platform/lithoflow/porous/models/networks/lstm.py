"""A stacked LSTM on the slice sequences."""

from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat, PositiveInt

from lithoflow.ml.artifact import Arrays
from lithoflow.porous.models.base import ModelSettings, NetworkConfig, NetworkKind, PredictFunction

if TYPE_CHECKING:
    from torch import nn

SequenceName = Literal["porosity", "specific_surface", "euler"]

_INFERENCE_BATCH_SIZE = 64


class LstmConfig(NetworkConfig):
    """The ``lstm`` section of a recipe."""

    layers: PositiveInt = 2
    """Number of stacked LSTM layers."""
    hidden: PositiveInt = 32
    """Size of the hidden state."""
    dense: PositiveInt = 64
    """Width of the dense layer."""
    rates: dict[SequenceName, PositiveFloat] = {}  # noqa: RUF012
    """Learning rate of the LSTM on a single sequence, by sequence name. Overrides ``rate``."""
    steps: PositiveInt | None = None
    """Sequence length. Overrides ``sequence_steps``, and the length of a fine-tuned model."""


def build_network(settings: ModelSettings) -> nn.Module:
    """Build the network with random weights."""
    from lithoflow.porous.models.networks.lstm_module import LstmRegressor

    return LstmRegressor(
        len(settings["channels"]), settings["hidden"], settings["layers"], settings["dense"]
    )


def restore(settings: ModelSettings, weights: Arrays) -> PredictFunction:
    """Return the predict function of a trained network."""
    import torch

    from lithoflow.porous.models.networks.inference import restore_network

    # In double precision, a prediction depends on neither the batch nor the thread count.
    return restore_network(
        partial(build_network, settings), weights, torch.float64, _INFERENCE_BATCH_SIZE
    )


KIND = NetworkKind(
    input_type="sequences",
    restore=restore,
    build_network=build_network,
    default_config=LstmConfig(),
)
