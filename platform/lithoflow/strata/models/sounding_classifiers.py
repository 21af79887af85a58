"""The sounding classifiers of Liu and Wang: sequence networks on the penetration resistance Ps."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.ndimage import correlate1d
from torch import Tensor, nn

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.ml.nn.sequence_labelling import sample_sequence
from lithoflow.ml.nn.trainer import TrainingTask
from lithoflow.strata.models.base import (
    LayerClassifier,
    PredictProbabilities,
    TrainingData,
    build_tagging_task,
    run_network,
)
from lithoflow.strata.models.inputs import fit_scaling, standardise
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.models.transformer import Transformer
from lithoflow.strata.processing.logs import PS_TO_QC_RATIO, HoleKind, HoleLog, interpolate_gaps

_SMOOTHING_KERNELS = (
    [1.0],
    [0.3, 0.4, 0.3],
    [0.1, 0.25, 0.4, 0.25, 0.1],
    [0.1, 0.12, 0.14, 0.14, 0.14, 0.12, 0.1],
)
_FEATURE_COUNT = len(_SMOOTHING_KERNELS)
_RECURRENT_LAYERS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


def compute_smoothed_resistance(log: HoleLog, rounding_mpa: float) -> Float32Array:
    """Return the rounded Ps in MPa and three smoothed copies, with shape (step_count, 4)."""
    ps_mpa = interpolate_gaps(log.depths_m, log.values[:, :1])[:, 0] * PS_TO_QC_RATIO
    ps_mpa = np.round(ps_mpa / rounding_mpa) * rounding_mpa
    copies = [correlate1d(ps_mpa, kernel, mode="nearest") for kernel in _SMOOTHING_KERNELS]
    return np.stack(copies, axis=1)


class SequenceClassifier(LayerClassifier):
    """A recurrent network or an encoder-decoder Transformer."""

    kind: Literal["rnn", "lstm", "gru", "transformer"]
    """The model type."""

    width: int = Field(64, ge=4, le=4096, multiple_of=4)
    """The hidden size."""

    layers: int = Field(1, ge=1, le=24)
    """The number of recurrent layers, or of encoder and of decoder blocks."""

    dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout probability."""

    decay: NonNegativeFloat = 1e-5
    """The L2 weight decay."""

    rate: PositiveFloat = 0.003
    """The learning rate."""

    batch: PositiveInt = 8
    """The number of holes in a batch."""

    epochs: PositiveInt = 150
    """The number of passes over the training holes."""

    rounding_mpa: PositiveFloat = 0.1
    """Ps is rounded to a multiple of this value."""

    architecture_keys: ClassVar = ("width", "layers", "rounding_mpa")

    def prepare_training(self, data: TrainingData) -> tuple[Arrays, TrainingTask]:
        tables = [compute_smoothed_resistance(log, self.rounding_mpa) for log in data.logs]
        scaling = data.resolve_scaling(fit_scaling(tables))
        sequences = [
            (self._build_inputs(scaling, log, log.labels), log.labels) for log in data.logs
        ]
        task = build_tagging_task(
            data,
            partial(self._build_network, data.neighbours.class_count, use_teacher_forcing=True),
            partial(sample_sequence, sequences, data.seed),
            batch_size=self.batch,
            steps_per_epoch=ceil_div(len(sequences), self.batch),
            epochs=self.epochs,
            get_learning_rate=lambda _: self.rate,
            build_optimiser=partial(torch.optim.Adam, weight_decay=self.decay),
        )
        return scaling, task

    def load(
        self, arrays: Arrays, neighbours: NeighbourIndex, hole_kind: HoleKind
    ) -> PredictProbabilities:
        build_network = partial(
            self._build_network, neighbours.class_count, use_teacher_forcing=False
        )
        return partial(run_network, build_network, arrays, partial(self._build_inputs, arrays))

    def _build_inputs(
        self, scaling: Arrays, log: HoleLog, labels: ClassIndices | None = None
    ) -> Float32Array:
        """Return the features, and the previous step's label for teacher forcing, if given."""
        if labels is None:
            labels = np.zeros(log.step_count, np.int8)
        features = standardise(compute_smoothed_resistance(log, self.rounding_mpa), scaling)
        previous_labels = np.r_[UNLABELLED, labels[:-1]]
        return np.column_stack([features, previous_labels]).astype(np.float32)

    def _build_network(self, class_count: int, use_teacher_forcing: bool) -> nn.Module:
        if self.kind != "transformer":
            return _RecurrentNetwork(self, class_count)
        return Transformer(
            _FEATURE_COUNT, class_count, self.width, self.layers, self.dropout, use_teacher_forcing
        )


class _RecurrentNetwork(nn.Module):
    """A unidirectional recurrent network. The names of its submodules are stored."""

    def __init__(self, config: SequenceClassifier, class_count: int) -> None:
        super().__init__()
        layer_class = _RECURRENT_LAYERS[config.kind]
        self.cells = layer_class(_FEATURE_COUNT, config.width, config.layers, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(config.width, class_count))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.cells(x[..., :_FEATURE_COUNT])[0])
