"""The complete analysis of a scan."""

import math

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.porous import Options, analyse, permeability

ROCK = generate_blobs((64, 80, 84), 0.3)


def test_analyse_gives_tensor_and_tortuosity_of_inclined_layers():
    x, y, _ = np.indices((48, 48, 3))
    layers = (x - y) % 48 < 30
    result = analyse(layers, Options(axes=(0, 1, 2), sides="periodic", ends="periodic"))

    k_parallel = (30 / math.sqrt(2)) ** 2 / 12 * layers.mean()
    expected = k_parallel * np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]])
    assert result.tensor_voxel2 == pytest.approx(expected, abs=0.02 * k_parallel)
    assert result.flows[0].tortuosity == pytest.approx(math.sqrt(2), rel=0.01)


def test_analyse_gives_symmetric_tensor():
    options = Options(axes=(2, 0, 1), sides="periodic", ends="periodic")
    tensor = analyse(generate_blobs((24, 26, 28), 0.45), options).tensor_voxel2

    asymmetry = np.abs(tensor - tensor.T).max()
    max_off_diagonal = np.abs(np.triu(tensor, 1)).max()
    assert asymmetry < 0.01 * tensor.max() < max_off_diagonal


def test_analyse_solves_empty_plug_as_pipe():
    result = analyse(np.ones((60, 4, 64), bool), Options(axes=(1,), plug="56"))

    assert result.flows[1].k_voxel2 == pytest.approx(28**2 / 8, rel=0.02)
    assert result.flows[1].connected_porosity == 1
    assert result.features.porosity == 1
    assert result.features.specific_surface == 0, "the mask must count as border, not as solid"


def test_analyse_warns_of_empty_end_slices():
    pore = np.pad(ROCK[:24, :24, :24], [(3, 0), (0, 0), (0, 0)], constant_values=True)
    assert "--region" in analyse(pore).notes[0]


def test_size_study_solves_disjoint_subvolumes_and_whole_scan():
    size_study = analyse(ROCK, Options(size_study=True)).size_study

    counts = {length: len(k_values) for length, k_values in size_study.items()}
    assert counts == {16: 8, 24: 8, 32: 8, 48: 1, 64: 1}
    assert size_study[32][0] == permeability(ROCK[:32, :40, :42]).k_voxel2
