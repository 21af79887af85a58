"""The lattice Boltzmann solver: analytical solutions, invariants, memory and errors."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import generate_blobs
from lithoflow.errors import InputError, NotConvergedError
from lithoflow.porous import permeability, sphere_pack
from lithoflow.porous.processing.lbm import cells
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory

ROCK = generate_blobs((30, 26, 22), 0.35)


def solve_accurately(pore, axis=0, **settings):
    return permeability(pore, axis, tolerance=1e-5, **settings).k_voxel2


def generate_pinhole():
    pore = np.ones((40, 24, 24), bool)
    pore[20] = False
    pore[20, 12, 12] = True
    return pore


def generate_fractured_rock():
    pore = generate_blobs((48, 40, 40), 0.15, 1.2)
    pore[:, 18:21] |= generate_blobs((48, 3, 40), 0.7, 3)
    return pore


def generate_vuggy_rock():
    shape = (48, 48, 48)
    return generate_blobs(shape, 0.2, 1.2) | generate_blobs(shape, 0.12, 6, seed=1)


@pytest.mark.parametrize("ends", ["open", "periodic"])
@pytest.mark.parametrize("axis", [0, 2])
def test_permeability_of_plane_channel(axis, ends):
    pore = np.zeros((6, 50, 5), bool)
    pore[:, 10:34] = True
    flow = permeability(pore, axis, sides="periodic", ends=ends)

    assert flow.k_voxel2 == pytest.approx(24**2 / 12 * 24 / 50, rel=0.005)
    assert flow.connected_porosity == 24 / 50


def test_permeability_of_square_duct():
    series = sum(math.tanh(order * math.pi / 2) / order**5 for order in range(1, 99, 2))
    expected = 32**2 / 12 * (1 - 192 / math.pi**5 * series)
    flow = permeability(np.ones((5, 32, 32), bool))

    assert flow.k_voxel2 == pytest.approx(expected, rel=0.005)
    assert flow.connected_porosity == 1


def test_permeability_of_sphere_arrays_matches_zick_and_homsy(rock_directory):
    size = 96
    distance = np.linalg.norm(np.indices((size, size, size)) - (size - 1) / 2, axis=0)
    reference = np.loadtxt(rock_directory / "zick_homsy_sc.csv", delimiter=",", skiprows=1)

    for solid_fraction, drag_coefficient in reference:
        radius = size * (3 * solid_fraction / (4 * math.pi)) ** (1 / 3)
        expected = size**3 / (6 * math.pi * radius * drag_coefficient)
        flow = permeability(distance > radius, sides="periodic", ends="periodic")
        assert flow.k_voxel2 == pytest.approx(expected, rel=0.03)


def test_permeability_of_berea_cube(berea):
    flow = permeability(berea[:128, :128, :128])
    assert flow.k_voxel2 == pytest.approx(0.0588, rel=0.01)
    assert flow.steps < 300


@pytest.mark.parametrize("viscosity", [0.03, 0.5])
def test_permeability_is_independent_of_viscosity(viscosity):
    expected = solve_accurately(ROCK)
    assert solve_accurately(ROCK, viscosity=viscosity) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("sides", ["wall", "mirror", "periodic"])
def test_open_ends_equal_mirroring_along_flow(sides):
    mirrored = np.concatenate([ROCK, ROCK[::-1]])
    expected = solve_accurately(mirrored, sides=sides, ends="periodic")
    assert solve_accurately(ROCK, sides=sides) == pytest.approx(expected, rel=1e-4)


def test_mirror_sides_equal_mirroring_across_flow():
    mirrored = np.pad(ROCK, [(0, 0), (0, 26), (0, 22)], "symmetric")
    expected = solve_accurately(mirrored, sides="periodic")
    assert solve_accurately(ROCK, sides="mirror") == pytest.approx(expected, rel=1e-4)


def test_wall_sides_lie_outside_image_area():
    walled = np.pad(ROCK, [(0, 0), (1, 1), (1, 1)])
    expected = solve_accurately(walled, sides="periodic") * walled.size / ROCK.size
    assert solve_accurately(ROCK) == pytest.approx(expected, rel=1e-4)


@given(
    shape=st.tuples(*[st.integers(1, 12)] * 3),
    seed=st.integers(0, 999),
    sides=st.sampled_from(["wall", "mirror", "periodic"]),
    ends=st.sampled_from(["open", "periodic"]),
)
def test_permeability_is_invariant_under_flips_and_transposition(shape, seed, sides, ends):
    pore = np.random.default_rng(seed).random(shape) < 0.7
    pore.flat[0] = False
    transformed = pore[::-1, :, ::-1].transpose(2, 1, 0)

    expected = solve_accurately(pore, sides=sides, ends=ends)
    actual = solve_accurately(transformed, 2, sides=sides, ends=ends)
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("thread_count", [2, 3, 7])
def test_permeability_is_independent_of_thread_count(thread_count):
    solve = partial(permeability, sphere_pack((150, 24, 24), 1), sides="periodic", ends="periodic")
    expected = solve(threads=1).k_voxel2
    assert solve(threads=thread_count).k_voxel2 == pytest.approx(expected, rel=1e-6)


def test_permeability_is_thread_safe():
    with ThreadPoolExecutor(3) as pool:
        concurrent_results = list(pool.map(partial(solve_accurately, ROCK), range(3)))
    assert concurrent_results == [solve_accurately(ROCK, axis) for axis in range(3)]


def test_permeability_is_equal_with_64_bit_addresses(monkeypatch):
    assert cells.MAX_32_BIT_CELLS * 19 <= 2**32 < (cells.MAX_32_BIT_CELLS + cells.LANES) * 19
    expected = solve_accurately(ROCK)
    monkeypatch.setattr(cells, "MAX_32_BIT_CELLS", 0)
    assert solve_accurately(ROCK) == expected


@pytest.mark.parametrize(
    ("pore", "sides"),
    [
        pytest.param(generate_blobs((64, 64, 64), 0.15, 2), "wall", id="tight"),
        pytest.param(generate_vuggy_rock(), "wall", id="vuggy"),
        pytest.param(generate_fractured_rock(), "mirror", id="fractured"),
        pytest.param(generate_blobs((32, 32, 32), 0.99, 2), "periodic", id="open"),
        pytest.param(generate_pinhole(), "wall", id="pinhole"),
    ],
)
def test_error_estimate_exceeds_actual_error(pore, sides):
    flow = permeability(pore, sides=sides)
    actual_error = abs(flow.k_voxel2 / solve_accurately(pore, sides=sides) - 1)
    assert actual_error < flow.error < 0.005


def test_estimate_solver_memory_bounds_peak_allocation():
    pore = sphere_pack((128, 96, 96), 0)
    permeability(ROCK)  # loads the kernels

    tracemalloc.start()
    permeability(pore, 1, keep_field=True)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 148 * pore.sum() < peak_bytes <= estimate_solver_memory(pore.sum(), pore.size)


def test_permeability_of_sealed_sample_is_zero_without_steps():
    pore = np.ones((9, 9, 9), bool)
    pore[4] = False
    flow = permeability(pore)

    assert (flow.k_voxel2, flow.steps, flow.sealed) == (0, 0, True)
    assert permeability(pore, 1).k_voxel2 > 0


def test_permeability_raises_at_max_steps():
    with pytest.raises(NotConvergedError, match="after 10 steps"):
        permeability(ROCK, max_steps=10)


def test_permeability_reports_insufficient_memory(monkeypatch):
    memory = psutil.virtual_memory()._replace(available=10**8)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(InputError, match=r"1\.3 GB of memory.* 0\.1 GB.*--blocks"):
        permeability(np.ones((200, 200, 200), bool))


@pytest.mark.parametrize(
    ("pore", "settings", "message"),
    [
        (ROCK.astype(np.uint8), {}, "dtype uint8; expected a boolean array"),
        (ROCK[0], {}, "2-D"),
        (ROCK, {"axis": 3}, "0, 1 or 2"),
        (ROCK, {"sides": "walls"}, "one of wall, mirror, periodic"),
        (ROCK, {"tolerance": 0}, "tolerance"),
        (np.ones_like(ROCK), {"sides": "periodic"}, "no solid and sides is periodic"),
    ],
)
def test_permeability_rejects_invalid_input(pore, settings, message):
    with pytest.raises(InputError, match=message):
        permeability(pore, **settings)
