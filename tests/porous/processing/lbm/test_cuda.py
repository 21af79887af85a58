"""The CUDA kernels: in numba's simulator, compiled to PTX, and on a GPU if there is one."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.porous import permeability
from lithoflow.porous.processing.lbm.devices import is_cuda_available, is_cuda_installed
from lithoflow.porous.processing.lbm.lattice import CollisionCoefficients

requires_numba_cuda = pytest.mark.skipif(
    not is_cuda_installed(), reason="numba-cuda is not installed"
)

# The simulator must be enabled before numba is imported, so this runs in a subprocess.
SIMULATOR_SCRIPT = """
import numpy as np
from lithoflow.porous import permeability
from lithoflow.porous.processing.lbm.cells import build_sparse_lattice
from lithoflow.porous.processing.lbm.coarse_correction import build_coarse_network
from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores
from lithoflow.porous.processing.lbm.devices import create_simulation
from lithoflow.threads import KernelThreadPool

pore = np.random.default_rng(0).random((7, 6, 5)) < 0.75
pool = KernelThreadPool(1)
for sides, ends in ("wall", "open"), ("mirror", "open"), ("periodic", "periodic"):
    flowing = find_flowing_pores(pore, sides, ends)
    lattice = build_sparse_lattice(flowing, sides, ends, pool)
    network = build_coarse_network(flowing, lattice, ends == "open", pool)
    cpu = create_simulation("cpu", lattice, network, 0.1, pool)
    gpu = create_simulation("cuda", lattice, network, 0.1, pool)
    assert type(gpu).__name__ == "CudaSimulation"

    for simulation in cpu, gpu:
        simulation.advance(1)
        simulation.add_density(np.linspace(0, 1, network.pore_count))
        simulation.advance(2)
    np.testing.assert_allclose(gpu.get_populations(), cpu.get_populations(), atol=1e-6)
    np.testing.assert_allclose(gpu.compute_balance(), cpu.compute_balance(), rtol=1e-3, atol=1e-4)

cpu = permeability(pore[:4], device="cpu")
gpu = permeability(pore[:4], device="cuda")
np.testing.assert_allclose((gpu.k_voxel2, gpu.steps), (cpu.k_voxel2, cpu.steps), rtol=1e-5)
"""


@requires_numba_cuda
def test_cuda_simulator_matches_cpu_step_by_step():
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    process = subprocess.run(
        [sys.executable, "-c", SIMULATOR_SCRIPT], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr


@requires_numba_cuda
def test_cuda_kernels_compile_and_step_in_single_precision(monkeypatch):
    from numba import cuda, typeof
    from numba.cuda.cudadrv import nvvm

    from lithoflow.porous.processing.lbm import cuda as kernels

    if not nvvm.is_available():
        pytest.skip("NVVM is not installed")
    device = SimpleNamespace(compute_capability=(8, 0))  # all that compilation reads
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)

    def compile_kernel(kernel, *arguments):
        signature = tuple(map(typeof, arguments))
        ptx, _ = cuda.compile_ptx(
            kernel.py_func, signature, cc=(8, 0), device=False, abi="numba", fastmath=True
        )
        assert ".entry" in ptx
        return ptx

    f = np.empty(1, "f4")
    sources = np.empty((1, 1), "u4")
    sign_masks = np.empty(1, "u2")
    pore_of_cell = np.empty(1, "i4")
    totals = np.empty((1, 1))
    single = CollisionCoefficients.from_viscosity(1, np.float32)
    double = CollisionCoefficients.from_viscosity(1, np.float64)

    compile_kernel(kernels.initialise_at_rest, f, 1.0)
    compile_kernel(kernels.sum_balance_terms, f, sources, sign_masks, double, pore_of_cell, totals)
    compile_kernel(kernels.add_density, f, pore_of_cell, np.empty(1))
    for step_ptx in (
        compile_kernel(kernels.stream_and_collide, f, sources, sign_masks, single),
        compile_kernel(kernels.collide_cells, f, single),
    ):
        assert ".f64" not in step_ptx
        assert ".local" not in step_ptx, "a cell's populations must stay in registers"


@pytest.mark.skipif(not is_cuda_available(), reason="no GPU is available")
def test_permeability_on_gpu_matches_cpu():
    pore = generate_blobs((96, 96, 96), 0.3)
    expected = permeability(pore, device="cpu").k_voxel2
    assert permeability(pore, device="cuda").k_voxel2 == pytest.approx(expected, rel=1e-4)


@pytest.mark.skipif(is_cuda_available(), reason="a GPU is available")
def test_permeability_rejects_cuda_without_gpu():
    with pytest.raises(InputError, match="no CUDA GPU"):
        permeability(generate_blobs((8, 8, 8), 0.5), device="cuda")
