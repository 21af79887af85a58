"""The default classifier: a bidirectional LSTM on all series, with an additional causal head."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import gelu

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.fracture.data.stages import STAGE_COUNT
from lithoflow.fracture.models.base import (
    PredictNextFrame,
    StageClassifier,
    compute_mean_frame_count,
    compute_softmax_loss,
    load_weights,
)
from lithoflow.fracture.processing.areas import CRACK_SERIES_COUNT, Areas, LabelledVideo
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import ClassIndices, decode_viterbi
from lithoflow.ml.nn.sequence_labelling import (
    LabelledSequence,
    build_sequence_task,
    reverse_padded_sequences,
)
from lithoflow.ml.nn.trainer import TrainingTask, compute_cosine_rate

_EPOCH_COUNT = 10
_WEIGHT_DECAY = 0.05

_LAGS = (1, 3, 8)  # frames
_CRACK_SCALES = np.array([0.1, 0.2, 3e-4, 3e-4])  # length, span, opened area, closed area
_RELATIVE_CHANGE_COLUMNS = [0, 2, 3]  # all but the span
_MINERAL_GROUP_COUNT = 3
_FEATURES_PER_LAG = CRACK_SERIES_COUNT + len(_RELATIVE_CHANGE_COLUMNS)
_FEATURE_COUNT = CRACK_SERIES_COUNT + _FEATURES_PER_LAG * len(_LAGS) + _MINERAL_GROUP_COUNT

_MAX_AUGMENTED_FRAMES = 400
_MAX_LOG_STRETCH = 0.8
_TRUNCATION_PROBABILITY = 0.2
_CRACK_LOG_GAIN_STDS = [0.25, 0.1, 0.4, 0.5]
_MINERAL_NOISE_STD = 0.004

# Forbids every transition to an earlier stage.
_LOG_TRANSITIONS = np.where(np.tri(STAGE_COUNT, k=-1), -np.inf, 0).astype(np.float32)


class JointClassifier(StageClassifier):
    """Reads all series together, and trains on videos with randomly stretched stages."""

    kind: Literal["joint"] = "joint"
    """The model type."""

    steps: PositiveInt = 400
    """The number of optimiser steps."""

    batch: PositiveInt = 16
    """The number of augmented videos in each batch."""

    rate: PositiveFloat = 0.01
    """The initial learning rate of the cosine schedule."""

    is_causal: ClassVar[bool] = True

    def build_network(self) -> JointNetwork:
        return JointNetwork(self.width)

    def compute_features(self, areas: Areas) -> Float32Array:
        return compute_causal_features(areas.series)

    def build_task(
        self, videos: Sequence[LabelledVideo], seed: int, initial_weights: Arrays | None
    ) -> TrainingTask:
        return build_sequence_task(
            self.build_network,
            sample=partial(_sample_augmented_video, videos, seed),
            loss=partial(compute_softmax_loss, compute_mean_frame_count(videos)),
            batch_size=self.batch,
            steps_per_epoch=ceil_div(self.steps, _EPOCH_COUNT),
            epochs=_EPOCH_COUNT,
            get_learning_rate=partial(compute_cosine_rate, self.rate, _EPOCH_COUNT),
            build_optimiser=partial(torch.optim.AdamW, weight_decay=_WEIGHT_DECAY, fused=True),
            seed=seed,
            initial_weights=initial_weights,
        )

    def decode_stages(self, probabilities: Float32Array) -> ClassIndices:
        """Return the most probable sequence of stages that never decreases."""
        stages: ClassIndices = decode_viterbi(probabilities[None], _LOG_TRANSITIONS)[0]
        return stages

    def start_stream(self, weights: Arrays) -> PredictNextFrame:
        return _CausalStream(load_weights(self.build_network(), weights)).predict_next_frame


class JointNetwork(nn.Module):
    """The network of ``JointClassifier``. Stored models depend on its attribute names and order.

    Attributes:
        mix: The input projection.
        onward: The forward LSTM.
        back: The backward LSTM.
        whole: The whole-video head, on both LSTMs.
        live: The causal head, on the forward LSTM.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(_FEATURE_COUNT, width)
        self.onward = nn.LSTM(width, width, batch_first=True)
        self.back = nn.LSTM(width, width, batch_first=True)
        self.whole = nn.Linear(2 * width, STAGE_COUNT)
        self.live = nn.Linear(width, STAGE_COUNT)

    def forward(self, inputs: Tensor) -> Tensor:
        embeddings = gelu(self.mix(inputs[..., :-1]))
        lengths = inputs[..., -1].sum(1, keepdim=True).long()

        forward_states, _ = self.onward(embeddings)
        reversed_states, _ = self.back(reverse_padded_sequences(embeddings, lengths))
        backward_states = reverse_padded_sequences(reversed_states, lengths)

        whole_video_logits = self.whole(torch.cat([forward_states, backward_states], 2))
        return torch.stack([whole_video_logits, self.live(forward_states)], 2)

    def step(self, features: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Return the causal logits and the LSTM's next state, given (1, feature_count) features."""
        hidden, state = self.onward(gelu(self.mix(features))[None], state)
        return self.live(hidden[0]), state


class _CausalStream:
    """Runs the causal head one frame at a time, in constant memory."""

    def __init__(self, network: JointNetwork) -> None:
        self._network = network
        self._state: Any = None
        self._rows: list[Float64Array] = []

    def predict_next_frame(self, series_row: Float64Array) -> Float32Array:
        # A frame's features depend only on the first row and on the rows within the longest lag.
        recent_rows = self._rows[1:][-max(_LAGS) :]
        self._rows = [*self._rows[:1], *recent_rows, series_row]

        features = compute_causal_features(np.array(self._rows))[-1:]
        with torch.inference_mode():
            logits, self._state = self._network.step(torch.from_numpy(features), self._state)
        return logits.softmax(1)[0].numpy()


def compute_causal_features(series: Float64Array) -> Float32Array:
    """Compute levels and changes on fixed scales, so that no frame depends on a later one.

    Args:
        series: ``Areas.series``.

    Returns:
        Shape (frame_count, 28): the crack series, their absolute and relative changes over each
        lag, and the change of the darkest, intermediate and lightest minerals since frame 0.
    """
    cracks = series[:, :CRACK_SERIES_COUNT] / _CRACK_SCALES
    frame_indices = np.arange(len(series))
    changes = [cracks - cracks[(frame_indices - lag).clip(0)] for lag in _LAGS]
    absolute_changes = [3 * change for change in changes]
    divisors = cracks[:, _RELATIVE_CHANGE_COLUMNS] + 1
    relative_changes = [10 * change[:, _RELATIVE_CHANGE_COLUMNS] / divisors for change in changes]

    minerals = series[:, CRACK_SERIES_COUNT:]
    groups = np.column_stack([minerals[:, 0], minerals[:, 1:-1].sum(axis=1), minerals[:, -1]])
    mineral_changes = 20 * (groups - groups[0])

    features = np.hstack([cracks, *absolute_changes, *relative_changes, mineral_changes])
    return np.arcsinh(features).astype(np.float32)


def _sample_augmented_video(
    videos: Sequence[LabelledVideo], seed: int, sample_index: int
) -> LabelledSequence:
    """Sample a video, stretch each stage, sometimes truncate it, and rescale its crack series."""
    rng = np.random.default_rng([seed, sample_index])
    video = videos[int(rng.integers(len(videos)))]
    frame_indices = range(len(video.stages))

    stage_stretches = np.exp(rng.uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH, STAGE_COUNT))
    frame_durations = stage_stretches[video.stages]
    warped_times = np.cumsum(frame_durations) - frame_durations[0]
    time_step = max(warped_times[-1] / _MAX_AUGMENTED_FRAMES, 1)
    sample_times = np.arange(0, warped_times[-1] + 1e-9, time_step)
    positions = np.interp(sample_times, warped_times, frame_indices)
    if rng.random() < _TRUNCATION_PROBABILITY:
        positions = positions[: round(len(positions) * rng.uniform(0.1, 1)) + 1]

    series = np.column_stack(
        [np.interp(positions, frame_indices, column) for column in video.areas.series.T]
    )
    series[:, :CRACK_SERIES_COUNT] *= np.exp(rng.normal(0, _CRACK_LOG_GAIN_STDS))
    minerals = series[:, CRACK_SERIES_COUNT:]
    minerals += rng.normal(0, _MINERAL_NOISE_STD, minerals.shape)

    nearest_frames = np.ceil(positions - 0.5).astype(int)
    return compute_causal_features(series), video.stages[nearest_frames]
