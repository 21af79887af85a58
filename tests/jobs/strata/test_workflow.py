"""Training, prediction and evaluation through recipes, Ray and MLflow."""

from pathlib import Path

import mlflow
import pandas as pd
import pytest

from fixtures.strata import RECIPE_TAGGER
from helpers import evaluate_registered_model, load_registered_predictor, run_cli_json
from lithoflow.progress import ignore_progress
from lithoflow.runtime.storage.path import get_storage_root
from lithoflow.runtime.tracking.client import create_client, tracking_uri
from lithoflow.strata import learn, read_site
from lithoflow.strata.data.site import LAYER_COLUMNS, lookup_layer_values
from lithoflow_jobs.recipes import load_recipe
from lithoflow_jobs.workflow import run_training


def test_run_logs_metrics_and_child_runs(strata_training_result):
    assert strata_training_result["metrics"]["soundings_accuracy"] > 0.9
    assert strata_training_result["metrics"]["samples_accuracy"] > 0.7

    client = create_client()
    run_id = strata_training_result["run_id"]
    experiment_id = client.get_run(run_id).info.experiment_id
    child_runs = client.search_runs([experiment_id], f"tags.mlflow.parentRunId = '{run_id}'")
    assert len(child_runs) == 2 * (1 + 2) + 1  # folds times candidates, and one final network


def test_run_output_keeps_logged_layers_and_predicts_others(strata_training_result, site_directory):
    layers = pd.read_csv(site_directory / "out/layers.csv")
    logged = pd.read_csv(site_directory / "layers.csv")
    assert len(logged.merge(layers[layers["confidence"].isna()])) == len(logged)

    unlabelled_rows = read_site(site_directory).readings.query("label.isna()")
    truth = pd.read_csv(site_directory / "truth/layers.csv")
    predicted = lookup_layer_values(unlabelled_rows, layers)
    assert (predicted == lookup_layer_values(unlabelled_rows, truth)).mean() > 0.9

    suffixes = {path.suffix for path in (site_directory / "out").glob("layers.*")}
    assert suffixes == {".csv", ".xlsx", ".ags", ".geojson"}


def test_learn_and_recipe_give_same_metrics(strata_training_result, site_directory):
    site = read_site(site_directory)
    model = learn(site, folds=2, soundings=RECIPE_TAGGER, samples={"kind": "knn,bayes"})

    # Confidences are rounded to 0.001, and the thread count can change which way they round.
    assert model.scores == pytest.approx(strata_training_result["metrics"], abs=1e-3)


def test_predict_command_and_pyfunc_agree(strata_training_result, site_directory, tmp_path):
    soundings_path = site_directory / "soundings.csv"
    output = tmp_path / "a.xlsx"
    run_cli_json("predict", "layering", soundings_path, site_directory / "holes.csv", "-o", output)
    layers = pd.read_excel(output)
    assert {*LAYER_COLUMNS, "confidence", "top_elevation_m"} < set(layers)
    assert layers["hole_id"].nunique() == 16

    mlflow.set_tracking_uri(tracking_uri())
    pyfunc_model = mlflow.pyfunc.load_model(strata_training_result["model"])
    sounding = pd.read_csv(soundings_path).query("hole_id == 'CPT04'")
    rows = sounding.drop(columns="hole_id").to_numpy()
    (pyfunc_layers,) = pyfunc_model.predict(rows[None])["layers"]
    assert pyfunc_layers == load_registered_predictor("layering").predict(rows, {})["layers"]

    expected_labels = layers.query("hole_id == 'CPT04'")["label"].tolist()
    assert [layer["label"] for layer in pyfunc_layers] == expected_labels


def test_evaluate_reports_training_overlap(strata_training_result, site_directory):
    result = evaluate_registered_model(
        "layering", f"data={site_directory}", f"layers={site_directory}/truth/layers.csv"
    )
    assert result["metrics"]["soundings_holes"] == 16
    assert "30 of 40 evaluated holes" in " ".join(result["notes"])


@pytest.mark.slow
def test_resumed_run_reuses_completed_trials(cluster, site_directory):
    stage_titles = []

    def stop_at_first_scoring(title, total):
        stage_titles.append(title)
        if title.startswith("Scoring") and stage_titles.count(title) == 1:
            raise KeyboardInterrupt
        return ignore_progress(title, total)

    def get_trial_mtimes(run_id):
        trial_paths = Path(get_storage_root().path, run_id, "trials").glob("*.json")
        return {path: path.stat().st_mtime_ns for path in trial_paths}

    data = f"data=[{site_directory}/samples.csv, {site_directory}/layers.csv]"
    recipe = load_recipe(
        "strata/published", [data, "folds=2", "samples.kind=knn", "samples.weights="]
    )
    with pytest.raises(KeyboardInterrupt):
        run_training(recipe, stop_at_first_scoring)
    (run_id,) = [title.removeprefix("Run ") for title in stage_titles if title.startswith("Run ")]
    original_mtimes = get_trial_mtimes(run_id)
    assert original_mtimes

    result = run_training(recipe, stop_at_first_scoring, run_id)
    assert result["metrics"]["samples_accuracy"] > 0.6
    assert get_trial_mtimes(run_id) == original_mtimes
