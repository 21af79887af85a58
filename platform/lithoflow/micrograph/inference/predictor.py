"""The predictor of a super-resolution model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import check_output_file, check_output_unused, write_atomically
from lithoflow.io.paths import StoredRepr, compute_digest, get_file_signature
from lithoflow.micrograph.data.images import (
    READABLE_SUFFIXES,
    WRITABLE_SUFFIXES,
    ImageReadOptions,
    Micrograph,
    check_output_format,
    list_micrograph_files,
    write_micrograph,
)
from lithoflow.micrograph.models.model import SuperResolutionModel
from lithoflow.ml.artifact import Arrays, Artifact
from lithoflow.ml.executor import BatchJob, MapBatches, map_batches_serially
from lithoflow.ml.predictor import Prediction, Predictor, check_list_size

_LARGE_JOB_BYTES = 2**24  # of input files; a larger job takes longer than starting Ray
_BASE_MEMORY_BYTES = 2**29
_MEMORY_PER_OUTPUT_BYTE = 8


@dataclass(frozen=True)
class MicrographPredictor(Predictor):
    """Super-resolves images or volumes. Its settings are those of ``ImageReadOptions``."""

    field_name: ClassVar[str] = "micrograph"

    model: SuperResolutionModel

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(SuperResolutionModel.from_artifact(artifact))

    def to_artifact(self) -> Artifact:
        return self.model.to_artifact()

    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        return np.zeros((8,) * self.model.ndim, np.float32), {"pixel_size": ""}

    def predict(self, data: Any, settings: Mapping[str, Any]) -> Prediction:
        """Super-resolve an array or a ``Micrograph``, and return the pixels under ``image``."""
        with prefix_errors("The array"):
            return self._predict_image(ImageReadOptions.parse(settings).to_micrograph(data))

    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        """Super-resolve a file, and return the pixels under ``image``."""
        image = ImageReadOptions.parse(settings).read_file(path)
        with prefix_errors(path):
            check_list_size(image.pixels.size * self.model.scale**image.pixels.ndim)
            return self._predict_image(image)

    def export(
        self,
        path: Path,
        settings: Mapping[str, Any],
        output: Path,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Super-resolve a file or a directory, and write all results or none.

        Args:
            path: An image, a volume, or a directory of them.
            settings: The keys of ``ImageReadOptions``.
            output: A file, if ``path`` is a file and this has an image suffix. Otherwise a new
                directory, in which each result keeps the name of its input.
            map_batches: Runs the predictions.

        Returns:
            ``output_path``, with the number of ``images`` for a directory, or the result's
            ``shape``, ``pixel_um`` and ``bar_rows`` for a file.

        Raises:
            InputError: If any input is invalid, or the output cannot be written.
        """
        options = ImageReadOptions.parse(settings)
        input_paths = list_micrograph_files([path])
        is_file_output = not path.is_dir() and output.suffix.lower() in READABLE_SUFFIXES
        if is_file_output:
            check_output_file(output, WRITABLE_SUFFIXES, [path])
            output_names = [output.name]
        else:
            check_output_unused(output)
            output_names = _build_output_names(input_paths)
        self._check_inputs(input_paths, output_names, options)

        results = map_batches(self._build_batch_job(input_paths, options))
        with write_atomically(output.resolve()) as temporary_path:
            if not is_file_output:
                temporary_path.mkdir()
            for name, arrays in zip(output_names, results, strict=True):
                result = _decode_micrograph(arrays)
                write_micrograph(
                    temporary_path if is_file_output else temporary_path / name, result
                )

        if path.is_dir():
            return {"output_path": str(output.resolve()), "images": len(input_paths)}
        output_path = output if is_file_output else output / output_names[0]
        return {"output_path": str(output_path.resolve()), **summarise_image(result)}

    def upscale(self, image: Micrograph) -> Micrograph:
        """Super-resolve a micrograph, and divide its pixel size by the scale factor."""
        pixel_um = image.pixel_um and image.pixel_um / self.model.scale
        return Micrograph(self.model.upscale(image.pixels), pixel_um, image.bar_rows)

    def _predict_image(self, image: Micrograph) -> Prediction:
        result = self.upscale(image)
        return {"image": result.pixels, **summarise_image(result)}

    def _check_inputs(
        self, paths: Sequence[Path], output_names: Sequence[str], options: ImageReadOptions
    ) -> None:
        """Validate every input and its output format, before any prediction starts."""
        for path, output_name in zip(paths, output_names, strict=True):
            pixels = options.read_file(path).pixels
            check_output_format(Path(output_name), pixels)
            with prefix_errors(path):
                self.model.check_input(pixels)

    def _build_batch_job(self, paths: Sequence[Path], options: ImageReadOptions) -> BatchJob:
        model_digest = self.to_artifact().compute_digest()
        # A fixed type name lets a job that an earlier release left unfinished resume.
        stored_options = StoredRepr("Reading", **options.model_dump())
        signatures = [get_file_signature(path) for path in paths]
        file_sizes = [path.stat().st_size for path in paths]
        max_output_bytes = max(file_sizes) * self.model.scale**self.model.ndim
        return BatchJob(
            compute=_upscale_file,
            items=paths,
            shared=(self, options),
            digest=compute_digest([model_digest, stored_options, *signatures]),
            is_large=len(paths) > 1 and sum(file_sizes) > _LARGE_JOB_BYTES,
            memory_bytes=_BASE_MEMORY_BYTES + _MEMORY_PER_OUTPUT_BYTE * max_output_bytes,
            prefers_gpu=True,
        )


def summarise_image(image: Micrograph) -> Prediction:
    """Return the keys of a prediction, apart from its pixels."""
    return {
        "shape": list(image.pixels.shape),
        "pixel_um": image.pixel_um,
        "bar_rows": image.bar_rows,
    }


def _upscale_file(path: Path, shared: tuple[MicrographPredictor, ImageReadOptions]) -> Arrays:
    """Compute one item of a batch job. A pixel size of 0 stands for an unknown one."""
    predictor, options = shared
    pixels, pixel_um, bar_rows = predictor.upscale(options.read_file(path))
    return {"pixels": pixels, "um": np.array([pixel_um or 0.0]), "bar": np.array([bar_rows])}


def _decode_micrograph(arrays: Arrays) -> Micrograph:
    """Convert the result of ``_upscale_file`` back to a micrograph."""
    return Micrograph(arrays["pixels"], float(arrays["um"][0]) or None, int(arrays["bar"][0]))


def _build_output_names(paths: Sequence[Path]) -> list[str]:
    """Keep the name of each file, and append ``.tif`` if its format is not writable."""
    names = [
        path.name if path.suffix.lower() in WRITABLE_SUFFIXES else f"{path.name}.tif"
        for path in paths
    ]
    if len(set(names)) < len(names):
        raise InputError(
            f"{paths[0].parent}: two inputs would have the same output name. Rename one of them."
        )
    return names
