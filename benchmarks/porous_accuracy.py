"""Accuracy of the permeability models on generated packs and three real rocks.

Run it as `python benchmarks/accuracy.py porous`.
"""

from functools import partial
from itertools import combinations

import numpy as np
from scipy import ndimage

import lithoflow
from lithoflow import porous
from lithoflow.porous.processing.morphology import SEQUENCE_NAMES
from lithoflow.runtime.compute.session import open_ray_session
from lithoflow.runtime.storage.path import get_home_directory
from lithoflow_jobs.cli.arguments import apply_overrides
from lithoflow_jobs.cli.output import format_table
from lithoflow_jobs.recipes import load_recipe
from lithoflow_jobs.workflow import run_evaluation, run_training
from rocks import ROCK_FILES, TRAINING_CUBE_COUNT, read_rock_scan
from timing import measure_best_time, time_call

PUBLISHED_MODELS = load_recipe("porous/published").models
TRANSFER_SPLIT = ["split.test=0.7", "split.validation=0.06"]  # trains and validates on 300 packs
EVALUATION_METRICS = (
    "rmse",
    "r2",
    "coverage",
    "in_training_range",
    "kozeny_carman_rmse",
    "flowing_samples",
)
VOXEL_SIZE_MM = 0.02


def measure():
    """Return all results of the benchmark."""
    for rock_name in ROCK_FILES:
        np.save(get_scan_path(rock_name), read_rock_scan(rock_name))

    # This run is outside the session, so that its time includes the start of Ray.
    default_s, default_result = time_call(partial(run_recipe, "porous/packs"))
    with open_ray_session():
        results = {
            "packs": measure_packs(default_result, default_s),
            "rocks": measure_rocks(),
            "transfer": measure_transfer(),
            "left_out": {name: measure_unseen_rock(name) for name in ROCK_FILES},
        }
    results["whole"] = {name: measure_whole_scan(name) for name in ROCK_FILES}
    results["study"] = summarise_pack_study()
    return results


def run_recipe(recipe, *overrides):
    print(recipe, *overrides, flush=True)
    result = run_training(load_recipe(recipe, overrides))
    print(format_table(result["scores"]), *result["notes"], sep="\n", flush=True)
    return result


def get_scan_path(scan_name):
    return get_home_directory() / f"{scan_name}.npy"


def format_data_override(scan_names):
    paths = ",".join(str(get_scan_path(name)) for name in scan_names)
    return f"data=[{paths}]"


def index_scores_by_model(result):
    scores = {}
    for row in result["scores"]:
        scores[row["model"]] = {key: value for key, value in row.items() if key != "model"}
    return scores


def select_sample_counts(result):
    return {key: count for key, count in result["metrics"].items() if key.endswith("_samples")}


def measure_packs(default_result, default_s):
    """Compare the default model with the published method that has the lowest validation RMSE."""
    published_s, published_result = time_call(partial(run_recipe, "porous/published-small"))
    return {
        "published_r2": published_result["metrics"]["test_r2"],
        "rmse_log10": default_result["metrics"]["test_rmse"],
        "coverage": default_result["metrics"]["test_coverage"],
        "training_s": default_s,
        "published_training_s": published_s,
        "samples": select_sample_counts(default_result),
        "models": index_scores_by_model(published_result) | index_scores_by_model(default_result),
    }


def measure_rocks():
    """Compare with the published method that has the lowest test RMSE, which favours it."""
    result = run_recipe(
        "porous/default",
        format_data_override(ROCK_FILES),
        f"samples={TRAINING_CUBE_COUNT}",
        "name=rocks",
        f"models={','.join(['residual', *PUBLISHED_MODELS])}",
        "cnn3d.shrink=2",
    )
    scores = index_scores_by_model(result)
    best_published_rmse = min(scores[name]["test_rmse"] for name in PUBLISHED_MODELS)
    return {
        "rmse_ratio": result["metrics"]["test_rmse"] / best_published_rmse,
        "coverage": result["metrics"]["test_coverage"],
        "samples": select_sample_counts(result),
        "models": scores,
    }


def measure_transfer():
    """Compare fine-tuning the rock model on 300 packs with training on them from scratch."""
    fine_tuned = run_recipe("porous/packs", "name=tuned", "init=rocks", *TRANSFER_SPLIT)
    from_scratch = run_recipe("porous/packs", "name=scratch", *TRANSFER_SPLIT)
    scores = index_scores_by_model(fine_tuned)
    scores["from_scratch"] = index_scores_by_model(from_scratch)["residual"]
    return {
        "r2": fine_tuned["metrics"]["test_r2"],
        "coverage": fine_tuned["metrics"]["test_coverage"],
        "samples": select_sample_counts(fine_tuned),
        "models": scores,
    }


def measure_unseen_rock(rock_name):
    """Train on 64^3 cubes of the other rocks. Test on this one, at several sizes and scales."""
    model_name = f"without-{rock_name}"
    run_recipe(
        "porous/default",
        format_data_override(sorted(set(ROCK_FILES) - {rock_name})),
        "samples=600",
        f"name={model_name}",
        "models=residual",
    )

    pore = read_rock_scan(rock_name)
    smoothed = ndimage.uniform_filter(pore.astype(np.float32), 2)
    np.save(get_scan_path("downsampled"), smoothed[1::2, 1::2, 1::2] > 0.5)
    upsampled = ndimage.zoom(pore[:128, :128, :128].astype(np.float32), 2, order=1)
    np.save(get_scan_path("upsampled"), upsampled > 0.5)

    overrides_by_case = {
        "cubes_64": [format_data_override([rock_name]), "samples=200"],
        "cubes_120": [format_data_override([rock_name]), "samples=30", "cut.size=120"],
        "voxels_doubled": [format_data_override(["downsampled"]), "samples=100", "cut.size=48"],
        "voxels_halved": [format_data_override(["upsampled"]), "samples=30", "cut.size=96"],
    }
    results = {}
    for case, overrides in overrides_by_case.items():
        metrics = run_evaluation(model_name, apply_overrides(overrides))["metrics"]
        results[case] = {key: metrics[key] for key in EVALUATION_METRICS}
    return results


def measure_whole_scan(rock_name):
    """Time the solver, and a model that has not seen the rock, on 256^3 voxels in memory."""
    pore = np.ascontiguousarray(read_rock_scan(rock_name)[:256, :256, :256])
    predictor = lithoflow.load(f"without-{rock_name}").predictor
    results = []
    for axis in range(3):
        solve = partial(porous.permeability, pore, axis, device="cpu")
        first_s, flow = time_call(solve)
        second_s, _ = time_call(solve)
        solver_s = min(first_s, second_s)

        predict = partial(predictor.predict, pore, {"axis": axis})
        predict_s = measure_best_time(predict)
        results.append(
            {
                "solver_s": solver_s,
                "predict_s": predict_s,
                "speedup": solver_s / predict_s,
                "relative_error": predict()["k_voxel2"] / flow.k_voxel2 - 1,
            }
        )
    return results


def summarise_pack_study():
    """Return the ranges of the shipped packs, and the correlations of the sequences in a pack."""
    table = porous.pack_study().to_pandas()
    table["k_darcy"] = table["k_voxel2"] * porous.millidarcy(1, "20um") / 1000
    table["diameter_mm"] = table["diameter_voxels"] * VOXEL_SIZE_MM
    range_columns = ["diameter_mm", "porosity", "specific_surface", "k_darcy"]

    sequence_columns = [f"{name}_sequence" for name in SEQUENCE_NAMES]
    correlations = {"all": compute_mean_correlations(table[sequence_columns].to_numpy().tolist())}
    for diameter in 15, 30:
        pack_sequences = []
        for seed in range(20):
            pore = porous.sphere_pack(
                (400, 128, 128), seed, diameter_voxels=diameter, enlarged_share=0.18
            )
            pack_sequences.append(list(porous.features(pore).sequences.values()))
        correlations[f"{diameter * VOXEL_SIZE_MM:g}mm"] = compute_mean_correlations(pack_sequences)

    return {
        "quartiles": table[range_columns].quantile([0, 0.25, 0.5, 0.75, 1]).to_dict("list"),
        "correlations": correlations,
    }


def compute_mean_correlations(pack_sequences):
    """Average the Pearson correlation of each pair of sequences over the packs."""
    matrix = np.mean([np.corrcoef(sequences) for sequences in pack_sequences], axis=0)
    return {
        f"{SEQUENCE_NAMES[row]},{SEQUENCE_NAMES[column]}": matrix[row, column]
        for row, column in combinations(range(len(SEQUENCE_NAMES)), 2)
    }
