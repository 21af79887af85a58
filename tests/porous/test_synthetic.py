import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from lithoflow.errors import InputError
from lithoflow.porous import sphere_pack
from lithoflow.porous.synthetic import CONTACT_GAP, sediment


@settings(max_examples=8)
@given(st.integers(0, 9999))
def test_each_sphere_rests_on_the_floor_or_on_three_earlier_ones(seed):
    centres, radii = sediment((60, 40, 50), 10, np.random.default_rng(seed))
    for n in range(len(radii)):
        offsets = centres[n] - centres[:n]
        offsets[:, 1:] = (offsets[:, 1:] + (20, 25)) % (40, 50) - (20, 25)
        gaps = (np.linalg.norm(offsets, axis=1) - radii[:n] - radii[n]) / radii[n]
        assert np.all(gaps > -1e-6)
        if centres[n, 0] > radii[n] * (1 + CONTACT_GAP):
            supports = offsets[gaps < CONTACT_GAP]
            assert len(supports) >= 3
            assert nnls(supports.T, [1, 0, 0])[1] < 1e-6, "the contacts must carry the weight"


@pytest.mark.parametrize(
    ("share", "low", "high"), [(0, 0.4, 0.43), (0.3, 0.35, 0.38), (1, 0.24, 0.28)]
)
def test_enlarging_covers_the_published_porosities(share, low, high):
    pore = sphere_pack((128, 96, 96), 3, diameter_voxels=15, enlarged_share=share)
    assert low < pore.mean() < high
    assert abs(pore[:15].mean() - pore[-15:].mean()) < 0.04, "neither floor nor top may show"


def test_the_sides_are_periodic():
    pore = sphere_pack((200, 48, 40), 0, diameter_voxels=12)
    for axis in 1, 2:
        changes = (pore != np.roll(pore, 1, axis)).mean(axis=(0, 3 - axis))
        assert changes[0] < 1.3 * changes[1:].mean()


def test_the_seed_fixes_the_pack():
    first, again, other = (sphere_pack((32, 32, 32), seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_spheres_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="from 3 to 26 voxels"):
        sphere_pack((32, 32, 32), 0, diameter_voxels=30)
