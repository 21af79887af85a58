"""The classifier of Tao, Xu, Wang and Wang: an LSTM on one component's standardised area."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, one_hot

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array
from lithoflow.errors import InputError
from lithoflow.fracture.data.stages import STAGE_COUNT
from lithoflow.fracture.models.base import (
    WHOLE_VIDEO_HEAD,
    StageClassifier,
    compute_mean_frame_count,
    compute_softmax_loss,
)
from lithoflow.fracture.processing.areas import Areas, LabelledVideo
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import ClassIndices
from lithoflow.ml.nn.sequence_labelling import build_sequence_task, sample_sequence
from lithoflow.ml.nn.trainer import TrainingTask
from lithoflow.settings import suggest_name

_MAX_LOG_PROBABILITY = -1e-7  # keeps the logit finite


class SingleSeriesClassifier(StageClassifier):
    """An LSTM and a dense layer. It standardises over the whole video, so it is not causal."""

    kind: Literal["lstm"]
    """The model type."""

    series: str = "crack"
    """The component whose area is the input: ``crack`` or the name of a mineral."""

    output: Literal["softmax", "sigmoid"] = "softmax"
    """The activation of the last layer. The publication can be read either way."""

    rate: PositiveFloat = 0.005
    """The learning rate."""

    epochs: PositiveInt = 200
    """The number of passes over the training videos."""

    batch: PositiveInt = 5
    """The number of videos in each batch."""

    architecture_keys: ClassVar[tuple[str, ...]] = ("width", "series", "output")

    @property
    def title(self) -> str:
        return f"lstm on {self.series}"

    def build_network(self) -> nn.Module:
        return _SingleSeriesNetwork(self.width, use_sigmoid=self.output == "sigmoid")

    def compute_features(self, areas: Areas) -> Float32Array:
        fractions = areas.compute_fractions().rename(columns={areas.palette.crack_name: "crack"})
        if self.series not in fractions:
            hint = suggest_name(self.series, list(fractions))
            raise InputError(f"series={self.series} is not a component of the video. {hint}")

        area = fractions[[self.series]].to_numpy()
        features: Float32Array = ((area - area.mean()) / (area.std() or 1)).astype(np.float32)
        return features

    def build_task(
        self, videos: Sequence[LabelledVideo], seed: int, initial_weights: Arrays | None
    ) -> TrainingTask:
        sequences = [(self.compute_features(video.areas), video.stages) for video in videos]
        compute_loss = compute_softmax_loss if self.output == "softmax" else _compute_sigmoid_loss
        return build_sequence_task(
            self.build_network,
            sample=partial(sample_sequence, sequences, seed),
            loss=partial(compute_loss, compute_mean_frame_count(videos)),
            batch_size=self.batch,
            steps_per_epoch=ceil_div(len(sequences), self.batch),
            epochs=self.epochs,
            get_learning_rate=lambda epoch: self.rate,
            seed=seed,
            initial_weights=initial_weights,
        )

    def decode_stages(self, probabilities: Float32Array) -> ClassIndices:
        """Return the most probable stage of each frame independently, as published."""
        stages: ClassIndices = probabilities.argmax(1).astype(np.int8)
        return stages


class _SingleSeriesNetwork(nn.Module):
    """Stored models depend on the names and order of ``cells`` (the LSTM) and ``dense``."""

    def __init__(self, width: int, use_sigmoid: bool) -> None:
        super().__init__()
        self.cells = nn.LSTM(1, width, batch_first=True)
        self.dense = nn.Linear(width, STAGE_COUNT)
        self.use_sigmoid = use_sigmoid

    def forward(self, inputs: Tensor) -> Tensor:
        states, _ = self.cells(inputs[..., :-1])
        logits: Tensor = self.dense(states)[:, :, None]
        # The softmax of log-sigmoids equals the sigmoids, normalised to sum to 1.
        return logsigmoid(logits) if self.use_sigmoid else logits


def _compute_sigmoid_loss(mean_frame_count: float, log_sigmoids: Tensor, stages: Tensor) -> Tensor:
    """Return each video's binary cross-entropy, summed over the stages and ignoring padding."""
    log_probabilities = log_sigmoids[:, :, WHOLE_VIDEO_HEAD].clamp(max=_MAX_LOG_PROBABILITY)
    logits = log_probabilities - (-log_probabilities.expm1()).log()
    targets = one_hot(stages.clamp(0), STAGE_COUNT).float()
    losses = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (losses.sum(2) * (stages >= 0)).sum(1) / mean_frame_count
