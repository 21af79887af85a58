"""Decodes the class probabilities of each step into layers that satisfy a site's constraints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int64Array
from lithoflow.ml.decoding import ClassIndices, decode_min_length_segments
from lithoflow.ml.evaluation.classification import apply_temperature
from lithoflow.strata.processing.logs import HoleLog

MIN_PROBABILITY = 1e-4
"""Probabilities are clipped to this value before temperature scaling."""

TIE_BREAK_COST = 1e-4
"""The minimum cost of a boundary, so that fewer layers win a tie."""

_GAP_WEIGHT = 0.2  # the weight of a step without readings, which only locates a boundary
_CONFIDENCE_DECIMALS = 3


class _DecodedLayers(NamedTuple):
    """Arrays with one element for each layer."""

    tops_m: Float64Array
    bases_m: Float64Array
    classes: ClassIndices
    confidences: Float64Array
    runner_up_classes: Int64Array


@dataclass(frozen=True)
class LayerDecoder:
    """The constraints and calibration with which probabilities are decoded.

    Attributes:
        allowed_transitions: Whether each class (row) may lie directly above each other class.
        min_thickness_m: The minimum thickness of a layer.
        boundary_cost: The penalty for a boundary, as an expected number of correct steps.
        temperature: Calibrates the probabilities from which confidences are computed.
    """

    allowed_transitions: BoolArray
    min_thickness_m: float
    boundary_cost: float = 0
    temperature: float = 1

    def decode_classes(self, log: HoleLog, probabilities: Float32Array) -> ClassIndices:
        """Return the allowed class sequence with the highest expected number of correct steps.

        Args:
            log: The hole.
            probabilities: Shape (step_count, class_count).
        """
        boundary_gain = -self.boundary_cost - TIE_BREAK_COST
        transition_gains = np.where(self.allowed_transitions, boundary_gain, -np.inf)
        return decode_min_length_segments(
            probabilities * _compute_step_weights(log),
            log.edges_m,
            transition_gains.astype(np.float32),
            self.min_thickness_m,
        )

    def decode_layers(
        self, logs: Sequence[HoleLog], probabilities: Sequence[Float32Array], strata: Sequence[str]
    ) -> pd.DataFrame:
        """Decode several holes into one layer table.

        Args:
            logs: The holes.
            probabilities: For each hole, an array of shape (step_count, class_count).
            strata: The class names.

        Returns:
            The layer columns, plus ``confidence`` (the expected fraction of the layer that is
            correct) and ``or_else`` (the second most probable stratum).
        """
        holes = list(map(self._decode_hole, logs, probabilities, strict=True))
        layers = _DecodedLayers(*map(np.concatenate, zip(*holes, strict=True)))
        layer_counts = [len(hole.classes) for hole in holes]
        class_names = np.array(strata, object)
        return pd.DataFrame(
            {
                "hole_id": np.repeat([log.hole_id for log in logs], layer_counts),
                "top_m": layers.tops_m,
                "base_m": layers.bases_m,
                "label": class_names[layers.classes],
                "confidence": layers.confidences.round(_CONFIDENCE_DECIMALS),
                "or_else": class_names[layers.runner_up_classes],
            }
        )

    def _decode_hole(self, log: HoleLog, probabilities: Float32Array) -> _DecodedLayers:
        step_classes = self.decode_classes(log, probabilities)
        first_steps = np.flatnonzero(np.diff(step_classes, prepend=-1))
        classes = step_classes[first_steps]
        edges = log.edges_m[[*first_steps, -1]]

        weights = _compute_step_weights(log)
        calibrated = apply_temperature(probabilities.clip(MIN_PROBABILITY), self.temperature)
        weighted_sums = np.add.reduceat(calibrated * weights, first_steps)
        mean_probabilities = weighted_sums / np.add.reduceat(weights, first_steps)

        decoded_cells = np.arange(len(classes)), classes
        confidences = mean_probabilities[decoded_cells].astype(float)
        mean_probabilities[decoded_cells] = -1
        runner_up_classes = mean_probabilities.argmax(axis=1)
        return _DecodedLayers(edges[:-1], edges[1:], classes, confidences, runner_up_classes)


def _compute_step_weights(log: HoleLog) -> Float32Array:
    """Return the weight of each step, with shape (step_count, 1)."""
    return np.where(log.row_counts > 0, 1, _GAP_WEIGHT).astype(np.float32)[:, None]
