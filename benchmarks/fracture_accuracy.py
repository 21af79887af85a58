"""Accuracy of areas and stages on held-out synthetic videos. Run it through accuracy.py."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from lithoflow import fracture
from lithoflow.fracture.data.stages import assign_stages
from lithoflow.fracture.processing.areas import LabelledVideo
from lithoflow.fracture.synthetic.experiment import FACE_SIZE
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.metrics import (
    compute_confusion_matrices,
    compute_metrics,
    predict_stages,
)
from lithoflow.fracture.training.model_selection import ModelSelection
from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.threads import get_thread_count
from lithoflow_jobs.recipes import load_recipe

TRAINING_VIDEO_COUNT = 6
TEST_VIDEO_COUNT = 14


def measure():
    """Score the default model without picks, and the published model on each series with them."""
    torch.set_num_threads(1)
    indices = range(TRAINING_VIDEO_COUNT + TEST_VIDEO_COUNT)
    with ProcessPoolExecutor(get_thread_count(), get_context("spawn")) as pool:
        results = pool.map(measure_synthetic_video, indices)
        with_picks, without_picks, area_errors = zip(*results, strict=True)

        grid = load_recipe("fracture/published", ["data=-"]).model
        futures = {}
        for series in grid["series"]:
            config = FractureTrainingConfig(folds=3, model=grid | {"series": series})
            futures[series] = pool.submit(score_on_test_videos, with_picks, config)

    test_errors = pd.DataFrame(area_errors[TRAINING_VIDEO_COUNT:])
    return {
        **test_errors.mean().to_dict(),
        **score_on_test_videos(without_picks, FractureTrainingConfig()),
        "worst_video": test_errors.max().to_dict(),
        "published": {series: future.result() for series, future in futures.items()},
    }


def measure_synthetic_video(index):
    """Return a video measured with picks, the same without picks, and the errors of both."""
    experiment = fracture.generated_test(index)
    videos = []
    errors = {}
    with TemporaryDirectory() as directory:
        video_path = experiment.write(Path(directory))
        picks_by_suffix = {"": str(video_path.with_suffix(".picks.csv")), "_without_picks": None}
        for suffix, picks in picks_by_suffix.items():
            areas = fracture.measure(video_path, picks=picks)
            stages = assign_stages(areas.time_s, experiment.stage_ends_s[:3])
            videos.append(LabelledVideo(video_path.name, areas, stages))

            mineral_error, crack_error = compute_area_errors(experiment, areas)
            errors[f"mineral_area_error{suffix}"] = mineral_error
            errors[f"crack_area_error{suffix}"] = crack_error
    return *videos, errors


def compute_area_errors(experiment, areas):
    """Return the mean relative errors of the minerals, and of the cracks from mid-stage III."""
    expected = experiment.compute_areas(areas.time_s)
    errors = (areas.table(FACE_SIZE)[expected.columns] / expected - 1).abs()
    is_cracked = areas.time_s >= np.mean(experiment.stage_ends_s[1:3])
    crack_errors = errors.pop("crack_mm2")[is_cracked]
    return errors.to_numpy().mean(), crack_errors.mean()


def score_on_test_videos(videos, config):
    """Select and train a model on the training videos, and return its test metrics."""
    torch.set_num_threads(1)
    selection = ModelSelection(videos[:TRAINING_VIDEO_COUNT], config)
    classifier = selection.candidates[0]
    if len(selection.candidates) > 1:
        classifier = selection.score_candidates(LocalExecutor()).best_candidate
    model = selection.fit(classifier)

    test_videos = videos[TRAINING_VIDEO_COUNT:]
    predictions = [predict_stages(model, video) for video in test_videos]
    return compute_metrics(compute_confusion_matrices(test_videos, predictions))
