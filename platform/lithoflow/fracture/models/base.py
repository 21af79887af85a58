"""The interface of a stage classifier, and the loss that the classifiers have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.fracture.processing.areas import Areas, LabelledVideo
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import ClassIndices
from lithoflow.ml.nn.sequence_labelling import compute_cross_entropy
from lithoflow.ml.nn.trainer import TrainingTask, as_tensors
from lithoflow.settings import Settings

WHOLE_VIDEO_HEAD = 0
CAUSAL_HEAD = 1

PredictNextFrame = Callable[[Float64Array], Float32Array]
"""Takes the next row of ``Areas.series``, and returns that frame's stage probabilities."""


class StageClassifier(Settings):
    """A model type with its hyperparameters, which ``model.json`` stores under ``method``.

    Its network maps (video_count, frame_count, feature_count + 1), where the last channel is the
    padding mask, to logits with shape (video_count, frame_count, head_count, 4).

    Attributes:
        is_causal: Whether the network has a ``CAUSAL_HEAD``, which uses no later frame.
        architecture_keys: The hyperparameters that fine-tuning takes from the parent model.
    """

    kind: str
    """The model type."""

    width: int = Field(32, ge=2, le=1024)
    """The hidden size of the LSTM."""

    is_causal: ClassVar[bool] = False
    architecture_keys: ClassVar[tuple[str, ...]] = ("width",)

    @property
    def title(self) -> str:
        """The name under which candidates are scored together."""
        return self.kind

    @abstractmethod
    def build_network(self) -> nn.Module:
        """Return the network with random weights."""

    @abstractmethod
    def compute_features(self, areas: Areas) -> Float32Array:
        """Return the network's inputs for one video; shape (frame_count, feature_count)."""

    @abstractmethod
    def build_task(
        self, videos: Sequence[LabelledVideo], seed: int, initial_weights: Arrays | None
    ) -> TrainingTask:
        """Define training on ``videos``, starting from ``initial_weights`` if there are any."""

    @abstractmethod
    def decode_stages(self, probabilities: Float32Array) -> ClassIndices:
        """Return each frame's stage from the whole-video head's (frame_count, 4) probabilities."""

    def start_stream(self, weights: Arrays) -> PredictNextFrame:
        """Return a stateful causal predictor, or raise an InputError if this type has none."""
        raise InputError(
            f"A model of kind={self.kind} needs the whole video. Train fracture/default for "
            "causal predictions."
        )


def load_weights[Network: nn.Module](network: Network, weights: Arrays) -> Network:
    """Load ``weights`` into ``network``, and return it in evaluation mode."""
    network.load_state_dict(as_tensors(weights))
    return network.eval()


def compute_mean_frame_count(videos: Sequence[LabelledVideo]) -> float:
    return float(np.mean([len(video.stages) for video in videos]))


def compute_softmax_loss(mean_frame_count: float, logits: Tensor, stages: Tensor) -> Tensor:
    """Return each video's cross-entropy, averaged over the heads."""
    head_losses = [
        compute_cross_entropy(head_logits, stages, mean_frame_count)
        for head_logits in logits.unbind(2)
    ]
    return torch.stack(head_losses).mean(0)
