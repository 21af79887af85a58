"""The base class of every field's predictor, behind Python, the CLI, MLflow and Ray Serve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from lithoflow.errors import InputError, TooLargeError
from lithoflow.io.atomic import check_output_unused, write_directory_atomically
from lithoflow.io.paths import compute_digest, get_file_signature
from lithoflow.ml.artifact import Arrays, Artifact, decode_json_array, encode_json_array
from lithoflow.ml.executor import BatchJob, MapBatches, map_batches_serially

Prediction = dict[str, Any]
type _PredictFile = Callable[[Path, Mapping[str, Any]], Prediction]

max_listed_values = ContextVar("max_listed_values", default=math.inf)
"""The largest array that a prediction may hold. The server sets it, since it sends nested lists."""

# A batch beyond either limit takes longer than starting Ray.
_LARGE_BATCH_FILES = 200
_LARGE_BATCH_BYTES = 2**31
_MEMORY_PER_FILE_BYTE = 64


class Predictor(ABC):
    """Preprocessing, a model and postprocessing. It holds no state of a request.

    The ``settings`` of each method describe the input, with the keys of the field's recipes.

    Attributes:
        field_name: The name of the field.
        supports_export: Whether ``export`` writes the prediction as files.
        supports_batching: Whether ``predict_batch`` is faster than separate predictions.
    """

    field_name: ClassVar[str]
    supports_export: ClassVar[bool] = True
    supports_batching: ClassVar[bool] = False

    @abstractmethod
    def predict(self, data: Any, settings: Mapping[str, Any]) -> Prediction:
        """Predict for an array, a table, or the value that the field's ``read`` returns."""

    @abstractmethod
    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        """Return a small input and neutral settings, from which MLflow infers the signature."""

    @abstractmethod
    def to_artifact(self) -> Artifact:
        """Return the model in its stored format."""

    @abstractmethod
    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        """Predict for one file or directory, and return the values in memory."""

    def predict_files(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        output: Path | None = None,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Predict for the inputs of ``lithoflow predict``.

        By default each input has a row in ``predictions``, and is exported if the predictor
        supports that. A field whose inputs form one data set overrides this with one result.
        """
        if self.supports_export:
            return _combine_rows(self._export_files(paths, settings, output, map_batches))
        return self._map_files(self.predict_file, paths, settings, map_batches)

    def preprocess(self, source: Any, settings: Mapping[str, Any]) -> Any:
        """Prepare a path or an array for ``predict_batch``."""
        return source, settings

    def predict_batch(self, inputs: Sequence[Any]) -> list[Prediction]:
        """Predict for several results of ``preprocess``."""
        predictions = []
        for source, settings in inputs:
            if isinstance(source, Path):
                predictions.append(self.predict_file(source, settings))
            else:
                predictions.append(self.predict(source, settings))
        return predictions

    def export(
        self,
        path: Path,
        settings: Mapping[str, Any],
        output: Path,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Write the prediction, which may exceed memory, to ``output`` and return its summary."""
        raise InputError(f"A {self.field_name} model writes no files. Omit output= or download.")

    def verify(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Do as ``predict_files``, and compare with the simulation that the model approximates."""
        raise InputError(f"No solver can verify a {self.field_name} model. Omit --verify.")

    def stream(self, source: str, settings: Mapping[str, Any]) -> Iterator[Prediction]:
        """Yield predictions for an input that is still being recorded."""
        raise InputError(f"--follow requires a fracture model, not a {self.field_name} model.")

    def _map_files(
        self,
        predict_file: _PredictFile,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        map_batches: MapBatches,
    ) -> Prediction:
        """Apply ``predict_file`` to each path as a batch job, with a row for each."""
        files = [file for path in paths for file in (path, *path.glob("*")) if file.is_file()]
        sizes = [file.stat().st_size for file in files] or [0]
        signatures = [get_file_signature(file) for file in files]
        model_digest = self.to_artifact().compute_digest()
        has_large_files = len(paths) > 1 and sum(sizes) > _LARGE_BATCH_BYTES
        job = BatchJob(
            compute=_compute_file_prediction,
            items=[path.absolute() for path in paths],
            shared=(predict_file, settings),
            digest=compute_digest(
                [model_digest, settings, predict_file.__name__, paths, signatures]
            ),
            is_large=len(paths) >= _LARGE_BATCH_FILES or has_large_files,
            memory_bytes=_MEMORY_PER_FILE_BYTE * max(*sizes, sum(sizes) // len(paths)),
        )
        rows = [
            {"input": str(path), **decode_json_array(arrays["json"])}
            for path, arrays in zip(paths, map_batches(job), strict=True)
        ]
        return _combine_rows(rows)

    def _export_files(
        self,
        paths: Sequence[Path],
        settings: Mapping[str, Any],
        output: Path | None,
        map_batches: MapBatches,
    ) -> list[Prediction]:
        """Export all inputs or none: one to ``output``, several into the directory ``output``."""
        targets = [Path(output or "", f"{path.resolve().stem}-predicted") for path in paths]
        if len(set(targets)) < len(targets):
            raise InputError("Two inputs have the same name. Predict them one at a time.")
        if len(paths) == 1:
            summary = self.export(paths[0], settings, output or targets[0], map_batches)
            return [{"input": str(paths[0]), **summary}]

        if output and not output.is_dir():
            check_output_unused(output)
            output.mkdir()
        for target in targets:
            check_output_unused(target)
        rows = []
        with write_directory_atomically(targets[0]) as temporary_directory:
            for path, target in zip(paths, targets, strict=True):
                temporary_path = temporary_directory / target.name
                row = {"input": str(path)} | self.export(
                    path, settings, temporary_path, map_batches
                )
                for key in filter(is_path_key, row):
                    relative_path = Path(row[key]).relative_to(temporary_directory.resolve())
                    row[key] = str(target.parent.resolve() / relative_path)
                rows.append(row)
        return rows


def is_path_key(key: str) -> bool:
    """Return whether a key of a prediction holds the path of a written file."""
    return key.endswith("_path")


def check_list_size(value_count: int) -> None:
    """Raise a TooLargeError if a prediction has more values than ``max_listed_values``."""
    limit = max_listed_values.get()
    if value_count > limit:
        raise TooLargeError(
            f"the prediction has {value_count:,} values; a JSON response holds at most {limit:,}. "
            "Request files with ?download=true."
        )


def _combine_rows(rows: list[Prediction]) -> Prediction:
    """Return the rows as ``predictions``. A single row's keys also appear at the top level."""
    top_level = rows[0] if len(rows) == 1 else {}
    return {**top_level, "predictions": rows}


def _compute_file_prediction(path: Path, shared: tuple[_PredictFile, Mapping[str, Any]]) -> Arrays:
    predict_file, settings = shared
    return {"json": encode_json_array(predict_file(path, settings))}
