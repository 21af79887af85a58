"""Per-frame scores of a model, and of two baselines that use only time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lithoflow.array_types import Float32Array, Float64Array, Int64Array
from lithoflow.fracture.data.stages import STAGE_COUNT, STAGE_NAMES
from lithoflow.fracture.models.base import CAUSAL_HEAD, WHOLE_VIDEO_HEAD, StageClassifier
from lithoflow.fracture.models.model import StageModel, decode_causal_stages
from lithoflow.fracture.processing.areas import LabelledVideo
from lithoflow.ml.decoding import ClassIndices
from lithoflow.ml.evaluation.classification import compute_confusion_matrix

StagesByMethod = dict[str, ClassIndices]
"""The predicted stage of each frame of one video, by the name of the prediction method."""

# The method names are the values of the column "model" in scores.json.
WHOLE_VIDEO = "whole video"
CAUSAL = "causal"
ELAPSED_TIME_BASELINE = "clock alone"
RELATIVE_TIME_BASELINE = "share of the duration"

_METRIC_PREFIXES = {
    WHOLE_VIDEO: "",
    CAUSAL: "causal_",
    ELAPSED_TIME_BASELINE: "clock_",
    RELATIVE_TIME_BASELINE: "duration_share_",
}
_MIN_DURATION_S = 1e-9


def compute_timelines(videos: Sequence[LabelledVideo]) -> Float64Array:
    """Return each video's start times of stages II to IV and its end time; shape (count, 4)."""
    timelines = []
    for video in videos:
        first_frames = np.searchsorted(video.stages, [1, 2, 3])
        start_times_s = np.r_[video.areas.time_s, np.inf][first_frames]
        timelines.append([*start_times_s, video.areas.time_s[-1]])
    return np.array(timelines, np.float64)


def predict_stages(model: StageModel, video: LabelledVideo) -> StagesByMethod:
    """Predict a video's stages with each head of ``model`` and with the baselines."""
    probabilities = model.predict_probabilities(video.areas)
    return decode_predictions(model.classifier, probabilities, video.areas.time_s, model.timelines)


def decode_predictions(
    classifier: StageClassifier,
    probabilities: Float32Array,
    times_s: Float64Array,
    training_timelines: Float64Array,
) -> StagesByMethod:
    """Decode one video's probabilities, and add the baselines' predictions.

    Args:
        classifier: The classifier that gave the probabilities.
        probabilities: Shape (frame_count, head_count, 4).
        times_s: The time of each frame.
        training_timelines: ``compute_timelines`` of the training videos.
    """
    stages = {WHOLE_VIDEO: classifier.decode_stages(probabilities[:, WHOLE_VIDEO_HEAD])}
    if classifier.is_causal:
        stages[CAUSAL] = decode_causal_stages(probabilities[:, CAUSAL_HEAD])

    start_times_s = training_timelines[:, :3]
    durations_s = training_timelines[:, 3:].clip(_MIN_DURATION_S)
    relative_times = times_s / max(times_s[-1], _MIN_DURATION_S)
    stages[ELAPSED_TIME_BASELINE] = _find_majority_stages(times_s, start_times_s)
    stages[RELATIVE_TIME_BASELINE] = _find_majority_stages(
        relative_times, start_times_s / durations_s
    )
    return stages


def compute_confusion_matrices(
    videos: Sequence[LabelledVideo], predictions: Sequence[StagesByMethod]
) -> dict[str, Int64Array]:
    """Return each method's confusion matrix over all frames, with true stages as rows."""
    true_stages = np.hstack([video.stages for video in videos])
    matrices = {}
    for method in predictions[0]:
        predicted_stages = np.hstack([prediction[method] for prediction in predictions])
        matrices[method] = compute_confusion_matrix(true_stages, predicted_stages, STAGE_COUNT)
    return matrices


def build_score_rows(matrices: Mapping[str, Int64Array]) -> list[dict[str, Any]]:
    """Tabulate each method's accuracy and per-stage recall, which is None for an absent stage."""
    rows = []
    for method, matrix in matrices.items():
        row: dict[str, Any] = {"model": method, "accuracy": float(matrix.trace() / matrix.sum())}
        for index, name in enumerate(STAGE_NAMES):
            frame_count = matrix[index].sum()
            row[name] = float(matrix[index, index] / frame_count) if frame_count else None
        rows.append(row)
    return rows


def compute_metrics(matrices: Mapping[str, Int64Array]) -> dict[str, float]:
    """Return ``<prefix>accuracy`` and ``<prefix><stage>_stage_recall`` for each method."""
    metrics = {}
    for row in build_score_rows(matrices):
        prefix = _METRIC_PREFIXES.get(row["model"], f"{row['model'].replace(' ', '_')}_")
        metrics[f"{prefix}accuracy"] = row["accuracy"]
        for name in STAGE_NAMES:
            if row[name] is not None:
                metrics[f"{prefix}{name}_stage_recall"] = row[name]
    return metrics


def _find_majority_stages(times: Float64Array, start_times: Float64Array) -> ClassIndices:
    """Return the most frequent stage of the training videos at each time."""
    stages_by_video = (times[:, None, None] >= start_times).sum(axis=2)
    votes = (stages_by_video[..., None] == range(STAGE_COUNT)).sum(axis=1)
    majority_stages: ClassIndices = votes.argmax(axis=1).astype(np.int8)
    return majority_stages
