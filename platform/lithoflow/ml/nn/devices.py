"""The choice of a network's device and precision."""

import torch
from torch import Tensor, nn

# A smaller network is bound by kernel launches, not by arithmetic.
_MIN_MIXED_PRECISION_PARAMETERS = 500_000


def select_device() -> str:
    """Return "cuda" if a GPU is available, and otherwise "cpu"."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether a device has native bfloat16 instructions."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def should_use_mixed_precision(network: nn.Module) -> bool:
    """Return whether mixed precision speeds up training: for a large network on a recent GPU."""
    if any(isinstance(module, nn.Conv3d) for module in network.modules()):
        return False  # cuDNN's choice of kernel makes the 3-D CNN seven times slower in bfloat16.
    parameters = list(network.parameters())
    is_large = sum(map(Tensor.numel, parameters)) >= _MIN_MIXED_PRECISION_PARAMETERS
    return is_large and parameters[0].is_cuda and has_fast_bfloat16(parameters[0].device)


def run_in_mixed_precision(network: nn.Module, inputs: Tensor) -> Tensor:
    """Compute in bfloat16, whose range needs no loss scaling. Weights and outputs stay float32."""
    with torch.autocast(inputs.device.type, torch.bfloat16):
        outputs: Tensor = network(inputs)
    return outputs.float()
