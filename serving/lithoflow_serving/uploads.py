"""Parsing a request body, a multipart form or JSON, into an input and its settings."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json
from python_multipart import create_form_parser

from lithoflow.errors import InputError, LithoflowError
from lithoflow_serving.messages import (
    INPUT_ARRAY_KEY,
    INPUT_FILE_KEY,
    JSON_MEDIA_TYPE,
    InferenceRequest,
)

_MAX_FORM_PARTS = 100
_MAX_STEM_LENGTH = 60
_MAX_EXTENSION_LENGTH = 11
_NUMERIC_DTYPE_KINDS = "biuf"
_PARSER_CONFIG = {"MAX_MEMORY_FILE_SIZE": 2**40}  # The parser writes no temporary files.


class Upload(NamedTuple):
    """The content of a request.

    Attributes:
        source: The path of the uploaded file, which has a sanitised name, or the JSON array.
        settings: The query parameters, overridden by the form fields or JSON keys.
    """

    source: Path | NDArray[Any]
    settings: dict[str, Any]


class _FormFile(NamedTuple):
    """An uploaded file. ``name`` comes from the client, and is not safe as a path."""

    name: str
    content: io.BytesIO


class _Form:
    """The parts of a multipart form, by field name. Empty text fields are omitted."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self.files: dict[str, _FormFile] = {}
        self._keys: set[str] = set()

    def add_field(self, part: Any) -> None:
        key = self._register_key(part)
        if part.value:
            self.fields[key] = part.value.decode()

    def add_file(self, part: Any) -> None:
        key = self._register_key(part)
        self.files[key] = _FormFile(part.file_name.decode(errors="replace"), part.file_object)

    def _register_key(self, part: Any) -> str:
        key: str = part.field_name.decode()
        if key in self._keys:
            raise InputError(f"The form has the field {key} twice; expected unique field names.")
        if len(self._keys) >= _MAX_FORM_PARTS:
            raise InputError(f"The form has too many fields; expected at most {_MAX_FORM_PARTS}.")
        self._keys.add(key)
        return key


@contextmanager
def open_upload(request: InferenceRequest, path_keys: Collection[str] = ()) -> Iterator[Upload]:
    """Parse a request, and store its files in a temporary directory for the block.

    In the message of a LithoflowError from the block, the client's file names replace the
    temporary paths.

    Args:
        request: The request.
        path_keys: The settings that are files. A client must upload these, and may not give paths.

    Raises:
        InputError: If the body is malformed, lacks the input, has an unexpected file, or gives a
            path.
    """
    if request.content_type.lower().startswith(JSON_MEDIA_TYPE):
        array, json_settings = _parse_json(request.body)
        settings = request.query | json_settings
        _check_no_paths(settings, path_keys)
        yield Upload(array, settings)
        return

    form = _parse_form(request)
    settings = request.query | form.fields
    _check_no_paths(settings, path_keys)
    _check_file_keys(form.files.keys(), path_keys)

    with TemporaryDirectory() as directory:
        paths = {key: _save_file(file, Path(directory, key)) for key, file in form.files.items()}
        path_settings = {key: str(path) for key, path in paths.items() if key != INPUT_FILE_KEY}
        try:
            yield Upload(paths[INPUT_FILE_KEY], settings | path_settings)
        except LithoflowError as error:
            message = str(error)
            for key, file in form.files.items():
                message = message.replace(str(paths[key]), file.name or key)
            raise type(error)(message) from None


def _parse_json(body: bytes) -> tuple[NDArray[Any], dict[str, Any]]:
    """Return the input array of a JSON body, and its other keys."""
    try:
        settings = dict(from_json(body))
        array = np.array(settings.pop(INPUT_ARRAY_KEY))
        if array.ndim > 0 and array.dtype.kind not in _NUMERIC_DTYPE_KINDS:
            array = array.astype(float)  # null, a missing value, becomes NaN
    except ValueError, KeyError, TypeError, OverflowError:
        raise InputError(
            f'The JSON body is invalid; expected an object whose "{INPUT_ARRAY_KEY}" holds nested '
            "lists of numbers, of equal lengths."
        ) from None
    return array, settings


def _parse_form(request: InferenceRequest) -> _Form:
    form = _Form()
    try:
        headers = {"Content-Type": request.content_type.encode("latin-1")}
        parser = create_form_parser(headers, form.add_field, form.add_file, _PARSER_CONFIG)
        try:
            parser.write(request.body)
            parser.finalize()
        finally:
            # The callbacks of the inner parser refer to the outer one. That reference cycle would
            # keep the uploaded files in memory until the next garbage collection.
            parser.parser = None
    except InputError:  # a subclass of ValueError
        raise
    except ValueError as error:
        raise InputError(f"The multipart form cannot be parsed ({error}). Send it again.") from None
    return form


def _check_no_paths(settings: dict[str, Any], path_keys: Collection[str]) -> None:
    """Reject a setting that would make the server open one of its own files."""
    for key in path_keys:
        if key in settings:
            raise InputError(
                f"The setting {key} is a path, which a request may not contain. Upload the file as "
                f"the form field `{key}`, or omit it."
            )


def _check_file_keys(file_keys: Collection[str], path_keys: Collection[str]) -> None:
    if INPUT_FILE_KEY not in file_keys:
        raise InputError(
            f"The form has no input; expected it in the form field `{INPUT_FILE_KEY}`."
        )
    expected_keys = [INPUT_FILE_KEY, *path_keys]
    for key in file_keys:
        if key not in expected_keys:
            raise InputError(
                f"The form field {key} is a file; expected files only in the fields "
                f"{', '.join(expected_keys)}."
            )


def _save_file(file: _FormFile, directory: Path) -> Path:
    """Write an uploaded file into a new directory."""
    path = directory / _sanitise_file_name(file.name)
    directory.mkdir()
    path.write_bytes(file.content.getbuffer())
    return path


def _sanitise_file_name(name: str) -> str:
    """Keep the extension, which identifies the format, and the stem, which may be a hole's ID."""
    path = Path(name or "file")
    stem = re.sub(r"[^\w -]", "_", path.stem[:_MAX_STEM_LENGTH])
    if not stem:
        return "upload"
    extension = path.suffix.removeprefix(".")[:_MAX_EXTENSION_LENGTH]
    if not extension.isalnum():
        extension = ""
    return f"{stem}.{extension}"
