"""A finished solve frees its arrays without the automatic garbage collector."""

import gc
import weakref
from contextlib import suppress

import pytest
from numba import njit

from helpers import generate_blobs
from lithoflow.errors import NotConvergedError
from lithoflow.porous import Options, analyse, permeability
from lithoflow.porous.processing.lbm import coarse_correction, cpu


class CancelledError(Exception):
    pass


def run_to_completion(pore):
    analyse(pore)


def run_to_step_limit(pore):
    with suppress(NotConvergedError):
        analyse(pore, Options(max_steps=1))


def run_until_cancelled(pore):
    def cancel(step_count, message):
        raise CancelledError

    with suppress(CancelledError):
        analyse(pore, progress=lambda title, total: cancel)


@pytest.fixture
def count_live_arrays(monkeypatch):
    """A function that runs a solve with gc disabled, and counts its arrays that are still alive."""
    references = []
    allocate = cpu._allocate_aligned

    def allocate_and_track(size):
        populations = allocate(size)
        references.append(weakref.ref(populations.base))
        return populations

    def run_and_count(solve):
        pore = generate_blobs((20, 20, 20), 0.4)
        references[:] = [weakref.ref(pore)]
        solve(pore)
        del pore
        assert len(references) == 2
        return sum(reference() is not None for reference in references)

    monkeypatch.setattr(cpu, "_allocate_aligned", allocate_and_track)
    gc.disable()
    yield run_and_count
    gc.enable()


@pytest.mark.parametrize("solve", [run_to_completion, run_to_step_limit, run_until_cancelled])
def test_analyse_frees_arrays_by_reference_counting(solve, count_live_arrays, monkeypatch):
    count_live_arrays(solve)  # compiles or loads the kernels
    monkeypatch.setattr(gc, "collect", lambda: pytest.fail("gc.collect() was called"))
    assert count_live_arrays(solve) == 0


@pytest.mark.parametrize("solve", [permeability, analyse])
def test_solve_frees_arrays_after_compiling_kernel(solve, count_live_arrays, monkeypatch):
    # Compiling this kernel creates a cycle: numba rejects an overload of its three-argument min().
    uncompiled_kernel = njit(nogil=True)(coarse_correction._estimate_mobility.py_func)
    monkeypatch.setattr(coarse_correction, "_estimate_mobility", uncompiled_kernel)
    assert count_live_arrays(solve) == 0
