"""The messages between the gateway and the inference and solver replicas."""

from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray
from pydantic_core import to_json

from lithoflow.errors import LithoflowError, TooLargeError, UnknownModelError
from lithoflow.settings import Settings

JSON_MEDIA_TYPE = "application/json"
FORM_MEDIA_TYPE = "multipart/form-data"

INPUT_FILE_KEY = "file"
"""The form field that holds the input of a prediction or a solver job."""

INPUT_ARRAY_KEY = "array"
"""The JSON key that holds the input of a prediction or a solver job."""

_ARRAY_DECIMALS = 4
_RETRY_AFTER_S = 1

ResponseKind = Literal["values", "picture", "download"]
"""The prediction as JSON, as JSON with a preview in place of its arrays, or as a ZIP archive."""


JobStatus = Literal["waiting", "running", "finished", "failed", "cancelled"]


class ServiceUnavailableError(LithoflowError):
    """The server cannot process a request now. A retry may succeed."""


class ModelRef(NamedTuple):
    """A model version that the gateway has downloaded.

    Attributes:
        uri: ``models:/<name>/<version>``.
        field: The name of the model's field.
        artifact_ref: The reference to the model's ``Artifact`` in Ray's object store.
    """

    uri: str
    field: str
    artifact_ref: Any


class InferenceRequest(NamedTuple):
    """An HTTP request whose body has been received but not parsed.

    Attributes:
        content_type: The ``Content-Type`` header, including a form's boundary.
        body: A multipart form or a JSON object.
        query: The query parameters that are settings of the model or the solver.
        response_kind: The requested form of the prediction.
    """

    content_type: str
    body: bytes
    query: dict[str, str]
    response_kind: ResponseKind = "values"


class EncodedResponse(NamedTuple):
    """An HTTP response that a replica has serialised, so that the gateway only forwards it."""

    body: bytes
    status: int = HTTPStatus.OK.value
    media_type: str = JSON_MEDIA_TYPE
    headers: dict[str, str] | None = None

    @classmethod
    def from_values(cls, values: Any, status: HTTPStatus = HTTPStatus.OK) -> EncodedResponse:
        """Encode values as JSON. Arrays become nested lists, and non-finite numbers null."""
        return cls(to_json(values, inf_nan_mode="null", fallback=_to_nested_lists), status.value)

    @classmethod
    def from_error(cls, error: LithoflowError) -> EncodedResponse:
        """Encode the message of an error as ``detail``, with the HTTP status of its type."""
        status = _get_error_status(error)
        response = cls.from_values({"detail": str(error)}, status)
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            return response._replace(headers={"Retry-After": str(_RETRY_AFTER_S)})
        return response


class SettingsDescription(NamedTuple):
    """The settings that a field or the solver accepts, as plain data for the OpenAPI document.

    Attributes:
        name: The name of the field, or ``solver``.
        properties: The JSON schema of each setting.
        path_keys: The settings that are files.
    """

    name: str
    properties: dict[str, Any]
    path_keys: tuple[str, ...]

    @classmethod
    def from_class(cls, name: str, settings_class: type[Settings]) -> SettingsDescription:
        """Describe the class that validates the settings."""
        properties = settings_class.model_json_schema()["properties"]
        return cls(name, properties, tuple(settings_class.get_path_roles()))


def _get_error_status(error: LithoflowError) -> HTTPStatus:
    match error:
        case UnknownModelError():
            return HTTPStatus.NOT_FOUND
        case TooLargeError():
            return HTTPStatus.CONTENT_TOO_LARGE
        case ServiceUnavailableError():
            return HTTPStatus.SERVICE_UNAVAILABLE
    return HTTPStatus.UNPROCESSABLE_CONTENT


def _to_nested_lists(array: NDArray[Any]) -> Any:
    if array.dtype.kind == "f":
        return array.astype(float).round(_ARRAY_DECIMALS).tolist()
    return array.tolist()
