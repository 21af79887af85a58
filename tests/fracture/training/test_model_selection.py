"""Cross-validation of the stage classifiers."""

import numpy as np
import pytest

from fixtures.fracture import SMALL_MODEL
from lithoflow.fracture.models.base import WHOLE_VIDEO_HEAD
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.metrics import (
    CAUSAL,
    WHOLE_VIDEO,
    compute_confusion_matrices,
    compute_metrics,
)
from lithoflow.fracture.training.model_selection import CandidateFold, ModelSelection
from lithoflow.ml.local_executor import LocalExecutor


def test_default_model_beats_elapsed_time_and_is_monotonic(fracture_labelled_videos):
    videos = fracture_labelled_videos
    selection = ModelSelection(videos, FractureTrainingConfig(folds=2, model=SMALL_MODEL))

    predictions = selection.score_candidates(LocalExecutor()).predictions

    metrics = compute_metrics(compute_confusion_matrices(videos, predictions))
    assert metrics["accuracy"] > metrics["clock_accuracy"] + 0.15
    assert metrics["causal_accuracy"] > metrics["clock_accuracy"] + 0.15
    for prediction in predictions:
        assert (np.diff(prediction[WHOLE_VIDEO]) >= 0).all()
        assert (np.diff(prediction[CAUSAL]) >= 0).all()


def test_predict_fold_is_independent_of_test_labels(fracture_labelled_videos):
    first_video, *other_videos = fracture_labelled_videos
    relabelled_video = first_video._replace(stages=3 - first_video.stages)
    config = FractureTrainingConfig(folds=2, model={"steps": 10, "width": 4})
    original = ModelSelection([first_video, *other_videos], config)
    relabelled = ModelSelection([relabelled_video, *other_videos], config)

    is_unchanged = []
    for fold in range(2):
        expected, _ = original.predict_fold(CandidateFold(0, fold))
        probabilities, _ = relabelled.predict_fold(CandidateFold(0, fold))
        is_unchanged.append(np.array_equal(probabilities, expected))

    # The video is training data for one fold, and test data for the other.
    assert sorted(is_unchanged) == [False, True]


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_single_series_model_is_scored_per_series(fracture_labelled_videos, output):
    videos = fracture_labelled_videos
    settings = {
        "kind": "lstm",
        "series": "crack,quartz",
        "epochs": 120,
        "rate": 0.008,  # at 0.02, the final weights are sensitive to rounding
        "output": output,
    }
    selection = ModelSelection(videos, FractureTrainingConfig(folds=2, model=settings))

    predictions = selection.score_candidates(LocalExecutor()).predictions
    metrics = compute_metrics(compute_confusion_matrices(videos, predictions))
    assert {"lstm_on_crack_accuracy", "lstm_on_quartz_failure_stage_recall"} < set(metrics)

    model = selection.fit(selection.candidates[0])
    probabilities = np.vstack([model.predict_probabilities(video.areas) for video in videos])
    true_stages = np.hstack([video.stages for video in videos])
    accuracy = np.mean(probabilities[:, WHOLE_VIDEO_HEAD].argmax(axis=1) == true_stages)
    assert accuracy > 0.55  # the most frequent stage has 0.32 of the frames
