"""A fitted regressor of any kind, with the scaling of its inputs and target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float64Array, Int64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.lazy_array import LazyArray
from lithoflow.porous.models.base import (
    ModelInputs,
    ModelSettings,
    PredictFunction,
    split_mean_and_std,
)
from lithoflow.porous.models.registry import SEARCHED_KINDS, get_model_kind

# Enough samples to estimate an offset, and few enough for a large network on a CPU.
_MAX_OFFSET_SAMPLES = 64

# The keys of Scaling's fields in arrays.safetensors, in field order.
_SCALING_KEYS = ("scaling.channels", "scaling.mean", "scaling.spread")


@dataclass(frozen=True)
class RegressionData:
    """Inputs, targets and groups, which are indexed together.

    Attributes:
        inputs: Shape (samples, steps, channels), or lazily loaded images.
        targets: Shape (samples,).
        groups: Shape (samples,). A split or a fold never divides a group.
    """

    inputs: ModelInputs
    targets: Float64Array
    groups: NDArray[Any]

    def __getitem__(self, selection: NDArray[Any]) -> RegressionData:
        return RegressionData(
            self.inputs[selection], self.targets[selection], self.groups[selection]
        )


class Scaling(NamedTuple):
    """Channel selection and standardisation. Images are scaled when they are loaded, not here.

    Attributes:
        channels: The indices of the input channels that the model reads.
        mean: The mean of each selected channel, followed by that of the target.
        std: The standard deviations, in the same order.
    """

    channels: Int64Array
    mean: Float64Array
    std: Float64Array

    @classmethod
    def fit(cls, data: RegressionData, channels: Sequence[int]) -> Self:
        """Compute the statistics of ``data``. A constant column gets a standard deviation of 1."""
        columns = []
        if not isinstance(data.inputs, LazyArray):
            columns = [data.inputs[..., channel] for channel in channels]
        columns.append(data.targets)

        mean = np.array([column.mean() for column in columns])
        std = np.array([column.std() or 1.0 for column in columns])
        return cls(np.array(channels, np.int64), mean, std)

    def scale_inputs(self, inputs: ModelInputs) -> ModelInputs:
        """Select and standardise the input channels."""
        if isinstance(inputs, LazyArray):
            return inputs
        return (inputs[..., self.channels] - self.mean[:-1]) / self.std[:-1]

    def scale_data(self, data: RegressionData) -> tuple[ModelInputs, Float64Array]:
        """Return the standardised inputs and targets."""
        return self.scale_inputs(data.inputs), (data.targets - self.mean[-1]) / self.std[-1]


@dataclass(frozen=True)
class Regressor:
    """A fitted model.

    Attributes:
        settings: Its ``kind``, the ``channels`` that it reads, and its hyperparameters.
        scaling: The standardisation with which it was fitted.
        weights: Its fitted arrays.
    """

    settings: ModelSettings
    scaling: Scaling
    weights: Arrays

    @classmethod
    def fit(cls, settings: ModelSettings, data: RegressionData, seed: int) -> Self:
        """Fit a searched kind. Networks are trained through ``training.task``."""
        scaling = Scaling.fit(data, settings["channels"])
        inputs, targets = scaling.scale_data(data)
        weights = SEARCHED_KINDS[settings["kind"]].fit(settings, np.asarray(inputs), targets, seed)
        return cls(settings, scaling, weights)

    @classmethod
    def from_arrays(cls, settings: ModelSettings, arrays: Arrays) -> Self:
        """Restore a regressor from the result of ``to_arrays``.

        Raises:
            InputError: If the arrays of a forest are corrupt.
        """
        weights = dict(arrays)
        scaling = Scaling(*(weights.pop(key) for key in _SCALING_KEYS))
        regressor = cls(settings, scaling, weights)
        if settings["kind"] in SEARCHED_KINDS:
            # This validates the arrays. A network waits for its first prediction to import torch.
            _ = regressor._predict_scaled
        return regressor

    def to_arrays(self) -> Arrays:
        """Return the scaling and the weights under their stored keys."""
        return dict(zip(_SCALING_KEYS, self.scaling, strict=True)) | self.weights

    def adapt_scaling(self, data: RegressionData) -> Scaling:
        """Return the scaling for fine-tuning: the target mean is shifted by the mean error on data.

        The offset of a new rock can be many standard deviations of the old target, which gradient
        descent would take many epochs to remove.
        """
        sample_count = len(data.targets)
        subset = data[np.arange(0, sample_count, ceil_div(sample_count, _MAX_OFFSET_SAMPLES))]
        mean = self.scaling.mean.copy()
        mean[-1] += np.mean(subset.targets - self.predict(subset.inputs))
        return self.scaling._replace(mean=mean)

    def predict(self, inputs: ModelInputs) -> Float64Array:
        """Predict the target of each sample."""
        return self.predict_with_std(inputs)[0]

    def predict_with_std(self, inputs: ModelInputs) -> tuple[Float64Array, Float64Array]:
        """Predict each target and its relative standard deviation, which is 1 for most kinds."""
        outputs = self._predict_scaled(self.scaling.scale_inputs(inputs))
        scaled_means, relative_stds = split_mean_and_std(outputs)
        return scaled_means * self.scaling.std[-1] + self.scaling.mean[-1], relative_stds

    @cached_property
    def _predict_scaled(self) -> PredictFunction:
        return get_model_kind(self.settings["kind"]).restore(self.settings, self.weights)
