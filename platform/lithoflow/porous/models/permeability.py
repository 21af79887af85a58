"""A regressor applied to samples, from their features to log10 permeability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.porous.models.base import ModelKind
from lithoflow.porous.models.inputs import ImageLoader, build_model_inputs
from lithoflow.porous.models.registry import get_model_kind
from lithoflow.porous.models.regressor import Regressor
from lithoflow.porous.processing.sample_features import SampleRow


class SampleOutput(NamedTuple):
    """A model's output for one sample.

    Attributes:
        log10_k: The predicted log10 permeability, in voxel^2.
        relative_std: The uncertainty of ``log10_k``, relative to that of other samples.
        input_means: The mean of each input channel, or one mean for an image.
    """

    log10_k: float
    relative_std: float
    input_means: Float64Array


class ModelOutputs(NamedTuple):
    """The fields of ``SampleOutput`` for many samples, stacked along the first axis."""

    log10_k: Float64Array
    relative_std: Float64Array
    input_means: Float64Array

    def split_samples(self) -> list[SampleOutput]:
        """Return the output for each sample."""
        return [SampleOutput(*values) for values in zip(*self, strict=True)]


@dataclass(frozen=True)
class PermeabilityModel:
    """A regressor of log10 permeability, and the length to which it resamples slice sequences."""

    regressor: Regressor
    step_count: int

    @property
    def kind_name(self) -> str:
        """The key of the model's kind in the registry."""
        return self.regressor.settings["kind"]

    @property
    def kind(self) -> ModelKind:
        """The registry entry of the model's kind."""
        return get_model_kind(self.kind_name)

    def apply(self, rows: Sequence[SampleRow], load_image: ImageLoader) -> ModelOutputs:
        """Predict for samples that are not sealed. ``load_image`` takes an index into ``rows``."""
        inputs, offsets = build_model_inputs(
            self.regressor.settings, self.step_count, rows, load_image
        )
        predictions, relative_stds = self.regressor.predict_with_std(inputs)
        if self.kind.reads_images:
            images = (inputs[index : index + 1] for index in range(len(inputs)))
            input_means = np.array([[np.mean(image, dtype=float)] for image in images])
        else:
            input_means = np.mean(inputs, axis=1)
        return ModelOutputs(offsets + predictions, relative_stds, input_means)
