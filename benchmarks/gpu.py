"""GPU timings without Ray: the solver, and a training step of each large published network."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

from hardware import measure_kernel_rate
from lithoflow.arithmetic import ceil_div
from lithoflow.micrograph.models.published import PublishedNetwork
from lithoflow.ml.nn.devices import run_in_mixed_precision
from lithoflow.porous import permeability, sphere_pack
from lithoflow.porous.models.registry import NETWORK_KINDS
from lithoflow.seismic.models.pyramid_unet import PyramidUNet
from rocks import read_rock_scan
from timing import measure_best_time

STEPS_PER_TIMING = 3


class NetworkCase(NamedTuple):
    """A network, the shape of one input sample, and the batch size of its recipe."""

    build_network: Callable[[], torch.nn.Module]
    sample_shape: tuple[int, ...]
    batch_size: int


def make_regressor_builder(kind, **settings):
    """Return a function that builds a permeability network with four layers."""
    return partial(
        NETWORK_KINDS[kind].build_network, {"channels": range(3), "layers": 4} | settings
    )


NETWORK_CASES = {
    "deepore_lstm": NetworkCase(
        make_regressor_builder("lstm", hidden=4096, dense=2048), (256, 3), 32
    ),
    "packs_lstm": NetworkCase(
        make_regressor_builder("lstm", hidden=2048, dense=2048), (400, 3), 16
    ),
    "deepore_cnn3d": NetworkCase(
        make_regressor_builder("cnn3d", filters=16, dense=128), (1, 256, 256, 256), 8
    ),
    "f3_pyramid": NetworkCase(partial(PyramidUNet, 6), (256, 255), 16),
    "enlarger": NetworkCase(partial(PublishedNetwork, 2, 4), (12, 12), 64),
}


def measure_solver():
    """Compare the result and the time of the GPU with those of the CPU."""
    images = {
        "pack_400x128x128": sphere_pack((400, 128, 128), 0),
        "deepore_256": read_rock_scan("deepore"),
        "berea_400": read_rock_scan("berea"),
    }
    results = {"kernel": measure_kernel_rate(sphere_pack((400, 400, 400), 0), "periodic", "cuda")}
    for name, pore in images.items():
        solve_on_gpu = partial(permeability, pore, device="cuda")
        solve_on_cpu = partial(permeability, pore, device="cpu")
        results[name] = {
            "difference": solve_on_gpu().k_voxel2 / solve_on_cpu().k_voxel2 - 1,
            "cuda_s": measure_best_time(solve_on_gpu, 2),
            "cpu_s": measure_best_time(solve_on_cpu, 2),
        }
    return results


def time_training_step(network, batch_shape, use_mixed_precision):
    """Return the seconds of one optimiser step on a random batch."""
    optimiser = torch.optim.Adam(network.parameters())
    inputs = torch.randn(batch_shape, device="cuda")
    forward = partial(run_in_mixed_precision, network) if use_mixed_precision else network

    def run_steps():
        for _ in range(STEPS_PER_TIMING):
            optimiser.zero_grad()
            forward(inputs).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        torch.cuda.synchronize()

    return measure_best_time(run_steps, 3) / STEPS_PER_TIMING


def measure_training():
    """Time each network on its full batch, and on the batch of one of 8 or 64 workers."""
    results = {}
    for name, (build_network, sample_shape, batch_size) in NETWORK_CASES.items():
        network = build_network().cuda()
        worker_batch_sizes = sorted({batch_size, ceil_div(batch_size, 8), 1})
        results[name] = {
            "weights": sum(parameter.numel() for parameter in network.parameters()),
            "single_s": time_training_step(network, (batch_size, *sample_shape), False),
            "mixed_s": {
                size: time_training_step(network, (size, *sample_shape), True)
                for size in worker_batch_sizes
            },
        }
    return results


def main():
    benchmarks = {"solver": measure_solver, "training": measure_training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=benchmarks)
    print(json.dumps(benchmarks[parser.parse_args().part]()))


if __name__ == "__main__":
    main()
