"""Training runs of the porous recipes, and the models that they register."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pytest

from helpers import (
    generate_blobs,
    load_registered_predictor,
    run_cli_expecting_error,
    run_cli_json,
    run_recipe,
)
from lithoflow.errors import InputError
from lithoflow.ml.evaluation.regression import compute_rmse
from lithoflow.porous import learn, permeability, sphere_pack
from lithoflow.progress import ignore_progress
from lithoflow.runtime.tracking import tracking_uri
from lithoflow.runtime.tracking.client import create_client
from lithoflow.runtime.tracking.registry import Registry
from lithoflow.runtime.tracking.run import load_unfinished_recipe
from lithoflow_jobs.recipes import load_recipe, parse_recipe_values, validate_recipe
from lithoflow_jobs.workflow import run_training

SEARCHED_MODELS = ("knn", "forest", "svr")
MODELS = (*SEARCHED_MODELS, "lstm", "residual")
PACK = sphere_pack((32, 32, 32), 99, diameter_voxels=10)


def download_artifact(run_id, name, directory):
    return Path(create_client().download_artifacts(run_id, name, str(directory)))


def test_run_registers_model_with_lowest_validation_rmse(porous_training_result):
    assert porous_training_result["model"] == "models:/packs/1"
    assert porous_training_result["aliases"] == ["champion"]
    metrics = porous_training_result["metrics"]
    assert metrics["validation_rmse"] == min(metrics[f"{name}_validation_rmse"] for name in MODELS)
    assert metrics["test_rmse"] < 0.5 * metrics["lstm_test_rmse"]
    assert metrics["test_rmse"] < 0.5 * metrics["network_estimate_test_rmse"]
    assert metrics["lstm_test_r2"] > 0.6
    assert metrics["kozeny_carman_test_r2"] > 0.6


def test_run_records_recipe_code_data_trials_and_plot(porous_training_result, tmp_path):
    client = create_client()
    run_id = porous_training_result["run_id"]
    metrics = porous_training_result["metrics"]
    run = client.get_run(run_id)
    assert run.info.status == "FINISHED"
    assert run.data.metrics == pytest.approx(metrics)
    assert (run.data.params["seed"], run.data.params["lstm.epochs"]) == ("0", "30")
    assert run.data.tags["code_version"].startswith("0.")
    assert len(run.data.tags["data_digest"]) == 64
    plot_path = download_artifact(run_id, "plots/1-test-samples.png", tmp_path)
    assert plot_path.read_bytes()[1:4] == b"PNG"
    assert load_recipe(str(download_artifact(run_id, "recipe.yaml", tmp_path))).samples == 60

    children = client.search_runs(run.info.experiment_id, f"tags.mlflow.parentRunId = '{run_id}'")
    child_names = [child.info.run_name for child in children]
    assert sorted(child_names) == sorted([*MODELS, *SEARCHED_MODELS])
    lstm_run = children[child_names.index("lstm")]
    history = client.get_metric_history(lstm_run.info.run_id, "validation_rmse")
    assert [point.step for point in history] == list(range(1, 31))
    best_rmse = min(point.value for point in history)
    assert best_rmse == pytest.approx(metrics["lstm_validation_rmse"], rel=1e-4)


def test_stored_model_contains_no_pickle(porous_training_result, tmp_path):
    paths = download_artifact(porous_training_result["run_id"], "model", tmp_path).rglob("*.*")
    assert {path.suffix for path in paths} == {".json", ".safetensors", ".txt", ".yaml"}


def test_predict_matches_mlflow_and_approximates_solver(porous_training_result, tmp_path):
    image_path = tmp_path / "pack.npy"
    output_path = tmp_path / "prediction.json"
    np.save(image_path, PACK)
    result = run_cli_json("predict", "packs", image_path, "voxel_size=20um", "-o", output_path)
    assert result["k_voxel2"] == pytest.approx(permeability(PACK, sides="periodic").k_voxel2, 0.05)
    assert result["k_md"] == pytest.approx(result["k_voxel2"] * 400_000 / 0.9869233)
    assert result["in_training_range"]
    assert json.loads(output_path.read_text()) == result

    mlflow.set_tracking_uri(tracking_uri())
    rows = mlflow.pyfunc.load_model("models:/packs@champion").predict(np.stack([~PACK, PACK]))
    assert rows["k_voxel2"][1] == result["k_voxel2"]
    assert rows["in_training_range"].tolist() == [False, True]


def test_predictor_flags_sealed_and_out_of_range_images(porous_training_result):
    predictor = load_registered_predictor("packs")
    sealed = predictor.predict(PACK & (np.arange(32) != 9), {"axis": "2"})
    assert (sealed["k_voxel2"], sealed["k_md"], sealed["sealed"]) == (0, None, True)
    assert sealed["interval_voxel2"] == [0, 0]

    highly_porous = generate_blobs((32, 32, 32), 0.8, width=5)
    assert not predictor.predict(highly_porous, {})["in_training_range"]
    with pytest.raises(InputError, match="Did you mean voxel_size"):
        predictor.predict(PACK, {"voxelsize": "2um"})


def test_verify_compares_larger_image_with_solver(porous_training_result, tmp_path):
    large_pack = sphere_pack((90, 70, 61), 5, diameter_voxels=10)
    np.save(tmp_path / "pack.npy", large_pack)
    result = run_cli_json("predict", "packs", tmp_path / "pack.npy", "voxel_size=2um", "--verify")

    solver_k = permeability(large_pack, sides="periodic").k_voxel2
    assert result["solver_k_voxel2"] == pytest.approx(solver_k)
    assert result["solver_k_md"] / result["k_md"] == pytest.approx(solver_k / result["k_voxel2"])
    assert result["relative_error"] == pytest.approx(result["k_voxel2"] / solver_k - 1)
    assert abs(result["relative_error"]) < 0.05
    assert result["in_training_range"]
    lower_bound, upper_bound = result["interval_voxel2"]
    assert result["solver_in_interval"] == (lower_bound <= solver_k <= upper_bound)


def test_models_commands_list_model_and_reject_unknown_references(porous_training_result):
    versions = run_cli_json("models", "list")["models"]
    assert "models:/packs/1" in [version["uri"] for version in versions]
    assert run_cli_json("models", "show", "packs")["run"]["samples"] == "60"
    assert "Did you mean packs?" in run_cli_expecting_error("predict", "pakcs", "a.npy")
    for reference in "packs/9", "packs@best":
        with pytest.raises(InputError, match="has the versions 1"):
            Registry().find_version(reference)


def test_scan_is_split_by_block_and_sealed_cubes_are_excluded(cluster, tmp_path):
    scan = generate_blobs((64, 64, 84), 0.26)
    np.save(tmp_path / "scan.npy", (~scan).astype(np.uint8))
    overrides = ["samples=90", "cut.size=16", "models=residual", "name=scans", "pore=0"]
    result = run_recipe("porous/default", f"data={tmp_path}/*.npy", "voxel_size=3um", *overrides)

    metrics = result["metrics"]
    rows = json.loads(download_artifact(result["run_id"], "predictions.json", tmp_path).read_text())
    assert metrics["sealed_samples"] > 0
    assert len(rows) == metrics["flowing_samples"] == 90 - metrics["sealed_samples"]

    predictor = load_registered_predictor(result["model"])
    voxels_by_split = {name: np.zeros_like(scan) for name in ("train", "validation", "test")}
    for row in rows:
        cube = tuple(slice(start, start + 16) for start in row["corner"])
        voxels_by_split[row["side"]][cube] = True
        assert permeability(scan[cube], row["axis"]).k_voxel2 == pytest.approx(row["k_voxel2"])
        prediction = predictor.predict(scan[cube], {"axis": row["axis"]})
        assert prediction["k_voxel2"] == pytest.approx(row["predicted_k_voxel2"])
        assert prediction["k_md"] is None, "the voxel size is not inherited from training"
    assert np.sum(list(voxels_by_split.values()), axis=0).max() == 1

    test_rows = [row for row in rows if row["side"] == "test"]
    labels = np.log10([row["k_voxel2"] for row in test_rows])
    predictions = np.log10([row["predicted_k_voxel2"] for row in test_rows])
    assert compute_rmse(labels, predictions) == pytest.approx(metrics["test_rmse"])


def test_learn_and_recipe_give_same_metrics(cluster, tmp_path):
    scan = generate_blobs((40, 40, 40), 0.5)
    np.save(tmp_path / "scan.npy", scan)
    result = run_recipe(
        "porous/default",
        f"data={tmp_path / 'scan.npy'}",
        "name=parity",
        "samples=30",
        "axis=all",
        "max_steps=10000",
        "models=residual,knn",
        "trials=4",
        "residual.epochs=5",
    )
    model = learn(
        scan,
        samples=30,
        axis="all",
        max_steps=10_000,
        models=["residual", "knn"],
        trials=4,
        residual={"epochs": 5},
    )
    expected = dict(result["metrics"])
    assert expected.pop("set_aside_samples") == 0
    assert model.scores == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_interrupted_run_resumes_from_any_directory_unless_data_changed(
    cluster, tmp_path, monkeypatch
):
    def stop_before_registering(title, total):
        if title.startswith("Registering"):
            raise KeyboardInterrupt
        return ignore_progress(title, total)

    monkeypatch.chdir(tmp_path)
    scan = generate_blobs((40, 40, 40), 0.5)
    np.save("scan.npy", scan)
    overrides = ["data=scan.npy", "samples=20", "models=residual", "residual.epochs=3"]
    recipe = load_recipe("porous/default", [*overrides, "name=resumed"])
    with pytest.raises(KeyboardInterrupt) as interruption:
        run_training(recipe, stop_before_registering)
    run_id = interruption.value.__notes__[0].split()[-1]

    monkeypatch.chdir(tmp_path.parent)
    recipe = validate_recipe(parse_recipe_values(load_unfinished_recipe(run_id), []))
    np.save(tmp_path / "scan.npy", ~scan)
    with pytest.raises(InputError, match="data have changed"):
        run_training(recipe, resume=run_id)

    progress_updates = []

    def record_progress(title, total):
        return lambda *update: progress_updates.append(update)

    np.save(tmp_path / "scan.npy", scan)
    result = run_training(recipe, record_progress, run_id)
    assert (result["run_id"], result["model"]) == (run_id, "models:/resumed/1")
    assert progress_updates == [], "no sample and no epoch is repeated"
    with pytest.raises(InputError, match="is not an unfinished run"):
        load_unfinished_recipe(run_id)


def test_run_rejects_duplicate_scan(tmp_path):
    for name in "a.npy", "b.npy":
        np.save(tmp_path / name, PACK)
    with pytest.raises(InputError, match="is the same scan as"):
        run_recipe("porous/default", f"data={tmp_path}/*.npy")
