"""The borehole classifiers of Liu and Wang, which classify each sample independently."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator
from scipy.special import softmax
from torch import Tensor, nn

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import BoolArray, Float32Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.ml.nn.sequence_labelling import sample_sequence
from lithoflow.ml.nn.trainer import TrainingTask
from lithoflow.ml.tree_ensembles import expand_class_columns
from lithoflow.settings import suggest_name
from lithoflow.strata.data.cleaning import Rejection
from lithoflow.strata.models.base import (
    LayerClassifier,
    PredictProbabilities,
    TrainingData,
    build_tagging_task,
    run_network,
)
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.models.sample_indices import (
    FEATURE_NAMES,
    build_sample_features,
    list_sample_rejections,
)
from lithoflow.strata.processing.logs import HoleKind, HoleLog, concatenate_labels, split_by_log

_MIN_LOCAL_SAMPLES = 20  # distance_m is extended until it includes this many samples
_MLP_WEIGHT_DECAY = 1e-4

# The stored names of arrays.
_MEDIANS_KEY = "usual"
_COORDINATES_KEY = "places"


class _SampleClassifier(LayerClassifier):
    """The feature preprocessing that all sample classifiers have in common."""

    scaling: Literal["standard", "range"] = "standard"
    """Whether features are standardised, or scaled to the range 0 to 1."""

    weights: dict[str, NonNegativeFloat] = {}  # noqa: RUF012
    """Factors that are applied to features after scaling, such as ``{depth: 2}``."""

    words: bool = False
    """Whether the logged colour and soil name are features. They often restate the label."""

    gaps: float = Field(0.5, ge=0, le=1)
    """The largest fraction of its features that a training sample may lack."""

    @field_validator("weights")
    @classmethod
    def _validate_feature_names(cls, weights: dict[str, float]) -> dict[str, float]:
        for name in weights:
            if name not in FEATURE_NAMES:
                hint = suggest_name(name, FEATURE_NAMES)
                raise ValueError(f"weights.{name} is not a feature. {hint}")
        return weights

    def list_rejections(self, rows: pd.DataFrame) -> list[Rejection]:
        return list_sample_rejections(rows, self.words, self.gaps)

    def _fit_scaling(self, logs: Sequence[HoleLog]) -> Arrays:
        """Return the median, origin and scale factor of each feature over the labelled steps."""
        tables = [build_sample_features(log, self.words)[log.is_labelled] for log in logs]
        x = np.ma.masked_invalid(np.vstack(tables))
        if self.scaling == "standard":
            origin = x.mean(0)
            scale = x.std(0)
        else:
            origin = x.min(0)
            scale = x.max(0) - origin

        weights = np.array([self.weights.get(name, 1) for name in FEATURE_NAMES])
        return {
            _MEDIANS_KEY: np.ma.median(x, axis=0).filled(0),
            "origin": origin.filled(0),
            "factor": (weights / scale).filled(0),
        }

    def _build_inputs(self, scaling: Arrays, log: HoleLog) -> Float32Array:
        x = build_sample_features(log, self.words)
        x = np.where(np.isnan(x), scaling[_MEDIANS_KEY], x)
        return ((x - scaling["origin"]) * scaling["factor"]).astype(np.float32)


class _FittedEstimator(NamedTuple):
    """A scikit-learn classifier, or None if its training samples all have one class."""

    estimator: Any
    classes: ClassIndices


class EstimatorClassifier(_SampleClassifier):
    """A scikit-learn classifier.

    A stored model holds the training samples, because a fitted estimator could only be stored as a
    pickle. The estimator is fitted when the model is loaded or, with ``distance_m``, for each hole.
    """

    kind: Literal["bayes", "tree", "forest", "svm"]
    """The model type."""

    distance_m: PositiveFloat | None = None
    """If set, each hole is classified using only the training samples within this distance."""

    def prepare_training(self, data: TrainingData) -> tuple[Arrays, None]:
        scaling = self._fit_scaling(data.logs)
        x = np.vstack([self._build_inputs(scaling, log) for log in data.logs])
        y = concatenate_labels(data.logs)
        step_counts = [log.step_count for log in data.logs]
        coordinates = np.repeat([log.position[:2] for log in data.logs], step_counts, axis=0)

        is_labelled = y != UNLABELLED
        training_set: Arrays = {
            "x": x[is_labelled],
            "y": y[is_labelled],
            _COORDINATES_KEY: coordinates[is_labelled],
            "seed": np.array(data.seed),
        }
        return scaling | training_set, None

    def load(
        self, arrays: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind
    ) -> PredictProbabilities:
        if self.distance_m:
            return partial(self._predict_locally, arrays, neighbours.class_count, self.distance_m)
        fitted = self._fit_estimator(arrays, np.ones(len(arrays["y"]), bool))
        return partial(self._predict, arrays, neighbours.class_count, fitted)

    def _predict_locally(
        self, arrays: Arrays, class_count: int, max_distance_m: float, logs: Sequence[HoleLog]
    ) -> list[Float32Array]:
        """Predict each hole with an estimator that is fitted to the samples near it."""
        probabilities = []
        for log in logs:
            distances = np.nan_to_num(np.hypot(*(arrays[_COORDINATES_KEY] - log.position[:2]).T))
            radius = max(max_distance_m, np.sort(distances)[:_MIN_LOCAL_SAMPLES][-1])
            fitted = self._fit_estimator(arrays, distances <= radius)
            probabilities += self._predict(arrays, class_count, fitted, [log])
        return probabilities

    def _predict(
        self, arrays: Arrays, class_count: int, fitted: _FittedEstimator, logs: Sequence[HoleLog]
    ) -> list[Float32Array]:
        x = np.vstack([self._build_inputs(arrays, log) for log in logs])
        if fitted.estimator is None:
            probabilities = np.ones((len(x), 1))
        elif self.kind == "svm":
            margins = fitted.estimator.decision_function(x)
            if margins.ndim == 1:  # a binary classifier has one margin
                margins = np.column_stack([-margins, margins])
            probabilities = softmax(margins, axis=1)
        else:
            probabilities = np.nan_to_num(fitted.estimator.predict_proba(x))
        return split_by_log(expand_class_columns(probabilities, fitted.classes, class_count), logs)

    def _fit_estimator(self, arrays: Arrays, sample_mask: BoolArray) -> _FittedEstimator:
        x = arrays["x"][sample_mask]
        y = arrays["y"][sample_mask]
        classes = np.unique(y)
        if len(classes) == 1:
            return _FittedEstimator(None, classes)
        estimator = self._build_estimator(len(y), int(arrays["seed"]))
        return _FittedEstimator(estimator.fit(x, y), classes)

    def _build_estimator(self, sample_count: int, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.naive_bayes import GaussianNB
        from sklearn.svm import SVC
        from sklearn.tree import DecisionTreeClassifier

        match self.kind:
            case "bayes":
                return GaussianNB(var_smoothing=0.01)  # imputation can give a class zero variance
            case "tree":
                return DecisionTreeClassifier(min_samples_leaf=5, random_state=seed)
            case "forest":
                return RandomForestClassifier(min_samples_leaf=2, random_state=seed)
            case "svm":
                return SVC(C=3)


class KnnClassifier(EstimatorClassifier):
    """A k-nearest-neighbours classifier."""

    kind: Literal["knn"]  # type: ignore[assignment]
    """The model type."""

    neighbours: PositiveInt = 5
    """The number of nearest samples that vote."""

    def _build_estimator(self, sample_count: int, seed: int) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(self.neighbours, sample_count))


class MlpClassifier(_SampleClassifier):
    """A multilayer perceptron with one hidden layer."""

    kind: Literal["mlp"]
    """The model type."""

    width: int = Field(64, ge=2, le=4096)
    """The size of the hidden layer."""

    rate: PositiveFloat = 0.003
    """The learning rate."""

    batch: PositiveInt = 8
    """The number of holes in a batch."""

    epochs: PositiveInt = 100
    """The number of passes over the training holes."""

    architecture_keys: ClassVar = ("width", "scaling", "weights", "words")

    def prepare_training(self, data: TrainingData) -> tuple[Arrays, TrainingTask]:
        scaling = data.resolve_scaling(self._fit_scaling(data.logs))
        sequences = [(self._build_inputs(scaling, log), log.labels) for log in data.logs]
        task = build_tagging_task(
            data,
            partial(_MlpNetwork, self.width, data.neighbours.class_count),
            partial(sample_sequence, sequences, data.seed),
            batch_size=self.batch,
            steps_per_epoch=ceil_div(len(sequences), self.batch),
            epochs=self.epochs,
            get_learning_rate=lambda _: self.rate,
            build_optimiser=partial(torch.optim.Adam, weight_decay=_MLP_WEIGHT_DECAY),
        )
        return scaling, task

    def load(
        self, arrays: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind
    ) -> PredictProbabilities:
        build_network = partial(_MlpNetwork, self.width, neighbours.class_count)
        return partial(run_network, build_network, arrays, partial(self._build_inputs, arrays))


class _MlpNetwork(nn.Sequential):
    """Maps (holes, steps, features + 1) to logits. The last channel, the mask, is ignored."""

    def __init__(self, width: int, class_count: int) -> None:
        super().__init__(
            nn.Linear(len(FEATURE_NAMES), width), nn.ReLU(), nn.Linear(width, class_count)
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x[..., :-1])
