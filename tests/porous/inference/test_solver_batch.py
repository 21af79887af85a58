"""Batches of solver runs, on the local executor."""

import numpy as np
import pytest

from helpers import generate_blobs
from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.porous import Options, permeability
from lithoflow.porous.data.scans import ImageSettings
from lithoflow.porous.inference.solver_batch import solve_blocks, solve_scans

ROCK = generate_blobs((16, 16, 16), 0.5)


def test_solve_scans_returns_summary_or_error_for_each_scan(tmp_path):
    paths = [tmp_path / "rock.npy", tmp_path / "missing.npy"]
    np.save(paths[0], ROCK)
    solved, failed = solve_scans(paths, ImageSettings(), Options(), LocalExecutor())
    assert solved["axes"]["0"]["k_voxel2"] == pytest.approx(permeability(ROCK).k_voxel2)
    assert failed["file"] == str(paths[1])
    assert failed["error"].startswith("no such file")


def test_solve_blocks_upscales_mirrored_blocks_and_detects_sealed_axis(tmp_path):
    path = tmp_path / "scan.npy"
    options = Options(sides="mirror")
    scan = np.concatenate([ROCK, ROCK[::-1]])
    np.save(path, scan)
    summary, k_voxel2 = solve_blocks(path, 16, ImageSettings(), options, LocalExecutor())
    expected_k_voxel2 = permeability(ROCK, sides="mirror").k_voxel2
    assert summary["axes"]["0"]["k_voxel2"] == pytest.approx(expected_k_voxel2, rel=0.01)
    assert k_voxel2.shape == (2, 1, 1, 3)

    scan[20] = False
    np.save(path, scan)
    summary, _ = solve_blocks(path, 16, ImageSettings(), options, LocalExecutor())
    assert summary["axes"]["0"]["k_voxel2"] == 0
    assert "No path" in summary["notes"][-1]
