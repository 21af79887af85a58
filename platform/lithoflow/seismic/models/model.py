"""A trained facies model, which predicts any block of a survey."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from lithoflow.array_types import BoolArray, Float32Array, Int16Array
from lithoflow.ml.artifact import Arrays, Artifact
from lithoflow.ml.decoding import UNLABELLED, ClassIndices, decode_viterbi, estimate_log_transitions
from lithoflow.ml.evaluation.classification import (
    apply_temperature,
    compute_entropy,
    fit_temperature,
)
from lithoflow.ml.nn.devices import select_device
from lithoflow.ml.nn.inference import CachedNetworkMixin, map_in_threads
from lithoflow.ml.nn.trainer import as_tensors
from lithoflow.seismic.data.survey import Block, Survey, find_live_traces
from lithoflow.seismic.models.config import ArchitectureConfig, ModelMetadata
from lithoflow.seismic.models.registry import build_network
from lithoflow.seismic.models.sliding_window import LabelledSection, SlidingWindowNetwork

_MIN_FUSION_TRACES = 16  # in the lines of the shorter direction, for their prediction to be used
_MAX_FUSION_BUFFER_BYTES = 200 * 2**20
_FUSION_DTYPE = torch.float16
_SAMPLES_PER_DECODING_CHUNK = 2**14  # small enough for the probabilities to stay in a core's cache
_MAX_CALIBRATION_SAMPLES = 200_000


class Facies(NamedTuple):
    """A facies prediction. Both arrays have the same shape, with samples on the last axis.

    Attributes:
        classes: Class values, and -1 where there is no prediction.
        entropy: The entropy of the class probabilities in bits, and 0 where there is no prediction.
    """

    classes: Int16Array
    entropy: NDArray[np.float16]

    @classmethod
    def create_empty(cls, *shape: int) -> Self:
        return cls(np.full(shape, UNLABELLED, np.int16), np.zeros(shape, np.float16))


class CalibrationBlock(NamedTuple):
    """Validation traces, with their class indices in an array of shape (row, column, sample)."""

    survey: Survey
    block: Block
    labels: ClassIndices


class _LineScores(NamedTuple):
    """The network output for one line of a block.

    Attributes:
        block_index: Selects the line from an array of shape (row, column, ...).
        live_mask: Whether each trace has a signal.
        class_scores: Unnormalised class probabilities, with shape (trace, class, sample).
    """

    block_index: tuple[int | slice, ...]
    live_mask: BoolArray
    class_scores: Float32Array


@dataclass(frozen=True)
class FaciesModel(CachedNetworkMixin):
    """A facies network with its decoder and its baseline.

    Attributes:
        metadata: The architecture, classes, time axis and temperature.
        weights: The state dict of the network.
        log_transitions: The log-probability of each vertical class transition, with shape
            (class above, class below).
        majority_class_by_depth: The baseline: the most frequent training class at each sample.
    """

    metadata: ModelMetadata
    weights: Arrays
    log_transitions: Float32Array
    majority_class_by_depth: Int16Array

    @classmethod
    def from_training_data(
        cls,
        architecture: ArchitectureConfig,
        weights: Arrays,
        classes: Sequence[int],
        train_sections: Sequence[LabelledSection],
        survey: Survey,
    ) -> Self:
        """Combine trained weights with the transitions and the baseline of the training labels.

        Args:
            architecture: The architecture of the network. The keys of a subclass are not stored.
            weights: The trained weights.
            classes: The class value of each class index.
            train_sections: The training data.
            survey: A survey with the time axis of the training data.
        """
        architecture_values = architecture.model_dump(include=set(ArchitectureConfig.model_fields))
        metadata = ModelMetadata(
            layers=ArchitectureConfig(**architecture_values),
            classes=list(classes),
            samples=survey.sample_count,
            times_ms=survey.time_range_ms,
        )

        section_labels = [section.labels for section in train_sections]
        counts_by_depth = np.zeros((len(classes), survey.sample_count), np.int64)
        for labels, class_index in product(section_labels, range(len(classes))):
            counts_by_depth[class_index] += (labels == class_index).sum(axis=0)
        return cls(
            metadata=metadata,
            weights=weights,
            log_transitions=estimate_log_transitions(section_labels, len(classes)),
            majority_class_by_depth=np.array(classes, np.int16)[counts_by_depth.argmax(axis=0)],
        )

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        weights = dict(artifact.arrays)
        log_transitions = weights.pop("log_transitions")
        majority_class_by_depth = weights.pop("by_depth")
        metadata = ModelMetadata.parse(artifact.settings)
        return cls(metadata, weights, log_transitions, majority_class_by_depth)

    def to_artifact(self) -> Artifact:
        arrays: Arrays = {
            "log_transitions": self.log_transitions,
            "by_depth": self.majority_class_by_depth,
        }
        return Artifact("seismic", self.metadata.model_dump(), self.weights | arrays)

    @property
    def architecture(self) -> ArchitectureConfig:
        return self.metadata.layers

    @property
    def classes(self) -> list[int]:
        return self.metadata.classes

    @cached_property
    def network(self) -> SlidingWindowNetwork:
        """The network, loaded on this process's device and optimised for inference."""
        network = build_network(self.architecture, len(self.classes))
        network.load_state_dict(as_tensors(self.weights))
        return network.prepare_for_inference(select_device())

    def calibrate(self, blocks: Sequence[CalibrationBlock]) -> Self:
        """Return a copy whose temperature fits the fused probabilities to validation labels."""
        if self.architecture.is_published:
            return self

        scores = []
        targets = []
        for survey, block, labels in blocks:
            stride = 1 + labels.size * len(blocks) // _MAX_CALIBRATION_SAMPLES
            for line in self._iterate_fused_scores(survey, block):
                line_labels = labels[line.block_index]
                is_labelled = line_labels != UNLABELLED
                scores.append(line.class_scores.transpose(0, 2, 1)[is_labelled][::stride])
                targets.append(line_labels[is_labelled][::stride])

        temperature = fit_temperature(np.vstack(scores), np.hstack(targets))
        return replace(self, metadata=self.metadata.model_copy(update={"temperature": temperature}))

    def merge_transitions(self, parent: Self) -> Self:
        """Return a copy that also allows the class transitions of the model it was tuned from."""
        log_transitions = self.log_transitions.copy()
        shared = np.s_[: len(parent.classes), : len(parent.classes)]
        log_transitions[shared] = np.maximum(log_transitions[shared], parent.log_transitions)
        return replace(self, log_transitions=log_transitions)

    def extend_weights(self, class_count: int) -> Arrays:
        """Return the weights, with the head zero-padded to ``class_count`` classes."""
        weights = dict(self.weights)
        added_count = class_count - len(self.classes)
        for name, array in self.weights.items():
            if "head." not in name:
                continue
            # The compact head has one group of class outputs for each of two samples.
            filter_shape = array.shape[1:]
            groups = array.reshape(-1, len(self.classes), *filter_shape)
            padding = np.zeros((len(groups), added_count, *filter_shape), np.float32)
            weights[name] = np.hstack([groups, padding]).reshape(-1, *filter_shape)
        return weights

    def check_time_axis(self, survey: Survey) -> None:
        """Reject a survey with another time axis, because the network uses depth as an input."""
        survey.check_time_axis(
            self.metadata.samples, self.metadata.times_ms, "the model's training data"
        )

    def split_into_blocks(self, survey: Survey) -> list[Block]:
        """Split a survey at window boundaries into blocks whose fusion buffer fits in memory."""
        window_step = self.network.window_width // 2
        bytes_per_trace = _FUSION_DTYPE.itemsize * len(self.classes) * survey.sample_count
        max_traces = _MAX_FUSION_BUFFER_BYTES / bytes_per_trace
        short_edge = min(max_traces**0.5, *survey.grid_shape)
        block_size = max(int(max_traces / short_edge / window_step), 1) * window_step

        all_rows, all_columns = survey.full_block
        row_ranges = _split_range(all_rows, block_size)
        column_ranges = _split_range(all_columns, block_size)
        return [Block(rows, columns) for rows, columns in product(row_ranges, column_ranges)]

    def predict(self, survey: Survey, block: Block) -> Facies:
        """Predict one block. The result does not depend on how the survey is split into blocks.

        Returns:
            Arrays with shape (row, column, sample). Dead traces have no prediction.
        """
        facies = Facies.create_empty(*block.shape, survey.sample_count)
        class_values = np.array(self.classes, np.int16)
        traces_per_chunk = max(_SAMPLES_PER_DECODING_CHUNK // survey.sample_count, 1)
        for line in self._iterate_fused_scores(survey, block):
            line_classes = facies.classes[line.block_index]
            line_entropy = facies.entropy[line.block_index]
            for start in range(0, len(line.class_scores), traces_per_chunk):
                chunk = slice(start, start + traces_per_chunk)
                scores = line.class_scores[chunk].transpose(0, 2, 1)
                probabilities = apply_temperature(scores, self.metadata.temperature)
                line_classes[chunk] = class_values[self._decode(probabilities)]
                line_entropy[chunk] = compute_entropy(probabilities)
            line_classes[~line.live_mask] = UNLABELLED
            line_entropy[~line.live_mask] = 0
        return facies

    def _decode(self, probabilities: Float32Array) -> ClassIndices:
        if self.architecture.is_published:
            return probabilities.argmax(axis=-1).astype(np.int8)
        return decode_viterbi(probabilities, self.log_transitions)

    def _iterate_fused_scores(self, survey: Survey, block: Block) -> Iterator[_LineScores]:
        """Yield the lines of the longer direction, with the scores of the crossing lines added."""
        axis = int(survey.shape[0] > survey.shape[1])
        crossing_scores = None
        if survey.shape[axis] >= _MIN_FUSION_TRACES and not self.architecture.is_published:
            line_count = block.shape[axis]
            trace_count = block.shape[1 - axis]
            crossing_scores = torch.empty(
                (line_count, trace_count, len(self.classes), survey.sample_count),
                dtype=_FUSION_DTYPE,
            )
            for trace_index, (_, scores) in enumerate(self._predict_lines(survey, block, 1 - axis)):
                crossing_scores[:, trace_index] = torch.from_numpy(scores)

        for line_index, (live_mask, scores) in enumerate(self._predict_lines(survey, block, axis)):
            if crossing_scores is not None:
                torch.from_numpy(scores).add_(crossing_scores[line_index])
            block_index = (line_index,) if axis == 0 else (slice(None), line_index)
            yield _LineScores(block_index, live_mask, scores)

    def _predict_lines(
        self, survey: Survey, block: Block, axis: int
    ) -> Iterator[tuple[BoolArray, Float32Array]]:
        """Yield the live mask and class scores of each inline (``axis`` 0) or crossline."""
        network = self.network
        traces = block[1 - axis]
        context = network.get_context_range(traces)
        context = range(max(context.start, 0), context.stop)
        context_block = Block(block.rows, context) if axis == 0 else Block(context, block.columns)
        lines = survey.read(*context_block.slices).swapaxes(0, axis)
        traces_in_context = slice(traces.start - context.start, traces.stop - context.start)

        def predict_line(amplitudes: Float32Array) -> tuple[BoolArray, Float32Array]:
            live_mask = find_live_traces(amplitudes[traces_in_context])
            return live_mask, network.predict_line(amplitudes, context.start, traces)

        return map_in_threads(predict_line, lines)


def _split_range(indices: range, size: int) -> list[range]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
