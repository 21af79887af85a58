"""Evaluating a stage model on labelled videos, and building the report."""

from collections.abc import Sequence

from lithoflow.fracture.data.stages import STAGE_NUMERALS
from lithoflow.fracture.inference.predictor import FracturePredictor
from lithoflow.fracture.processing.areas import LabelledVideo
from lithoflow.fracture.reporting.plots import StageTimeline, plot_areas, plot_timelines
from lithoflow.fracture.training.dataset import Sampling, VideoSource, compute_fingerprints
from lithoflow.fracture.training.metrics import (
    WHOLE_VIDEO,
    StagesByMethod,
    build_score_rows,
    compute_confusion_matrices,
    compute_metrics,
    predict_stages,
)
from lithoflow.io.report import Section
from lithoflow.ml.evaluation.leakage import describe_training_overlap
from lithoflow.ml.evaluation.plots import plot_confusion_matrix
from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel

_MAX_PLOTTED_VIDEOS = 8
_SCORES_CAPTION = (
    "accuracy is the fraction of correctly classified frames, and each stage's column is its "
    "recall. The causal prediction uses no later frame. The two baselines predict the most "
    "frequent stage of the training videos at the same elapsed time, or at the same fraction of "
    "the video's duration."
)


def evaluate_model(
    model: ReferencedModel[FracturePredictor],
    source: VideoSource,
    executor: Executor,
    recorder: RunRecorder,
) -> EvaluationResult:
    """Measure the videos of ``source``, and score ``model`` and the baselines on them."""
    stage_model = model.predictor.model
    sampling = Sampling(stage_model.every_s, stage_model.classifier.is_causal)
    dataset = source.load_dataset(sampling, executor, recorder)

    predictions = [predict_stages(stage_model, video) for video in dataset.videos]
    overlap_notes = list_overlap_notes(recorder, model.uri, dataset.videos)
    notes = [f"{source.title}.", *dataset.notes, *overlap_notes]
    return score_predictions(dataset.videos, predictions, notes)


def list_overlap_notes(
    recorder: RunRecorder, model_uri: str, videos: Sequence[LabelledVideo]
) -> list[str]:
    """Return a warning if ``model_uri`` or an ancestor was trained on any of ``videos``."""
    fingerprints = compute_fingerprints(videos)
    warning = describe_training_overlap(recorder, model_uri, "videos", fingerprints.items())
    return [warning] if warning else []


def score_predictions(
    videos: Sequence[LabelledVideo],
    predictions: Sequence[StagesByMethod],
    notes: Sequence[str],
    extra_sections: Sequence[Section] = (),
) -> EvaluationResult:
    """Score one prediction for each video. ``extra_sections`` end the report."""
    matrices = compute_confusion_matrices(videos, predictions)
    score_rows = build_score_rows(matrices)

    def build_sections() -> list[Section]:
        timelines = [
            StageTimeline(video.name, video.areas.time_s, {"labelled": video.stages, **prediction})
            for video, prediction in zip(videos, predictions, strict=True)
        ]
        confusion_figure = plot_confusion_matrix(matrices[WHOLE_VIDEO], STAGE_NUMERALS)
        first_video = videos[0]
        return [
            Section("Data", " ".join(notes)),
            Section("Scores", _SCORES_CAPTION, score_rows, confusion_figure),
            Section("Stages", figure=plot_timelines(timelines[:_MAX_PLOTTED_VIDEOS])),
            Section(
                f"Areas in {first_video.name}",
                "The background shows the labelled stages.",
                figure=plot_areas(first_video.areas, None, first_video.stages),
            ),
            *extra_sections,
        ]

    return EvaluationResult(compute_metrics(matrices), score_rows, notes, build_sections)
