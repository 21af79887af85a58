"""A trained super-resolution model, with tiled inference on images and volumes of any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.errors import InputError
from lithoflow.memory import require_memory
from lithoflow.micrograph.data.borders import is_segmented
from lithoflow.micrograph.models.base import SuperResolutionNetwork
from lithoflow.micrograph.models.config import ArchitectureConfig, ModelMetadata
from lithoflow.micrograph.models.registry import build_network
from lithoflow.micrograph.processing.resampling import cast_grey_levels, subsample_pixels
from lithoflow.ml.artifact import Arrays, Artifact
from lithoflow.ml.nn.devices import select_device
from lithoflow.ml.nn.inference import CachedNetworkMixin, map_in_threads
from lithoflow.ml.nn.trainer import as_tensors

_TILE_SIZE_BY_NDIM = {2: 384, 3: 64}  # in pixels of the hidden layers' resolution
_INPUT_TYPE_BY_NDIM = {2: "images", 3: "volumes"}
_STATISTICS_SAMPLE_COUNT = 10**6


class _TileSpan(NamedTuple):
    """The extent of a tile along one axis.

    Attributes:
        input: The input pixels to read, including a margin of the receptive radius.
        crop: The part of the network's output that lies outside the margin.
        output: The position of that part in the result.
    """

    input: slice
    crop: slice
    output: slice


@dataclass(frozen=True)
class SuperResolutionModel(CachedNetworkMixin):
    """The metadata and the weights of a trained network."""

    metadata: ModelMetadata
    weights: Arrays

    @classmethod
    def from_weights(
        cls, config: ArchitectureConfig, ndim: int, scale: int, weights: Arrays
    ) -> Self:
        """Wrap trained weights. Any training settings of a subclass of the config are dropped."""
        architecture = config.model_dump(include=set(ArchitectureConfig.model_fields))
        metadata = ModelMetadata.parse({"layers": architecture, "dimensions": ndim, "scale": scale})
        return cls(metadata, weights)

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(ModelMetadata.parse(artifact.settings), artifact.arrays)

    def to_artifact(self) -> Artifact:
        return Artifact("micrograph", self.metadata.model_dump(), self.weights)

    @property
    def architecture(self) -> ArchitectureConfig:
        return self.metadata.layers

    @property
    def ndim(self) -> int:
        return self.metadata.dimensions

    @property
    def scale(self) -> int:
        return self.metadata.scale

    @cached_property
    def network(self) -> SuperResolutionNetwork:
        """The network in evaluation mode, on the fastest available device."""
        network = build_network(self.architecture, self.ndim, self.scale)
        network.load_state_dict(as_tensors(self.weights))
        return network.eval().to(select_device())

    def check_input(self, pixels: NDArray[Any]) -> None:
        """Raise an InputError unless ``pixels`` is a valid input whose result fits in memory."""
        if pixels.ndim != self.ndim:
            raise InputError(
                f"has shape {pixels.shape}, but the model was trained on "
                f"{_INPUT_TYPE_BY_NDIM[self.ndim]}. Train a model on "
                f"{_INPUT_TYPE_BY_NDIM[pixels.ndim]}. A volume must be a single file, such as a "
                "TIFF stack."
            )
        if pixels.dtype == bool or (is_segmented(pixels) and pixels.min() < pixels.max()):
            raise InputError(
                "is segmented; expected grey levels. Apply the model to the grey image, and "
                "segment the result."
            )
        output_bytes = pixels.nbytes * self.scale**self.ndim
        require_memory(2 * output_bytes, "Super-resolving the image", "Use a smaller region.")

    def upscale(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Super-resolve an image or a volume. Tiling affects only floating-point rounding.

        Args:
            pixels: Grey levels with ``ndim`` axes, in any numeric dtype and range.

        Returns:
            An array of the same dtype that is ``scale`` times as large along each axis.

        Raises:
            InputError: If ``check_input`` rejects the pixels.
        """
        self.check_input(pixels)
        network = self.network
        sample = subsample_pixels(pixels, _STATISTICS_SAMPLE_COUNT)
        mean = sample.mean(dtype=float)
        std = sample.std(dtype=float) or 1.0
        result = np.empty(np.multiply(pixels.shape, self.scale), pixels.dtype)

        @torch.inference_mode()
        def process_tile(spans: tuple[_TileSpan, ...]) -> None:
            input_region, crop_region, output_region = zip(*spans, strict=True)
            tile = torch.from_numpy(((pixels[input_region] - mean) / std).astype(np.float32))
            prediction = network(tile[None].to(network.device))[0][crop_region]
            grey_levels = prediction.mul_(std).add_(mean).cpu().numpy()
            result[output_region] = cast_grey_levels(grey_levels, pixels.dtype)

        tiles = list(product(*map(self._iterate_tile_spans, pixels.shape)))
        list(map_in_threads(process_tile, tiles))
        return result

    def _iterate_tile_spans(self, axis_size: int) -> Iterator[_TileSpan]:
        """Divide an input axis into tiles of nearly equal size."""
        scale = self.scale
        margin = self.network.receptive_radius
        tile_size = _TILE_SIZE_BY_NDIM[self.ndim]
        if self.network.upsamples_first:
            tile_size //= scale

        boundaries = np.linspace(0, axis_size, ceil_div(axis_size, tile_size) + 1, dtype=int)
        for start, stop in pairwise(boundaries):
            input_start = max(start - margin, 0)
            yield _TileSpan(
                input=slice(input_start, stop + margin),
                crop=slice((start - input_start) * scale, (stop - input_start) * scale),
                output=slice(start * scale, stop * scale),
            )
