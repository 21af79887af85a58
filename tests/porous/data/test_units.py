"""Conversion of permeability units."""

import pytest

from lithoflow.errors import InputError
from lithoflow.porous import millidarcy


@pytest.mark.parametrize(
    "voxel_size", ["2um", "2 µm", "2μm", "2UM", "0.002mm", "2e-6m", "2 microns"]
)
def test_millidarcy_accepts_length_spellings(voxel_size):
    assert millidarcy(1, voxel_size) == pytest.approx(4000 / 0.9869233)


@pytest.mark.parametrize("voxel_size", ["5.345", "5,345um", "0um", "-2um", "2 px", ""])
def test_millidarcy_rejects_invalid_voxel_size(voxel_size):
    with pytest.raises(InputError, match="not a length"):
        millidarcy(1, voxel_size)
