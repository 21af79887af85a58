"""The pack study: 1000 labelled packs, generated over the ranges of Meng, Jiang and Wu."""

from pathlib import Path

import pyarrow as pa

from lithoflow.porous.data.sampling import PackRanges

STUDY_PATH = Path(__file__).with_name("study.parquet")
STUDY_SIZE = 1000
STUDY_SEED = 0

# With voxels of 20 um: grains of 0.3-1.0 mm, porosity 0.27-0.38 and 33-800 darcy.
STUDY_RANGES = PackRanges(
    shape=(400, 128, 128),
    diameter_voxels=(15, 50),
    enlarged_share=(0.17, 0.89),
    k_voxel2=(0.0814, 1.974),
)


def pack_study() -> pa.Table:
    """Load the table of the pack study, which is shipped with the package.

    >>> pack_study().select(["seed", "porosity_sequence", "k_voxel2"]).shape
    (1000, 3)

    Returns:
        A row for each pack, with its arguments of ``sphere_pack``, its slice sequences, and its
        permeability ``k_voxel2``, simulated along axis 0 with periodic sides.
    """
    import pyarrow.parquet as pq

    return pq.read_table(STUDY_PATH)
