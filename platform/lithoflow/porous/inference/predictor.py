"""Prediction of permeability from a pore image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.volumes import parse_region
from lithoflow.ml.artifact import Artifact
from lithoflow.ml.executor import MapBatches, map_batches_serially
from lithoflow.ml.predictor import Prediction, Predictor
from lithoflow.porous.data.pore_space import move_flow_axis_first, pore_space
from lithoflow.porous.data.scans import PermeabilityRequest
from lithoflow.porous.data.units import describe_permeability
from lithoflow.porous.inference.training_domain import TrainingDomain
from lithoflow.porous.models.permeability import PermeabilityModel, SampleOutput
from lithoflow.porous.models.regressor import Regressor
from lithoflow.porous.processing.plug import check_no_unmasked_plug
from lithoflow.porous.processing.sample_features import SampleRow, measure_sample

_EXAMPLE_SIZE = 16  # voxels; the minimum for every kind of model, before downsampling


class PreprocessedImage(NamedTuple):
    """An input of ``PorousPredictor.predict_batch``.

    Attributes:
        pore: The pore space, with the flow axis first.
        request: The validated settings.
        row: The features of the image.
        output: The model's output, if preprocessing has already computed it.
    """

    pore: BoolArray
    request: PermeabilityRequest
    row: SampleRow
    output: SampleOutput | None = None

    @property
    def is_sealed(self) -> bool:
        """Whether no pore path crosses the image."""
        return not self.row["estimate_voxel2"]


@dataclass(frozen=True)
class PorousPredictor(Predictor):
    """A permeability model and its training domain.

    The ``settings`` of each method are the keys of ``PermeabilityRequest``.
    """

    field_name = "porous"
    supports_export = False
    supports_batching = True

    model: PermeabilityModel
    domain: TrainingDomain

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        """Restore a predictor from its stored format."""
        regressor = Regressor.from_arrays(artifact.settings["model"], artifact.arrays)
        model = PermeabilityModel(regressor, artifact.settings["steps"])
        return cls(model, TrainingDomain.parse(artifact.settings["training"]))

    def to_artifact(self) -> Artifact:
        settings = {
            "model": self.model.regressor.settings,
            "steps": self.model.step_count,
            "training": self.domain.model_dump(),
        }
        return Artifact(self.field_name, settings, self.model.regressor.to_arrays())

    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        size = _EXAMPLE_SIZE * self.model.regressor.settings.get("shrink", 1)
        pore = np.indices((size, size, size))[2] > 0
        if self.domain.is_mean_of_axes:
            return pore, {"voxel_size": ""}
        return pore, {"axis": 0, "voxel_size": ""}

    def predict(self, data: ArrayLike, settings: Mapping[str, Any]) -> Prediction:
        return self.predict_batch([self.preprocess(np.asarray(data), settings)])[0]

    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        return self.predict_batch([self.preprocess(path, settings)])[0]

    def preprocess(
        self, source: Path | NDArray[Any], settings: Mapping[str, Any]
    ) -> PreprocessedImage:
        """Read an image and compute its features. A model that reads images is also applied."""
        request = PermeabilityRequest.parse(settings)
        if isinstance(source, Path):
            pore = request.read_pore_space(source)
            with prefix_errors(source):
                return self._preprocess_pore_space(pore, request)

        pore = pore_space(source, request.pore)
        region = parse_region(request.region, pore.shape)
        return self._preprocess_pore_space(pore[region], request)

    def predict_batch(self, inputs: Sequence[PreprocessedImage]) -> list[Prediction]:
        """Apply the model in one pass to the inputs that are not sealed and have no output yet."""
        outputs = [image.output for image in inputs]
        pending_indices = [
            index
            for index, image in enumerate(inputs)
            if image.output is None and not image.is_sealed
        ]
        if pending_indices:
            pending_outputs = self._apply_model([inputs[index] for index in pending_indices])
            for index, output in zip(pending_indices, pending_outputs, strict=True):
                outputs[index] = output
        return list(map(self._build_prediction, inputs, outputs, strict=True))

    def verify(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        return self._map_files(self.verify_file, paths, settings, map_batches)

    def verify_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        """Predict, and run the solver with the boundary conditions of training."""
        from lithoflow.porous.processing.lbm.solver import permeability

        request = PermeabilityRequest.parse(settings)
        pore = request.read_pore_space(path)
        with prefix_errors(path):
            (prediction,) = self.predict_batch([self._preprocess_pore_space(pore, request)])
            axes = range(3) if self.domain.is_mean_of_axes else [request.axis]
            k_by_axis = [
                permeability(pore, axis, sides=self.domain.sides).k_voxel2 for axis in axes
            ]

        solver_k_voxel2 = float(np.mean(k_by_axis))
        solver_values = describe_permeability(solver_k_voxel2, request.voxel_size)
        relative_error = prediction["k_voxel2"] / solver_k_voxel2 - 1 if solver_k_voxel2 else 0.0
        lower_bound, upper_bound = prediction["interval_voxel2"]
        return {
            **prediction,
            "solver_k_voxel2": solver_values["k_voxel2"],
            "solver_k_md": solver_values["k_md"],
            "relative_error": relative_error,
            "solver_in_interval": lower_bound <= solver_k_voxel2 <= upper_bound,
        }

    def _preprocess_pore_space(
        self, pore: BoolArray, request: PermeabilityRequest
    ) -> PreprocessedImage:
        axis = self._resolve_axis(request)
        check_no_unmasked_plug(pore)
        row = measure_sample(pore, axis, self.domain.sides)
        image = PreprocessedImage(move_flow_axis_first(pore, axis or 0), request, row)
        if self.model.kind.reads_images and not image.is_sealed:
            # Images can differ in shape, so they cannot be batched.
            return image._replace(output=self._apply_model([image])[0])
        return image

    def _apply_model(self, images: Sequence[PreprocessedImage]) -> list[SampleOutput]:
        rows = [image.row for image in images]
        return self.model.apply(rows, lambda index: images[index].pore).split_samples()

    def _build_prediction(
        self, image: PreprocessedImage, output: SampleOutput | None
    ) -> Prediction:
        """Convert the model's output, which is None for a sealed image, to the JSON keys."""
        if output is None:
            k_voxel2 = 0.0
            interval_factor = 1.0
            is_in_range = True
        else:
            k_voxel2 = float(10**output.log10_k)
            interval_factor = float(10 ** (self.domain.half_width_log10 * output.relative_std))
            is_in_range = self.domain.contains(output.input_means, image.row["shape"])

        return {
            **describe_permeability(k_voxel2, image.request.voxel_size),
            "interval_voxel2": [k_voxel2 / interval_factor, k_voxel2 * interval_factor],
            "in_training_range": is_in_range,
            "sealed": image.is_sealed,
            "axis": self._resolve_axis(image.request),
            "label": self.domain.label,
        }

    def _resolve_axis(self, request: PermeabilityRequest) -> int | None:
        """Return the flow axis, or None if the model predicts the mean over the axes."""
        if not self.domain.is_mean_of_axes:
            return request.axis
        if "axis" in request.model_fields_set:
            raise InputError(
                f"axis={request.axis}: the model predicts the mean over the three axes, not the "
                "permeability along one axis. Omit axis=."
            )
        return None
