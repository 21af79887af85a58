"""Selection of packs and sub-volumes."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.porous.data.sampling import (
    PackRanges,
    PackSample,
    SubvolumeConfig,
    SubvolumeSample,
    plan_packs,
    plan_subvolumes,
)


@given(st.tuples(*[st.integers(50, 500)] * 3), st.integers(0, 9), st.integers(0, 99))
def test_plan_subvolumes_separates_groups_by_gap(shape, gap, seed):
    cubes = plan_subvolumes(60, [shape], SubvolumeConfig(gap=gap), [0, 1, 2], seed)
    size = cubes[0].shape[0]

    assert len({cube.group for cube in cubes}) >= 8
    assert len(set(cubes)) == len(cubes)
    assert all(np.all(np.add(cube.corner, size) <= shape) for cube in cubes)
    for first, second in combinations(cubes, 2):
        if first.group != second.group:
            assert np.abs(np.subtract(first.corner, second.corner)).max() >= size + gap


def test_subvolume_sample_loads_from_packed_scan():
    scan = generate_blobs((30, 31, 37), 0.4)
    cube = SubvolumeSample(group=0, shape=(16, 16, 16), scan_index=0, corner=(3, 5, 19), axis=0)
    assert np.array_equal(cube.load_image([np.packbits(scan, axis=2)]), scan[3:19, 5:21, 19:35])


def test_plan_subvolumes_rejects_scan_with_too_few_blocks():
    with pytest.raises(InputError, match=r"smaller cut\.size"):
        plan_subvolumes(50, [(100, 100, 100)], SubvolumeConfig(size=64), [0], 0)


def test_plan_packs_keeps_prefix_for_larger_count():
    assert plan_packs(9, PackRanges(), 1)[:4] == plan_packs(4, PackRanges(), 1)


def test_samples_keep_stored_repr():
    pack = PackSample(1, (2, 3, 4), 5, 6.0, 0.5)
    assert repr(pack.to_stored_repr()) == (
        "Pack(group=1, shape=(2, 3, 4), seed=5, diameter_voxels=6.0, enlarged_share=0.5, axis=0)"
    )
    cube = SubvolumeSample(1, (2, 2, 2), 3, (4, 5, 6), 2)
    assert repr(cube.to_stored_repr()) == (
        "Subvolume(group=1, shape=(2, 2, 2), scan=3, corner=(4, 5, 6), axis=2)"
    )
