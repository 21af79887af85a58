"""The parts of the OpenAPI document that FastAPI cannot derive from the routes.

The replicas parse the request bodies, and middleware checks the token, so neither appears in the
signature of a route.
"""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from lithoflow_serving.deployments.gateway import Gateway, call_replica
from lithoflow_serving.messages import (
    FORM_MEDIA_TYPE,
    INPUT_ARRAY_KEY,
    INPUT_FILE_KEY,
    JSON_MEDIA_TYPE,
    SettingsDescription,
)

_DEPLOYMENT_NAME_BY_PATH = {"/v1/models/{name}/predict": "long", "/v1/solver/jobs": "solver"}
_ARRAY_SCHEMA = {"type": "array", "items": {}, "description": "Nested lists of numbers."}


async def build_openapi_document(api: FastAPI, gateway: Gateway) -> dict[str, Any]:
    """Build the complete document, which FastAPI then caches in ``api.openapi_schema``."""
    # The replicas describe the settings, so that the gateway does not import the fields' libraries.
    request_bodies = {}
    for path, deployment_name in _DEPLOYMENT_NAME_BY_PATH.items():
        descriptions = await call_replica(gateway.handles[deployment_name].describe_settings)
        request_bodies[path] = _build_request_body(descriptions)

    # Nothing is awaited from here on, so no other request can read an incomplete document.
    document = api.openapi()
    for path, request_body in request_bodies.items():
        document["paths"][path]["post"]["requestBody"] = request_body
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{}, {"token": []}]  # The token is optional.
    return document


def _build_request_body(descriptions: Sequence[SettingsDescription]) -> dict[str, Any]:
    json_schemas = [_build_json_schema(description) for description in descriptions]
    return {
        "required": True,
        "content": {
            FORM_MEDIA_TYPE: {"schema": _build_form_schema(descriptions)},
            JSON_MEDIA_TYPE: {"schema": {"anyOf": json_schemas}},
        },
    }


def _build_form_schema(descriptions: Sequence[SettingsDescription]) -> dict[str, Any]:
    """Describe one form with all settings. The description of each lists the fields that use it."""
    field_names_by_key: dict[str, list[str]] = {INPUT_FILE_KEY: []}
    file_keys = {INPUT_FILE_KEY}
    for description in descriptions:
        file_keys.update(description.path_keys)
        for key in description.properties:
            field_names_by_key.setdefault(key, []).append(description.name)

    properties = {}
    for key, field_names in field_names_by_key.items():
        properties[key] = {"type": "string", "description": ", ".join(field_names)}
        if key in file_keys:
            properties[key]["format"] = "binary"
        else:
            properties[key]["default"] = ""
    return {"type": "object", "required": [INPUT_FILE_KEY], "properties": properties}


def _build_json_schema(description: SettingsDescription) -> dict[str, Any]:
    """Describe a JSON body, which cannot contain the settings that are files."""
    properties: dict[str, Any] = {INPUT_ARRAY_KEY: _ARRAY_SCHEMA}
    for key, schema in description.properties.items():
        if key not in description.path_keys:
            properties[key] = schema
    return {"title": description.name, "required": [INPUT_ARRAY_KEY], "properties": properties}
