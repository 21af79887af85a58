"""Cross-validation of stage classifiers, with folds of whole videos."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from lithoflow.array_types import Float32Array, Int64Array
from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.models.base import WHOLE_VIDEO_HEAD, StageClassifier
from lithoflow.fracture.models.model import StageModel
from lithoflow.fracture.processing.areas import LabelledVideo
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.metrics import (
    CAUSAL,
    WHOLE_VIDEO,
    StagesByMethod,
    compute_timelines,
    decode_predictions,
)
from lithoflow.ml.executor import Executor
from lithoflow.ml.nn.trainer import TrainFunction, train_locally
from lithoflow.ml.selection.cross_validation import (
    cross_validate,
    rank_candidates,
    select_candidate_per_fold,
)
from lithoflow.ml.selection.splits import assign_folds_by_group

MIN_VIDEO_COUNT = 3


class CandidateFold(NamedTuple):
    """One trial: a candidate, and the fold that is held out from its training."""

    candidate_index: int
    fold: int


class CrossValidationResult(NamedTuple):
    """The outcome of cross-validation.

    Attributes:
        predictions: The out-of-fold predictions for each video.
        ranking: Each candidate with its accuracy, best first.
    """

    predictions: list[StagesByMethod]
    ranking: list[tuple[StageClassifier, float]]

    @property
    def best_candidate(self) -> StageClassifier:
        return self.ranking[0][0]


class ModelSelection:
    """Fits and cross-validates the candidates of a training configuration.

    Attributes:
        candidates: The classifiers to compare.
        fold_count: The number of folds.
    """

    def __init__(
        self,
        videos: Sequence[LabelledVideo],
        config: FractureTrainingConfig,
        parent: StageModel | None = None,
    ) -> None:
        """Assign the folds, and check that each candidate can read each video."""
        check_video_count(len(videos))
        self.candidates = config.list_candidates(parent)
        for candidate in self.candidates:
            for video in videos:
                with prefix_errors(video.name):
                    candidate.compute_features(video.areas)

        self.fold_count = min(config.folds, len(videos))
        self._videos = videos
        self._video_folds = assign_folds_by_group(range(len(videos)), self.fold_count)
        self._seed = config.seed
        self._every_s = config.every_s
        self._initial_weights = parent.weights if parent else None

    def fit(
        self,
        classifier: StageClassifier,
        train: TrainFunction = train_locally,
        test_fold: int | None = None,
    ) -> StageModel:
        """Train ``classifier`` on all videos except those of ``test_fold``."""
        videos = self._videos if test_fold is None else self._get_training_videos(test_fold)
        weights = train(classifier.build_task(videos, self._seed, self._initial_weights))
        minerals = tuple(videos[0].areas.palette.minerals)
        return StageModel(classifier, weights, self._every_s, minerals, compute_timelines(videos))

    def predict_fold(self, trial: CandidateFold) -> tuple[Float32Array, float]:
        """Run one trial. Return its test videos' concatenated probabilities, and the error rate."""
        model = self.fit(self.candidates[trial.candidate_index], test_fold=trial.fold)
        videos = self._get_test_videos(trial.fold)
        probabilities = np.vstack([model.predict_probabilities(video.areas) for video in videos])

        true_stages = np.hstack([video.stages for video in videos])
        predicted_stages = probabilities[:, WHOLE_VIDEO_HEAD].argmax(axis=1)
        return probabilities, float(np.mean(predicted_stages != true_stages))

    def score_candidates(self, executor: Executor) -> CrossValidationResult:
        """Run all trials, and score each fold with the candidate that the other folds select."""
        trials = {
            CandidateFold(index, fold): (
                f"{candidate.title} {index + 1}, fold {fold + 1}",
                candidate,
            )
            for index, candidate in enumerate(self.candidates)
            for fold in range(self.fold_count)
        }
        load_probabilities = cross_validate(executor, _run_trial, trials, self)

        predictions: list[dict[int, StagesByMethod]] = [{} for _ in self.candidates]
        for trial in trials:
            predictions[trial.candidate_index] |= self._decode_fold(
                trial, load_probabilities(trial)
            )
        correct_counts = np.array([self._count_correct_by_fold(row) for row in predictions])

        frame_count = sum(len(video.stages) for video in self._videos)
        ranking = rank_candidates(self.candidates, correct_counts, frame_count)
        return CrossValidationResult(
            self._combine_predictions(predictions, correct_counts), ranking
        )

    def _get_training_videos(self, test_fold: int) -> list[LabelledVideo]:
        return list(compress(self._videos, self._video_folds != test_fold))

    def _get_test_videos(self, test_fold: int) -> list[LabelledVideo]:
        return list(compress(self._videos, self._video_folds == test_fold))

    def _decode_fold(
        self, trial: CandidateFold, probabilities: Float32Array
    ) -> dict[int, StagesByMethod]:
        """Decode the probabilities of ``predict_fold`` into predictions by video index."""
        classifier = self.candidates[trial.candidate_index]
        timelines = compute_timelines(self._get_training_videos(trial.fold))
        predictions = {}
        start = 0
        for video_index in np.flatnonzero(self._video_folds == trial.fold).tolist():
            times_s = self._videos[video_index].areas.time_s
            stop = start + len(times_s)
            predictions[video_index] = decode_predictions(
                classifier, probabilities[start:stop], times_s, timelines
            )
            start = stop
        return predictions

    def _count_correct_by_fold(self, predictions: dict[int, StagesByMethod]) -> Int64Array:
        """Count one candidate's correct whole-video predictions in each fold."""
        counts = np.zeros(self.fold_count, np.int64)
        for video_index, video in enumerate(self._videos):
            is_correct = predictions[video_index][WHOLE_VIDEO] == video.stages
            counts[self._video_folds[video_index]] += is_correct.sum()
        return counts

    def _combine_predictions(
        self, predictions: Sequence[dict[int, StagesByMethod]], correct_counts: Int64Array
    ) -> list[StagesByMethod]:
        """Select each video's predictions, overall and within each title if there are several.

        Args:
            predictions: For each candidate, the out-of-fold predictions by video index.
            correct_counts: Correct frames, with shape (candidate_count, fold_count).
        """

        def select_predictions(candidate_indices: list[int]) -> list[StagesByMethod]:
            selection_by_fold = select_candidate_per_fold(correct_counts[candidate_indices])
            return [
                dict(predictions[candidate_indices[selection_by_fold[fold]]][video_index])
                for video_index, fold in enumerate(self._video_folds)
            ]

        combined = select_predictions(list(range(len(self.candidates))))
        if not all(candidate.is_causal for candidate in self.candidates):
            for video_predictions in combined:
                video_predictions.pop(CAUSAL, None)

        indices_by_title: dict[str, list[int]] = {}
        for index, candidate in enumerate(self.candidates):
            indices_by_title.setdefault(candidate.title, []).append(index)
        if len(indices_by_title) > 1:
            for title, indices in indices_by_title.items():
                for video_index, selected in enumerate(select_predictions(indices)):
                    combined[video_index][title] = selected[WHOLE_VIDEO]
        return combined


def check_video_count(video_count: int) -> None:
    """Raise an InputError if there are too few videos to cross-validate."""
    if video_count < MIN_VIDEO_COUNT:
        raise InputError(
            f"Training needs at least {MIN_VIDEO_COUNT} videos for cross-validation; got "
            f"{video_count}."
        )


def _run_trial(trial: CandidateFold, selection: ModelSelection) -> tuple[Float32Array, float]:
    return selection.predict_fold(trial)
