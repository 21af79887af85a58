"""Reading a scan in packed form."""

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.errors import InputError
from lithoflow.porous.data import scans
from lithoflow.porous.data.scans import ImageSettings, unpack_block

ROCK = generate_blobs((64, 80, 84), 0.3)


def test_read_packed_rejects_unmasked_plug(tmp_path):
    _, y, z = np.indices(ROCK.shape)
    is_air = np.hypot(y - 40, z - 42) > 38
    np.save(tmp_path / "a.npy", ROCK | is_air)

    with pytest.raises(InputError, match=r"a\.npy: .*box within the plug"):
        ImageSettings().read_packed(tmp_path / "a.npy")


def test_read_packed_joins_slabs_with_different_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_SLAB_VOXELS", 30_000)
    labels = ROCK.astype(np.uint8)
    labels[50:] *= 2
    np.save(tmp_path / "a.npy", labels)

    packed, shape = ImageSettings(pore="1,2", region="3:60,:,5:").read_packed(tmp_path / "a.npy")
    pore = unpack_block(packed, tuple(slice(0, size) for size in shape))
    assert np.array_equal(pore, ROCK[3:60, :, 5:])
