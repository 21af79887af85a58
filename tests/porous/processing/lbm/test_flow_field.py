"""The velocity and pressure fields."""

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.porous import permeability


def test_flow_field_of_channel_is_parabolic_with_linear_pressure():
    pore = np.zeros((3, 12, 7), bool)
    pore[:, 1:11] = True
    flow = permeability(pore, 2, sides="periodic", tolerance=1e-6, keep_field=True)

    velocity = flow.field.velocity()
    y = np.arange(10) + 0.5
    assert velocity[1, 1:11, 3, 2] == pytest.approx(y * (10 - y) / 2, rel=0.005)
    assert np.abs(velocity[..., :2]).max() < 1e-4

    pressure = flow.field.pressure()
    assert pressure[1, 5] == pytest.approx(np.arange(6.5, 0, -1), abs=1e-3)
    assert np.isnan(pressure[:, 0]).all()
    assert flow.tortuosity == pytest.approx(1)


def test_flow_field_conserves_flux_across_slices():
    pore = generate_blobs((30, 26, 22), 0.35)
    flow = permeability(pore, 1, tolerance=1e-5, keep_field=True)

    flux_by_slice = flow.field.velocity()[..., 1].mean(axis=(0, 2))
    assert flux_by_slice == pytest.approx(flow.k_voxel2, rel=0.01)
    assert permeability(pore, 1).tortuosity == pytest.approx(flow.tortuosity, rel=0.02)
