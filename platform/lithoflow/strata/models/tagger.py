"""The default classifier: an ensemble of sequence networks, averaged with tree ensembles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array, Int64Array
from lithoflow.ml.artifact import Arrays, add_prefix, select_prefix
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.ml.nn.sequence_labelling import LabelledSequence
from lithoflow.ml.nn.trainer import TrainingTask, compute_cosine_rate
from lithoflow.ml.tree_ensembles import (
    Forest,
    GradientBoosting,
    fit_extra_trees,
    fit_gradient_boosting,
)
from lithoflow.strata.models.base import (
    LayerClassifier,
    PredictProbabilities,
    TrainingData,
    build_tagging_task,
    run_network,
)
from lithoflow.strata.models.inputs import (
    build_network_inputs,
    build_sample_tree_inputs,
    build_sounding_tree_inputs,
    fit_network_scaling,
)
from lithoflow.strata.models.neighbour_features import FEATURES_PER_CLASS, NeighbourIndex
from lithoflow.strata.models.tagger_network import Ensemble, TaggingNetwork
from lithoflow.strata.processing.logs import CHANNEL_NAMES, HoleKind, HoleLog

_EPOCHS = 10
_WEIGHT_DECAY = 0.1
_KERNEL_SIZES = {"soundings": 5, "samples": 1}
_POOL_SIZES = {"soundings": 8, "samples": 1}

_MAX_TREE_TRAINING_STEPS = {"soundings": 20_000, "samples": 15_000}
_EXTRA_TREE_COUNTS = {"soundings": 50, "samples": 150}
_TREE_PREDICTION_STRIDES = {"soundings": 3, "samples": 1}

# The stored names of the arrays of the trees.
_MEDIANS_KEY = "usual"
_EXTRA_TREES_PREFIX = "randomised"
_BOOSTING_PREFIX = "boosted"

# Data augmentation.
_SENSOR_DROPOUT_PROBABILITIES = {"fs": 0.05, "u2": 0.15, "u1": 0.15}
_NEIGHBOUR_DROPOUT_PROBABILITY = 0.2
_SAMPLE_DROPOUT_PROBABILITY = 0.1
_CROP_PROBABILITY = 0.7
_SHIFT_FACTORS = {"soundings": 1, "samples": 0.4}
_STRETCH_SEGMENT_STEPS = 50
_STRETCH_LOG_STD = 0.5


class Tagger(LayerClassifier):
    """Networks that read a whole hole, averaged with extra trees and, for samples, boosting."""

    kind: Literal["tagger"] = "tagger"
    """The model type."""

    members: int = Field(2, ge=1, le=16)
    """The number of networks in the ensemble."""

    width: int = Field(48, ge=2, le=1024)
    """The number of hidden channels."""

    batch: PositiveInt = 8
    """The number of holes in a batch, for each member."""

    steps: PositiveInt = 800
    """The number of optimiser steps."""

    rate: PositiveFloat = 0.005
    """The initial learning rate."""

    shift: NonNegativeFloat = 0.2
    """Augmentation: the scale of a random offset of a hole's channels, in standard deviations."""

    displace: NonNegativeFloat = 0.7
    """Augmentation: the same for its depth and position features."""

    architecture_keys: ClassVar = ("members", "width")

    def prepare_training(self, data: TrainingData) -> tuple[Arrays, TrainingTask]:
        scaling = data.resolve_scaling(fit_network_scaling(data.logs, data.hole_kind))
        build_inputs = partial(build_network_inputs, scaling, data.neighbours, data.hole_kind)
        sampler = _AugmentingSampler(
            config=self,
            hole_kind=data.hole_kind,
            inputs=[build_inputs(log).astype(np.float16) for log in data.logs],
            labels=[log.labels for log in data.logs],
            scaling=scaling,
            seed=data.seed,
        )
        tree_arrays = _fit_trees(data, scaling["channels"])

        task = build_tagging_task(
            data,
            partial(self.build_network, scaling, data.neighbours.class_count, data.hole_kind),
            sampler.sample,
            batch_size=self.batch * self.members,
            steps_per_epoch=ceil_div(self.steps, _EPOCHS),
            member_count=self.members,
            epochs=_EPOCHS,
            get_learning_rate=partial(compute_cosine_rate, self.rate, _EPOCHS),
            build_optimiser=partial(torch.optim.AdamW, weight_decay=_WEIGHT_DECAY, fused=True),
        )
        return scaling | tree_arrays, task

    def load(
        self, arrays: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind
    ) -> PredictProbabilities:
        extra_trees = Forest(select_prefix(_EXTRA_TREES_PREFIX, arrays))
        boosting = None
        if hole_kind == "samples":
            boosting = GradientBoosting(select_prefix(_BOOSTING_PREFIX, arrays))
        return _LoadedTagger(self, arrays, neighbours, hole_kind, extra_trees, boosting).predict

    def build_network(self, scaling: Arrays, class_count: int, hole_kind: HoleKind) -> Ensemble:
        """Build an untrained ensemble for the features of ``build_network_inputs``."""
        feature_count = (
            scaling["channels"].size + scaling["mean"].size + FEATURES_PER_CLASS * class_count
        )
        kernel_size = _KERNEL_SIZES[hole_kind]
        pool_size = _POOL_SIZES[hole_kind]
        return Ensemble(
            TaggingNetwork(feature_count, class_count, self.width, kernel_size, pool_size)
            for _ in range(self.members)
        )


@dataclass(frozen=True)
class _LoadedTagger:
    """A fitted tagger, whose trees have been validated."""

    config: Tagger
    arrays: Arrays
    neighbours: NeighbourIndex
    hole_kind: HoleKind
    extra_trees: Forest
    boosting: GradientBoosting | None

    def predict(self, logs: Sequence[HoleLog]) -> list[Float32Array]:
        """Average the probabilities of the network and of each tree ensemble."""
        class_count = self.neighbours.class_count
        probabilities = run_network(
            partial(self.config.build_network, self.arrays, class_count, self.hole_kind),
            self.arrays,
            partial(build_network_inputs, self.arrays, self.neighbours, self.hole_kind),
            logs,
        )

        stride = _TREE_PREDICTION_STRIDES[self.hole_kind]
        model_count = 3 if self.boosting else 2
        tree_sums = self._sum_tree_probabilities(logs, stride)
        for hole_probabilities, tree_sum in zip(probabilities, tree_sums, strict=True):
            nearest_rows = (np.arange(len(hole_probabilities)) + stride // 2) // stride
            hole_probabilities += tree_sum.take(nearest_rows, 0, mode="clip")
            hole_probabilities /= model_count
        return probabilities

    def _sum_tree_probabilities(self, logs: Sequence[HoleLog], stride: int) -> list[Float32Array]:
        """Return, for every ``stride``-th step of each log, the sum over the tree ensembles."""
        class_count = self.neighbours.class_count
        channels = self.arrays["channels"]
        tables = _build_tree_inputs(self.hole_kind, logs, self.neighbours, channels, stride)
        x = _impute_and_centre(np.vstack(tables), self.arrays[_MEDIANS_KEY])

        extra_tree_inputs = _drop_neighbour_features(x, self.hole_kind, class_count)
        sums = self.extra_trees.predict_probabilities(extra_tree_inputs, class_count)
        if self.boosting:
            sums += self.boosting.predict_probabilities(x, class_count)
        return np.split(sums, np.cumsum([len(table) for table in tables])[:-1])


@dataclass(frozen=True)
class _AugmentingSampler:
    """Samples training holes, with random stretching, cropping, offsets and sensor dropout."""

    config: Tagger
    hole_kind: HoleKind
    inputs: list[NDArray[np.float16]]
    labels: list[ClassIndices]
    scaling: Arrays
    seed: int

    def sample(self, sample_index: int) -> LabelledSequence:
        """Return an augmented hole, which depends only on the seed and ``sample_index``."""
        rng = np.random.default_rng([self.seed, sample_index])
        hole = rng.integers(len(self.inputs))
        step_count = len(self.labels[hole])
        if self.hole_kind == "soundings":
            steps = _resample_and_crop_steps(step_count, rng)
        else:
            steps = _subsample_steps(step_count, rng)
        x = self.inputs[hole][steps].astype(np.float32)

        # The columns are: measured flags, channels, position features, neighbour features.
        channel_count = len(self.scaling["channels"])
        position_count = len(self.scaling["mean"]) - channel_count
        neighbour_start = 2 * channel_count + position_count
        z_scores = x[:, channel_count:neighbour_start]

        scales = np.repeat(
            [self.config.shift, self.config.displace], [channel_count, position_count]
        )
        z_scores += rng.normal(0, scales * _SHIFT_FACTORS[self.hole_kind]) * z_scores.any(axis=0)
        if rng.random() < _NEIGHBOUR_DROPOUT_PROBABILITY:
            x[:, neighbour_start:] = 0
        if self.hole_kind == "soundings":
            self._drop_sensors(x, rng)
        return x, self.labels[hole][steps]

    def _drop_sensors(self, x: Float32Array, rng: np.random.Generator) -> None:
        """Zero, in place, the flags and the channels of randomly selected sensors."""
        channels = self.scaling["channels"]
        for sensor, probability in _SENSOR_DROPOUT_PROBABILITIES.items():
            if rng.random() < probability:
                names = enumerate(CHANNEL_NAMES[self.hole_kind])
                sensor_channels = [index for index, name in names if name.startswith(sensor)]
                flag_columns = np.flatnonzero(np.isin(channels, sensor_channels))
                x[:, flag_columns] = 0
                x[:, flag_columns + len(channels)] = 0


def _subsample_steps(step_count: int, rng: np.random.Generator) -> Int64Array:
    """Drop random samples of a borehole, but never the middle one."""
    is_kept = rng.random(step_count) > _SAMPLE_DROPOUT_PROBABILITY
    is_kept[step_count // 2] = True
    return np.flatnonzero(is_kept)


def _resample_and_crop_steps(step_count: int, rng: np.random.Generator) -> Int64Array:
    """Resample a sounding with piecewise constant strides, to at most 125% of its length."""
    segment_count = 2 * step_count // _STRETCH_SEGMENT_STEPS + 1
    strides = np.exp(rng.normal(0, _STRETCH_LOG_STD, segment_count)).repeat(_STRETCH_SEGMENT_STEPS)
    steps = (np.cumsum(strides) - strides[0]).astype(int)
    steps = steps[steps < step_count][: step_count * 5 // 4 + 1]

    if rng.random() < _CROP_PROBABILITY:
        start, end = np.sort(rng.integers(len(steps), size=2))
        return steps[start // 2 : (end + len(steps)) // 2 + 1]
    return steps


def _fit_trees(data: TrainingData, channels: Int64Array) -> Arrays:
    """Fit the tree ensembles to a subsample of the labelled steps."""
    hole_kind = data.hole_kind
    labelled_step_count = sum(int(log.is_labelled.sum()) for log in data.logs)
    stride = labelled_step_count // _MAX_TREE_TRAINING_STEPS[hole_kind] + 1
    logs = data.logs
    if hole_kind == "samples":  # boreholes are subsampled whole, and soundings by step
        logs = logs[::stride]
        stride = 1

    table = np.vstack(_build_tree_inputs(hole_kind, logs, data.neighbours, channels, stride))
    labels = np.hstack([log.labels[::stride] for log in logs])
    medians = np.ma.median(np.ma.masked_invalid(table), axis=0).filled(0)
    x = _impute_and_centre(table, medians)[labels != UNLABELLED]
    y = labels[labels != UNLABELLED]

    arrays = {_MEDIANS_KEY: medians}
    if hole_kind == "samples":
        arrays |= add_prefix(_BOOSTING_PREFIX, fit_gradient_boosting(x, y, data.seed))
    extra_tree_inputs = _drop_neighbour_features(x, hole_kind, data.neighbours.class_count)
    extra_trees = fit_extra_trees(extra_tree_inputs, y, data.seed, _EXTRA_TREE_COUNTS[hole_kind])
    return arrays | add_prefix(_EXTRA_TREES_PREFIX, extra_trees)


def _build_tree_inputs(
    hole_kind: HoleKind,
    logs: Sequence[HoleLog],
    neighbours: NeighbourIndex,
    channels: Int64Array,
    stride: int,
) -> list[NDArray[np.floating]]:
    if hole_kind == "soundings":
        return [build_sounding_tree_inputs(log, channels, stride) for log in logs]
    return [build_sample_tree_inputs(log, channels, neighbours) for log in logs]


def _drop_neighbour_features(
    x: Float32Array, hole_kind: HoleKind, class_count: int
) -> Float32Array:
    """Remove the neighbour features, which reduce the accuracy of extra trees."""
    if hole_kind == "soundings":  # their tree inputs have none
        return x
    return x[:, : -FEATURES_PER_CLASS * class_count]


def _impute_and_centre(table: NDArray[np.floating], medians: NDArray[np.floating]) -> Float32Array:
    return np.where(np.isnan(table), 0, table - medians).astype(np.float32)
