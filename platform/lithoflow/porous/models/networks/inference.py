"""Inference with a torch network."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.nn.devices import select_device
from lithoflow.ml.nn.trainer import as_tensors
from lithoflow.porous.models.base import ModelInputs, PredictFunction


def restore_network(
    build_network: Callable[[], nn.Module], weights: Arrays, dtype: torch.dtype, batch_size: int
) -> PredictFunction:
    """Load ``weights`` into a network, on a GPU if available, and return its predict function."""
    with torch.device("meta"):
        network = build_network()
    network.load_state_dict(as_tensors(weights), assign=True)
    network = network.to(select_device(), dtype).eval()
    return partial(run_network, network, batch_size)


@torch.no_grad()
def run_network(network: nn.Module, batch_size: int, inputs: ModelInputs) -> Float64Array:
    """Apply ``network`` in batches, on the device and in the precision of its parameters."""
    parameter = next(network.parameters())
    outputs = []
    for start in range(0, len(inputs), batch_size):
        batch = torch.tensor(np.asarray(inputs[start : start + batch_size]))
        outputs.append(network(batch.to(parameter)))
    return torch.cat(outputs).cpu().double().numpy()
