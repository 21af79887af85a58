"""Compare the candidate inputs of the permeability model, and random with uncertainty sampling.

Only the training and validation cubes of the three rocks in porous_accuracy.py are used.
"""

import json
from functools import partial

import edt
import numpy as np
import torch

from lithoflow.ml.evaluation.regression import compute_rmse
from lithoflow.ml.nn.trainer import WorkerContext, get_best_weights, iterate_epochs
from lithoflow.ml.selection.splits import SplitFractions, split_by_group
from lithoflow.porous import permeability
from lithoflow.porous.data.pore_space import move_flow_axis_first
from lithoflow.porous.data.sampling import SubvolumeConfig, plan_subvolumes
from lithoflow.porous.models.inputs import resample_sequences
from lithoflow.porous.models.registry import NETWORK_KINDS
from lithoflow.porous.models.regressor import RegressionData, Regressor
from lithoflow.porous.processing.lbm.connectivity import find_flowing_pores
from lithoflow.porous.processing.sample_features import measure_sample
from lithoflow.porous.training.task import build_scaled_task
from rocks import ROCK_FILES, TRAINING_CUBE_COUNT, read_rock_scan
from timing import time_call

STEP_COUNT = 32
PUBLISHED_CHANNELS = [0, 1, 2]
EXTRA_CHANNELS = {
    "published": [],
    "with_connected_porosity": [3],
    "with_overlap": [4],
    "with_distances": [5, 6],
    "with_all": [3, 4, 5, 6],
}
SEED_COUNT = 3
BUDGETS = (50, 100, 200)  # in units of the mean time to solve one cube
INITIAL_CUBE_COUNT = 30
REPEAT_COUNT = 20


def label_cubes():
    """Simulate the cubes that are not sealed. Return their columns and their split names."""
    scans = [read_rock_scan(name) for name in ROCK_FILES]
    permeability(scans[0][:64, :64, :64])  # loads the kernels before anything is timed
    packed_scans = [np.packbits(pore, axis=2) for pore in scans]
    shapes = [pore.shape for pore in scans]

    rows = []
    for cube in plan_subvolumes(TRAINING_CUBE_COUNT, shapes, SubvolumeConfig(), range(3), 0):
        pore = move_flow_axis_first(cube.load_image(packed_scans), cube.axis)
        row = measure_sample(pore, 0, "wall")
        if not row["estimate_voxel2"]:
            continue
        solver_s, flow = time_call(partial(permeability, pore))
        sequences = np.hstack([resample_sequences(row, STEP_COUNT), compute_extra_sequences(pore)])
        row.update(sequences=sequences, k_voxel2=flow.k_voxel2, solver_s=solver_s, group=cube.group)
        rows.append(row)

    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return columns, split_by_group(columns["group"], SplitFractions(), 0)


def compute_extra_sequences(pore):
    """Return connected porosity, overlap with the next slice, and mean and maximum distance."""
    pore_counts = pore.sum(axis=(1, 2))
    distance = edt.edt(pore)
    next_slices = np.concatenate([pore[1:], pore[-2:-1]])
    sequences = [
        find_flowing_pores(pore, "wall", "open").mean(axis=(1, 2)),
        (pore & next_slices).sum(axis=(1, 2)) / pore_counts,
        distance.sum(axis=(1, 2)) / pore_counts,
        distance.max(axis=(1, 2)),
    ]
    return np.column_stack(sequences).reshape(STEP_COUNT, -1, len(sequences)).mean(axis=1)


def train_regressor(kind_name, channels, train, validation, seed):
    """Train a network with its default settings."""
    hyperparameters = NETWORK_KINDS[kind_name].default_config.model_dump()
    settings = {"kind": kind_name, "channels": list(channels), **hyperparameters}
    scaling, task = build_scaled_task(settings, train, validation, seed)
    *_, last_epoch = iterate_epochs(task, WorkerContext())
    return Regressor(settings, scaling, get_best_weights(last_epoch.state))


def compute_validation_rmse(kind_name, channels, data, split_names):
    """Return the validation RMSE, averaged over seeds."""
    train = data[split_names == "train"]
    validation = data[split_names == "validation"]
    errors = []
    for seed in range(SEED_COUNT):
        regressor = train_regressor(kind_name, channels, train, validation, seed)
        errors.append(compute_rmse(validation.targets, regressor.predict(validation.inputs)))
    return np.mean(errors)


def simulate_sampling(data, costs, split_names, seed, *, by_uncertainty):
    """Start from random cubes, and label more up to each budget. Return the RMSE at each budget."""
    validation = data[split_names == "validation"]
    order = np.random.default_rng(seed).permutation(np.flatnonzero(split_names == "train"))
    channels = range(data.inputs.shape[2])

    def train_on_first(cube_count):
        labelled = data[order[:cube_count]]
        selects_epoch = np.arange(cube_count) % 5 == 0
        return train_regressor(
            "residual", channels, labelled[~selects_epoch], labelled[selects_epoch], seed
        )

    cube_count = INITIAL_CUBE_COUNT
    regressor = train_on_first(cube_count)
    errors = []
    for budget in BUDGETS:
        if by_uncertainty:
            unlabelled = order[cube_count:]
            _, stds = regressor.predict_with_std(data.inputs[unlabelled])
            order[cube_count:] = unlabelled[np.argsort(-stds)]
        cube_count = np.searchsorted(np.cumsum(costs[order]), budget)
        regressor = train_on_first(cube_count)
        errors.append(compute_rmse(validation.targets, regressor.predict(validation.inputs)))
    return errors


def compare_sampling(data, costs, split_names):
    """Compare random sampling with uncertainty sampling at equal solver time."""
    simulate = partial(simulate_sampling, data, costs, split_names)
    seeds = range(REPEAT_COUNT)
    random_errors = np.array([simulate(seed, by_uncertainty=False) for seed in seeds])
    uncertainty_errors = np.array([simulate(seed, by_uncertainty=True) for seed in seeds])
    difference_std = (uncertainty_errors - random_errors).std(axis=0, ddof=1)
    return {
        "budgets": BUDGETS,
        "random": random_errors.mean(axis=0).tolist(),
        "by_uncertainty": uncertainty_errors.mean(axis=0).tolist(),
        "standard_error": (difference_std / REPEAT_COUNT**0.5).tolist(),
    }


def main():
    torch.set_num_threads(1)
    columns, split_names = label_cubes()
    log10_k = np.log10(columns["k_voxel2"])
    residuals = log10_k - np.log10(columns["estimate_voxel2"])

    results = {}
    for target_name, targets in {"log10_k": log10_k, "residual": residuals}.items():
        data = RegressionData(columns["sequences"], targets, columns["group"])
        results[target_name] = {
            name: compute_validation_rmse("lstm", PUBLISHED_CHANNELS + channels, data, split_names)
            for name, channels in EXTRA_CHANNELS.items()
        }

    # The last trait depends on the image size, so the default model does not read it.
    trait_data = RegressionData(columns["traits"][:, None, :-1], residuals, columns["group"])
    trait_channels = range(trait_data.inputs.shape[2])
    results["residual"]["traits"] = compute_validation_rmse(
        "residual", trait_channels, trait_data, split_names
    )

    costs = columns["solver_s"] / columns["solver_s"].mean()
    results["choice"] = compare_sampling(trait_data, costs, split_names)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
