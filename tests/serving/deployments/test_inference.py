"""Concurrent requests in an inference replica."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lithoflow.porous import sphere_pack


def test_batched_predictions_match_sequential_predictions(upload_array):
    def predict_permeability(seed):
        return upload_array(sphere_pack((32, 32, 32), seed)).json()["k_voxel2"]

    seeds = range(16)
    with ThreadPoolExecutor(8) as pool:
        concurrent_results = list(pool.map(predict_permeability, seeds))
    sequential_results = [predict_permeability(seed) for seed in seeds]
    assert concurrent_results == pytest.approx(sequential_results, rel=1e-9)
    assert len(set(concurrent_results)) == len(seeds)
