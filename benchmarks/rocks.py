"""The public data that the benchmarks read."""

import os
import sys
from pathlib import Path

from lithoflow.porous import read_pores

ROCK_FILES = {"berea": "berea_400.npz", "ketton": "ketton_256.npz", "deepore": "deepore_sample.mat"}

TRAINING_CUBE_COUNT = 1600
"""The number of 64^3 cubes on which a model of all three rocks is trained."""


def get_public_file(name):
    """Return the path of a file under LITHOFLOW_TEST_DATA, or exit if that is not set."""
    if "LITHOFLOW_TEST_DATA" not in os.environ:
        sys.exit(f"Set LITHOFLOW_TEST_DATA to the directory that contains {name}.")
    return Path(os.environ["LITHOFLOW_TEST_DATA"], name)


def read_rock_scan(name):
    """Read the pore space of one of ``ROCK_FILES``."""
    path = get_public_file(f"rock3d/{ROCK_FILES[name]}")
    return read_pores(path, pore=0 if path.suffix == ".mat" else None)
