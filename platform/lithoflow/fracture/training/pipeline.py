"""The training pipeline behind both ``learn()`` and the recipes."""

import json
from functools import partial

from lithoflow.fracture.inference.predictor import FracturePredictor
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.dataset import Sampling, VideoSource, compute_fingerprints
from lithoflow.fracture.training.evaluation import list_overlap_notes, score_predictions
from lithoflow.fracture.training.model_selection import ModelSelection
from lithoflow.ml.executor import TRAINING_LOSS, Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.ml.selection.cross_validation import build_ranking_section


def train_model(
    source: VideoSource,
    config: FractureTrainingConfig,
    executor: Executor,
    recorder: RunRecorder,
    parent: ReferencedModel[FracturePredictor] | None = None,
) -> TrainingResult:
    """Measure the videos, cross-validate the candidates, and train the best on all videos.

    Args:
        source: The labelled videos.
        config: The sampling interval, folds and candidates.
        executor: Runs the measurement, the trials and the final training.
        recorder: Records the data set and the selected hyperparameters.
        parent: The model to fine-tune, if any.

    Returns:
        The predictor, with its out-of-fold scores.

    Raises:
        InputError: If there are fewer than three valid videos, a video has only one stage, or
            ``parent`` is of another kind.
    """
    parent_model = parent.predictor.model if parent else None
    is_causal = any(candidate.is_causal for candidate in config.list_candidates(parent_model))
    recorder.pin_inputs(source.compute_inputs_digest())
    dataset = source.load_dataset(Sampling(config.every_s, is_causal), executor, recorder)

    selection = ModelSelection(dataset.videos, config, parent_model)
    validation = selection.score_candidates(executor)
    classifier = validation.best_candidate
    hyperparameters = classifier.model_dump()
    recorder.log_params({"chosen": hyperparameters})

    train = partial(executor.train, classifier.kind, hyperparameters, metric=TRAINING_LOSS)
    model = selection.fit(classifier, train)
    recorder.attach_file("videos.json", json.dumps(compute_fingerprints(dataset.videos)))

    notes = [f"{source.title}. Each video was scored out of fold.", *dataset.notes]
    if parent:
        notes += list_overlap_notes(recorder, parent.uri, dataset.videos)
    sections = []
    if len(selection.candidates) > 1:
        sections.append(build_ranking_section("Candidates", validation.ranking))

    evaluation = score_predictions(dataset.videos, validation.predictions, notes, sections)
    return TrainingResult(FracturePredictor(model), classifier.title, dataset.digest, evaluation)
