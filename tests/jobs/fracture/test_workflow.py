"""Training, evaluating and predicting through the recipes."""

import mlflow
import numpy as np
import pandas as pd
import pytest

from fixtures.fracture import SMALL_MODEL
from helpers import evaluate_registered_model, load_registered_predictor, run_cli_json
from lithoflow import fracture
from lithoflow.fracture.data.stages import STAGE_NAMES
from lithoflow.fracture.data.video_reader import read_frames
from lithoflow.progress import ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor
from lithoflow.runtime.tracking import tracking_uri


def test_recipe_beats_elapsed_time_baseline(fracture_training_result):
    metrics = fracture_training_result["metrics"]
    assert metrics["accuracy"] > metrics["clock_accuracy"] + 0.15


def test_learn_and_recipe_give_same_metrics(fracture_training_result, fracture_labelled_videos):
    model = fracture.learn(fracture_labelled_videos, folds=2, model=SMALL_MODEL)

    expected = dict(fracture_training_result["metrics"])
    assert expected.pop("set_aside_samples", 0) == 0
    assert model.scores == pytest.approx(expected)


def test_evaluation_reports_training_overlap(fracture_training_result, fracture_video_directory):
    result = evaluate_registered_model("staging", f"data={fracture_video_directory}")

    assert result["metrics"]["accuracy"] > 0.85
    notes = " ".join(result["notes"])
    assert "4 of 4 evaluated videos, including test01.mp4, were in the training data" in notes


def test_cli_ray_data_and_mlflow_predict_same_stages(
    fracture_training_result, fracture_video_directory, tmp_path
):
    video_paths = [fracture_video_directory / name for name in ("test01.mp4", "test02.mp4")]
    run_cli_json("predict", "staging", video_paths[0], "-o", tmp_path / "a.csv")
    cli_table = pd.read_csv(tmp_path / "a.csv")
    probability_columns = [f"p_{name}" for name in STAGE_NAMES]
    assert list(cli_table) == ["time_s", "stage", *probability_columns, "in_view"]

    output_directory = tmp_path / "batch"
    predictor = load_registered_predictor("staging")
    with RayExecutor(ignore_progress) as executor:
        predictor.predict_files(video_paths, {}, output_directory, executor.map_batches)
    batch_table = pd.read_csv(output_directory / "stages.csv")
    assert batch_table[batch_table.pop("video") == "test01.mp4"].equals(cli_table)
    assert len(list(output_directory.glob("*.png"))) == 2

    mlflow.set_tracking_uri(tracking_uri())
    greys = np.array([[frame.grey for frame in read_frames(video_paths[0])]])
    (rows,) = mlflow.pyfunc.load_model(fracture_training_result["model"]).predict(greys)["frames"]
    assert pd.DataFrame(rows).equals(cli_table)
