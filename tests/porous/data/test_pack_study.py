"""The shipped table of the pack study."""

import numpy as np
import pytest

from lithoflow.porous import millidarcy, pack_study
from lithoflow.porous.data.pack_study import STUDY_RANGES, STUDY_SEED, STUDY_SIZE
from lithoflow.porous.data.sampling import plan_packs
from lithoflow.porous.processing.sample_features import label_sample

PACKS = plan_packs(STUDY_SIZE, STUDY_RANGES, STUDY_SEED)


def test_pack_study_lists_planned_packs_within_published_ranges():
    table = pack_study().to_pandas()
    assert table["seed"].tolist() == [pack.seed for pack in PACKS]
    assert set(table["status"]) == {"flowing"}

    porosity_range = table["porosity"].quantile([0.05, 0.95]).tolist()
    assert porosity_range == pytest.approx([0.27, 0.38], abs=0.01)

    k_darcy = table["k_voxel2"] * millidarcy(1, "20um") / 1000
    quartiles = np.quantile(k_darcy, [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx(np.linspace(33, 800, 5)[1:4], abs=40)


def test_pack_study_row_matches_label_sample():
    """After a change to the features, run porous/packs with study=simulated and ship its rows."""
    pack = min(PACKS, key=lambda pack: pack.diameter_voxels)
    (shipped_row,) = pack_study().slice(pack.group, 1).to_pylist()
    computed_row = label_sample(pack, [], 2, "periodic")

    assert shipped_row.pop("id") == pack.group
    assert shipped_row.keys() == computed_row.keys()
    for key, value in computed_row.items():
        expected = value if isinstance(value, str) else pytest.approx(value, rel=1e-3)
        assert shipped_row[key] == expected, key
