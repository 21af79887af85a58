"""A trained stage model, and its stored format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.fracture.models.base import WHOLE_VIDEO_HEAD, StageClassifier, load_weights
from lithoflow.fracture.models.registry import CLASSIFIERS
from lithoflow.fracture.processing.areas import Areas, FrameSample
from lithoflow.ml.artifact import Arrays, Artifact, add_prefix, select_prefix
from lithoflow.ml.decoding import ClassIndices
from lithoflow.ml.nn.sequence_labelling import pad_sequences

# Above 0.5, because a causal prediction never returns to an earlier stage.
_MIN_TRANSITION_PROBABILITY = 0.7


class FrameResult(NamedTuple):
    """The stage index (0 to 3) and the four stage probabilities of one frame."""

    time_s: float
    stage_index: int
    probabilities: Float32Array
    in_view: bool


@dataclass(frozen=True)
class StageModel:
    """A classifier with its trained weights.

    Attributes:
        classifier: The model type and hyperparameters.
        weights: The network's state dictionary.
        every_s: The sampling interval of the training videos.
        minerals: The minerals of the training videos, from dark to light.
        timelines: For each training video, the start times of stages II to IV and the end time;
            shape (video_count, 4). The time-only baselines are computed from them.
    """

    classifier: StageClassifier
    weights: Arrays
    every_s: float
    minerals: tuple[str, ...]
    timelines: Float64Array

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        """Load a stored model, or raise an InputError if its kind is unknown."""
        settings = artifact.settings
        kind = settings["method"]["kind"]
        if kind not in CLASSIFIERS:
            raise InputError(f"The model is of an unknown kind, {kind!r}. Upgrade lithoflow.")
        return cls(
            classifier=CLASSIFIERS[kind].parse(settings["method"]),
            weights=select_prefix("network", artifact.arrays),
            every_s=settings["every_s"],
            minerals=tuple(settings["minerals"]),
            timelines=artifact.arrays["timelines"],
        )

    def to_artifact(self) -> Artifact:
        settings = {
            "method": self.classifier.model_dump(),
            "every_s": self.every_s,
            "minerals": list(self.minerals),
        }
        arrays = add_prefix("network", self.weights) | {"timelines": self.timelines}
        return Artifact("fracture", settings, arrays)

    def predict_probabilities(self, areas: Areas) -> Float32Array:
        """Return the stage probabilities of a video; shape (frame_count, head_count, 4)."""
        inputs = pad_sequences([self.classifier.compute_features(areas)])
        with torch.inference_mode():
            network = load_weights(self.classifier.build_network(), self.weights)
            logits: torch.Tensor = network(torch.from_numpy(inputs))
        return logits[0, : len(areas.time_s)].softmax(2).numpy()

    def predict_frames(self, areas: Areas, causal: bool = False) -> list[FrameResult]:
        """Predict each frame's stage, from the whole video or only from earlier frames."""
        if causal:
            samples = map(FrameSample, areas.time_s, areas.series, areas.in_view, strict=True)
            return list(self.predict_stream(samples))

        probabilities = self.predict_probabilities(areas)[:, WHOLE_VIDEO_HEAD]
        stages = self.classifier.decode_stages(probabilities)
        return list(
            map(FrameResult, areas.time_s, stages, probabilities, areas.in_view, strict=True)
        )

    def predict_stream(self, samples: Iterable[FrameSample]) -> Iterator[FrameResult]:
        """Yield each frame's causal prediction before the next sample is read."""
        predict_next_frame = self.classifier.start_stream(self.weights)
        stage_index = 0
        for sample in samples:
            probabilities = predict_next_frame(sample.series_row)
            stage_index = max(stage_index, int(decode_causal_stages(probabilities[None])[0]))
            yield FrameResult(sample.time_s, stage_index, probabilities, sample.in_view)


def decode_causal_stages(probabilities: Float32Array) -> ClassIndices:
    """Advance to a stage once the probability of that or a later stage exceeds 0.7.

    >>> probabilities = np.array([[0.5, 0.5, 0, 0], [0.1, 0.4, 0.5, 0], [1, 0, 0, 0]])
    >>> decode_causal_stages(probabilities).tolist()
    [0, 1, 1]
    """
    has_reached_stage = probabilities[:, :0:-1].cumsum(axis=1) > _MIN_TRANSITION_PROBABILITY
    return np.maximum.accumulate(has_reached_stage.sum(axis=1)).astype(np.int8)
