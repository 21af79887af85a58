"""The responses of a loaded model: a prediction as JSON, a preview or an archive, and a sample."""

import base64
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fields import get_field_spec
from lithoflow.ml.predictor import Prediction, Predictor, check_list_size, is_path_key
from lithoflow_serving.messages import EncodedResponse, InferenceRequest, ModelRef
from lithoflow_serving.uploads import Upload, open_upload

# Compression takes longer than the model, so it uses the fastest level and skips images.
_COMPRESSION_LEVEL = 1
_UNCOMPRESSED_SUFFIXES = (".png", ".tif", ".tiff")

_render_lock = Lock()  # matplotlib shares its font objects among threads.

type PredictInBatch = Callable[[Predictor, Any], Prediction]
"""Predicts for one result of ``preprocess``, together with those of concurrent requests."""


class ResponseBuilder:
    """Builds the HTTP responses of one model version. Concurrent requests share an instance."""

    def __init__(self, model: ModelRef, predictor: Predictor) -> None:
        self._uri = model.uri
        self._predictor = predictor
        self._spec = get_field_spec(model.field)
        self._path_keys = tuple(self._spec.load_request_schema().get_path_roles())

    def build_prediction(
        self, request: InferenceRequest, predict_in_batch: PredictInBatch
    ) -> EncodedResponse:
        """Parse a request, and predict in the form that its ``response_kind`` selects.

        Raises:
            InputError: If the request is invalid, or its input or prediction is too large.
        """
        with open_upload(request, self._path_keys) as upload:
            if request.response_kind == "values":
                return self._encode_prediction(self._predict_values(upload, predict_in_batch))
            if not isinstance(upload.source, Path):
                raise InputError(
                    f"{request.response_kind}=true requires an uploaded file, not a JSON array."
                )
            if request.response_kind == "download":
                return self._build_archive(upload.source, upload.settings)
            return self._build_preview(upload.source, upload.settings)

    def build_sample_input(self) -> EncodedResponse:
        """Generate an input file. The header ``X-Settings`` holds its settings as JSON."""
        with TemporaryDirectory() as directory:
            path, settings = self._spec.write_sample_input(self._predictor, Path(directory))
            headers = {"X-Settings": json.dumps(settings)}
            return _encode_file(path, "application/octet-stream", headers)

    def _predict_values(self, upload: Upload, predict_in_batch: PredictInBatch) -> Prediction:
        preprocessed_input = self._predictor.preprocess(upload.source, upload.settings)
        if self._predictor.supports_batching:
            return predict_in_batch(self._predictor, preprocessed_input)
        return self._predictor.predict_batch([preprocessed_input])[0]

    def _build_preview(self, path: Path, settings: Mapping[str, Any]) -> EncodedResponse:
        from lithoflow.io.report import render_png  # Only a preview needs the plotting libraries.

        prediction, figure = self._spec.render_preview(self._predictor, path, settings)
        with _render_lock:
            png = render_png(figure)
        return self._encode_prediction(prediction | {"picture": base64.b64encode(png).decode()})

    def _build_archive(self, path: Path, settings: Mapping[str, Any]) -> EncodedResponse:
        """Export the prediction, and return its files and its summary as a ZIP archive."""
        if not self._predictor.supports_export:
            raise InputError(
                f"download=true requires a model that writes files, and a {self._spec.name} model "
                "does not. Omit download."
            )
        upload_directory = path.parents[1]  # open_upload deletes it after the request.
        output_directory = upload_directory / "predicted"
        summary = self._predictor.export(path, settings, output_directory)

        public_summary = {key: value for key, value in summary.items() if not is_path_key(key)}
        summary_json = self._encode_prediction(public_summary).body
        (output_directory / "summary.json").write_bytes(summary_json)
        return _encode_file(_zip_directory(output_directory), "application/zip", {})

    def _encode_prediction(self, prediction: Prediction) -> EncodedResponse:
        array_sizes = [value.size for value in prediction.values() if isinstance(value, np.ndarray)]
        with prefix_errors("The input"):
            check_list_size(max(array_sizes, default=0))
        return EncodedResponse.from_values({"model": self._uri, **prediction})


def _encode_file(path: Path, media_type: str, extra_headers: dict[str, str]) -> EncodedResponse:
    headers = {"Content-Disposition": f'attachment; filename="{path.name}"'} | extra_headers
    return EncodedResponse(path.read_bytes(), media_type=media_type, headers=headers)


def _zip_directory(directory: Path) -> Path:
    """Write a ZIP archive of a directory beside it, and return the archive's path."""
    archive_path = directory.with_suffix(".zip")
    with ZipFile(archive_path, "w", compresslevel=_COMPRESSION_LEVEL) as archive:
        for path in sorted(directory.rglob("*")):
            is_image = path.suffix.lower() in _UNCOMPRESSED_SUFFIXES
            compression = ZIP_STORED if is_image else ZIP_DEFLATED
            archive.write(path, path.relative_to(directory), compression)
    return archive_path
