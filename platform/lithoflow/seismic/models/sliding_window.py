"""The base class of the facies networks, which covers a line with overlapping windows of traces."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor, nn

from lithoflow.array_types import BoolArray, Float32Array, Int64Array
from lithoflow.ml.decoding import UNLABELLED, ClassIndices
from lithoflow.seismic.data.survey import find_live_traces

_SAMPLES_PER_BATCH = 2**18  # small enough for the activations to stay in a core's cache


class LabelledSection(NamedTuple):
    """A line or a training window. Both arrays have shape (trace, sample).

    Attributes:
        amplitudes: The amplitudes.
        labels: Zero-based class indices, and -1 for unlabelled samples.
    """

    amplitudes: Float32Array
    labels: ClassIndices

    @property
    def labelled_traces(self) -> Int64Array:
        """The indices of the traces that have at least one label."""
        return np.flatnonzero((self.labels != UNLABELLED).any(axis=1))


class SlidingWindowNetwork(nn.Module):
    """A network that classifies the samples of a window of traces.

    The input has shape (window, trace, sample), in any amplitude unit. The output logits have
    shape (window, trace // trace_stride, sample, class).

    Attributes:
        class_count: The number of classes.
        window_width: The number of traces in a window.
        trace_stride: The network predicts every ``trace_stride``-th trace of a window.
    """

    class_count: int
    window_width: int
    trace_stride: int

    def compute_window_logits(self, amplitudes: Tensor, parity: int) -> Tensor:
        """Compute logits for the even (``parity`` 0) or odd (``parity`` 1) windows of a line."""
        logits: Tensor = self(amplitudes)
        return logits

    def prepare_for_inference(self, device: str) -> Self:
        """Move the network to a device and optimise it in place. It can no longer be trained."""
        return self.eval().to(device)

    def get_context_range(self, traces: range) -> range:
        """Return the traces that the prediction of ``traces`` depends on. It may start below 0."""
        step = self.window_width // 2
        first_step = traces.start // step - 1
        last_step = (traces.stop - 1) // step + 1
        return range(first_step * step, (last_step + 1) * step)

    @torch.inference_mode()
    def predict_line(
        self, amplitudes: Float32Array, first_trace: int, traces: range
    ) -> Float32Array:
        """Blend the class probabilities of the windows that cover part of a line.

        Windows overlap by half and start at fixed trace indices, so the result for a trace does
        not depend on which part of the line is requested.

        Args:
            amplitudes: The context of ``traces``, with shape (trace, sample).
            first_trace: The index in the line of the first trace in ``amplitudes``.
            traces: The indices in the line of the traces to predict.

        Returns:
            Unnormalised class probabilities, with shape (trace, class, sample).
        """
        width = self.window_width
        step = width // 2
        sample_count = amplitudes.shape[1]
        context = self.get_context_range(traces)
        window_starts = np.arange(context.start, context.stop - step, step)
        windows_per_batch = max(_SAMPLES_PER_BATCH // (width * sample_count), 1)

        live_mask = find_live_traces(amplitudes)
        taper = np.sin(np.pi * (np.arange(width, dtype=np.float32) + 0.5) / width) ** 0.5
        class_scores = np.zeros((len(traces), self.class_count, sample_count), np.float32)
        for parity in 0, 1:
            # Odd windows are mirrored, so that they predict the traces that even ones stride over.
            offsets = np.arange(width)[::-1] if parity else np.arange(width)
            window_traces = window_starts[window_starts // step % 2 == parity, None] + offsets
            has_signal = is_live_trace(window_traces - first_trace, live_mask).any(axis=1)
            window_traces = window_traces[has_signal]

            for start in range(0, len(window_traces), windows_per_batch):
                batch_traces = window_traces[start : start + windows_per_batch]
                windows = extract_traces(amplitudes, batch_traces - first_trace)
                probabilities = self._predict_windows(windows, parity)
                output_indices = batch_traces - traces.start
                _blend_windows(
                    class_scores, probabilities, output_indices, taper, self.trace_stride
                )
        return class_scores

    def _predict_windows(self, windows: Float32Array, parity: int) -> Float32Array:
        """Return probabilities with shape (window, trace // trace_stride, class, sample)."""
        device = next(self.parameters()).device
        logits = self.compute_window_logits(torch.from_numpy(windows).to(device), parity)
        return logits.transpose(2, 3).contiguous().float().softmax(2).cpu().numpy()


def extract_traces(line: NDArray[Any], trace_indices: Int64Array) -> NDArray[Any]:
    """Return the traces of a (trace, sample) array, with zeros for indices beyond its ends."""
    is_inside = (trace_indices >= 0) & (trace_indices < len(line))
    return line.take(trace_indices, axis=0, mode="clip") * is_inside[..., None]


def is_live_trace(trace_indices: Int64Array, live_mask: BoolArray) -> BoolArray:
    """Return whether each index is within a line and refers to one of its live traces."""
    is_inside = (trace_indices >= 0) & (trace_indices < len(live_mask))
    return is_inside & live_mask.take(trace_indices, mode="clip")


@njit(cache=True, nogil=True, fastmath=True)
def _blend_windows(
    class_scores: Float32Array,
    probabilities: Float32Array,
    output_indices: Int64Array,
    taper: Float32Array,
    trace_stride: int,
) -> None:
    """Add tapered window probabilities to ``class_scores``, interpolating between traces.

    ``output_indices`` has shape (window, trace), and indexes the first axis of ``class_scores``.
    """
    for window in range(len(probabilities)):
        for row in range(probabilities.shape[1]):
            source = probabilities[window, row].ravel()
            centre = row * trace_stride
            for trace in range(max(centre - trace_stride + 1, 0), centre + trace_stride):
                if 0 <= output_indices[window, trace] < len(class_scores):
                    weight = np.float32(taper[trace] * (1 - abs(trace - centre) / trace_stride))
                    target = class_scores[output_indices[window, trace]].ravel()
                    for i in range(len(target)):
                        target[i] += weight * source[i]
