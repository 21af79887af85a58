"""The DeePore reader, on generated files in the layout of DeePore's code and README."""

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import distance_transform_edt
from skimage.measure import block_reduce

from helpers import generate_blobs, write_deepore_file
from lithoflow.errors import InputError
from lithoflow.porous.data.deepore import DeePoreSample, is_deepore_file, plan_deepore_samples
from lithoflow.porous.models.inputs import compute_midplane_maps


@pytest.mark.parametrize("channel_shape", [(), (1,)])
def test_plan_deepore_samples_drops_outliers_and_reads_zero_as_pore(tmp_path, channel_shape):
    pores = np.stack([generate_blobs((8, 9, 10), 0.3, seed=seed) for seed in range(9)])
    volumes = (~pores).reshape(*pores.shape, *channel_shape)
    path = write_deepore_file(tmp_path / "a.h5", volumes, range(1, 10))
    outliers = [(0, 1e-5), (1, 121), (2, 0), (4, 1.9), (14, 0.8), (900, np.nan)]
    with h5py.File(path, "a") as file:
        for row, (column, value) in enumerate(outliers, 1):
            file["Y"][row, column] = value

    samples, shape = plan_deepore_samples(path, 20, seed=0)
    assert [sample.k_voxel2 for sample in samples] == [1, 8, 9]
    assert shape == (8, 9, 10)
    assert_array_equal(samples[1].load_image(), pores[7])

    subset, _ = plan_deepore_samples(path, 2, seed=0)
    assert len(subset) == 2


def test_plan_deepore_samples_bounds_memory_for_full_size_file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:  # 300 GB of unallocated chunks
        file.create_dataset("X", (17_700, 256, 256, 256), "u1", chunks=(1, 64, 64, 64))
        file.create_dataset("Y", (17_700, 1515, 1), "f8", chunks=(64, 1515, 1), fillvalue=0.5)

    tracemalloc.start()
    samples, _ = plan_deepore_samples(tmp_path / "a.h5", 5000, seed=0)
    image_shape = samples[-1].load_image().shape
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert len(samples) == 5000
    assert image_shape == (256, 256, 256)
    assert peak_bytes < 3 * 256**3


def test_compact_file_matches_computed_midplane_maps(tmp_path):
    pore = np.kron(generate_blobs((32, 32, 32), 0.3), np.ones((8, 8, 8), bool))
    signed_distances = [
        distance_transform_edt(plane) - distance_transform_edt(~plane)
        for plane in (pore[128], pore[:, 128], pore[:, :, 128])
    ]
    maps = block_reduce((np.stack(signed_distances, -1) / 64).clip(-1, 1), (2, 2, 1), np.max)
    assert_allclose(compute_midplane_maps(pore), np.moveaxis(maps, 2, 0), atol=1e-6)

    for encoded in maps, (maps * 127).astype("i1"), (maps * 127 + 128).astype("u1"):
        path = write_deepore_file(tmp_path / "a.h5", encoded[None], [1])
        (sample,), shape = plan_deepore_samples(path, 9, seed=0)
        assert shape is None
        assert_allclose(sample.load_image(), compute_midplane_maps(pore), atol=0.02)

    path = write_deepore_file(tmp_path / "a.h5", (maps > 0)[None] * 255, [1])
    (sample,), _ = plan_deepore_samples(path, 9, seed=0)
    with pytest.raises(InputError, match=r"a\.h5: X does not contain signed distance maps"):
        sample.load_image()


def test_is_deepore_file_is_false_for_single_scan(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["X"] = np.zeros((4, 4, 4))
    assert not is_deepore_file(tmp_path / "scan.h5")


def test_deepore_reader_rejects_mismatched_and_truncated_files(tmp_path):
    path = write_deepore_file(tmp_path / "a.h5", np.zeros((3, 4, 4, 4)), [1, 1])
    with pytest.raises(InputError, match="expected a volume in X for each row of Y"):
        plan_deepore_samples(path, 9, seed=0)

    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"a\.h5: .*truncated"):
        is_deepore_file(path)


def test_deepore_sample_keeps_stored_repr():
    sample = DeePoreSample(Path("/a.h5"), 3, 0.5)
    expected = "DeePoreRow(path=PosixPath('/a.h5'), group=3, k_voxel2=0.5, axis=None)"
    assert repr(sample.to_stored_repr()) == expected
