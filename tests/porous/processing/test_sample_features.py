"""The data-set row of a sample."""

import numpy as np

from lithoflow.porous.data.sampling import PackRanges, plan_packs
from lithoflow.porous.processing.sample_features import label_sample


def test_label_sample_gives_nan_without_convergence():
    (pack,) = plan_packs(1, PackRanges(), 0)
    row = label_sample(pack, [], 1, sides="periodic", max_steps=1)
    assert row["status"] == "unconverged"
    assert np.isnan(row["k_voxel2"])
