"""Command options, recipe keys, Python names and the HTTP schema. Each may gain entries."""

import inspect
import json
import socket
import subprocess
import sys
from annotationlib import Format
from enum import EnumType
from pkgutil import resolve_name
from typing import Literal, get_args, get_origin

import pytest
import requests
import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from compatibility import adapters
from compatibility.commands import build_environment
from compatibility.snapshots import assert_contains, extract_archive, load_snapshot
from lithoflow import fracture, micrograph, porous, seismic
from lithoflow.errors import InputError

OPTIONS = load_snapshot("options")
RECIPES = load_snapshot("recipes")
PYTHON_NAMES = load_snapshot("python_names")


def list_choices(annotation):
    """Return the values of a ``Literal`` or an ``Enum``, which may be optional."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return [choice for argument in get_args(annotation) for choice in list_choices(argument)]


def describe_parameter(parameter):
    """Describe what a user types. The Python name of the parameter is not part of that."""
    default = None if parameter.required else parameter.default
    return {
        "flags": dict.fromkeys(flag for flag in parameter.opts if flag.startswith("-")),
        "negative_flags": dict.fromkeys(parameter.secondary_opts),
        "default": to_jsonable_python(default),
        "required": parameter.required,
        "multiple": parameter.multiple or parameter.nargs == -1,
        "is_flag": getattr(parameter, "is_flag", False),
        "environment_variable": parameter.envvar,
        "choices": dict.fromkeys(list_choices(parameter.type_descriptor.annotation)),
        "range": [parameter.min, parameter.max],
    }


def describe_commands(command, path="lithoflow"):
    """Describe a command and its subcommands, keyed by what is typed to run them."""
    arguments = []
    options = {}
    for parameter in command.params:
        description = describe_parameter(parameter)
        if parameter.param_type_name == "argument":
            arguments.append({key: description[key] for key in ("required", "multiple")})
        else:
            options[max(parameter.opts, key=len)] = description
    commands = {path: {"arguments": arguments, "options": options}}
    for name, subcommand in getattr(command, "commands", {}).items():
        commands |= describe_commands(subcommand, f"{path} {name}")
    return commands


@pytest.mark.parametrize("command", OPTIONS)
def test_command_arguments_and_options(command):
    commands = describe_commands(typer.main.get_command(adapters.get_cli_app()))
    assert_contains(commands[command], OPTIONS[command], path=command)


def describe_recipe_keys(config_class, prefix=""):
    """Return the default of each key. Nested keys are joined with dots."""
    defaults = {}
    for name, field in config_class.model_fields.items():
        default = "<required>"
        if not field.is_required():
            default = to_jsonable_python(field.get_default(call_default_factory=True))
        defaults[prefix + name] = default
        for annotation in field.annotation, *get_args(field.annotation):
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                defaults |= describe_recipe_keys(annotation, f"{prefix}{name}.")
    return defaults


@pytest.mark.parametrize("field", RECIPES["defaults"])
def test_recipe_keys_and_defaults(field):
    recipe_class = type(adapters.load_recipe(f"{field}/quick", []))
    assert_contains(describe_recipe_keys(recipe_class), RECIPES["defaults"][field], path=field)


@pytest.mark.parametrize("name", RECIPES["shipped"])
def test_shipped_recipe_values(name):
    expected = RECIPES["shipped"][name]
    recipe = adapters.load_recipe(name, expected["overrides"])
    assert_contains(recipe.model_dump(mode="json"), expected["values"], path=name)


def describe_signature(function):
    """Return the positional parameter names, and the default of every named parameter."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    positional_names = []
    defaults = {}
    for name, parameter in signature.parameters.items():
        if name == "self":
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            defaults["**"] = None
        elif parameter.kind is parameter.VAR_POSITIONAL:
            positional_names.append("*")
        else:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                positional_names.append(name)
            defaults[name] = "<required>"
            if parameter.default is not parameter.empty:
                defaults[name] = to_jsonable_python(parameter.default, fallback=lambda _: "<any>")
    return {"positional": positional_names, "defaults": defaults}


@pytest.mark.parametrize("name", PYTHON_NAMES)
def test_python_name_and_parameters(name):
    documented = resolve_name(name)
    expected = PYTHON_NAMES[name]
    assert callable(documented)
    if expected is None:  # A result type, whose constructor is not documented.
        return
    actual = describe_signature(documented)
    assert actual["positional"][: len(expected["positional"])] == expected["positional"]
    assert_contains(actual["defaults"], expected["defaults"], path=name)
    added_names = actual["defaults"].keys() - expected["defaults"].keys()
    assert [key for key in added_names if actual["defaults"][key] == "<required>"] == []


def test_input_error_is_value_error():
    assert issubclass(InputError, ValueError)


def test_documented_result_attributes(tmp_path):
    pores = porous.sphere_pack((16, 16, 16), 0, diameter_voxels=6)
    assert porous.permeability(pores).k_voxel2 > 0
    analysis = porous.analyse(pores, porous.Options(axes=(0,), fields=True))
    assert analysis.summary()["porosity"] == pytest.approx(pores.mean())
    assert analysis.flows[0].field.velocity().size == 3 * pores.size

    image = micrograph.generate(0, (48, 48))
    cropped = image._replace(pixel_um=2.0, pixels=image.pixels[:40])
    assert (cropped.pixel_um, cropped.pixels.shape) == (2.0, (40, 48))
    assert micrograph.simulate(image.pixels).pixels.shape == (48, 48)

    survey = seismic.generate(0, (24, 26, 28)).survey
    assert survey.read().shape == (24, 26, 28)
    assert sum(block.size for block in survey.blocks()) == 24 * 26 * 28

    readings = fracture.generated_test(0, height=180).curve()
    curve = fracture.Curve(*readings[["axial_stress_mpa", "axial_strain"]].to_numpy().T)
    assert len(fracture.divide(curve).summary()["stages"]) == 4
    video = extract_archive("models/fracture", tmp_path) / "video.mp4"
    assert {"time_s", "crack_length_mm"} <= set(fracture.measure(video).table("50x100mm"))


def test_pack_study_columns():
    schema = porous.pack_study().schema
    assert_contains({field.name: str(field.type) for field in schema}, load_snapshot("study"))


def list_schema_entries(schema, document, path):
    """Flatten a JSON schema to entries, without titles, descriptions or component names."""
    if "$ref" in schema:
        component = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return list_schema_entries(component, document, path)
    keywords = "type", "format", "default", "minimum", "maximum", "exclusiveMaximum"
    entries = {f"{path} {key}={json.dumps(schema[key])}" for key in keywords if key in schema}
    entries |= {f"{path} enum={value}" for value in schema.get("enum", [])}
    entries |= {f"{path}.{key} required" for key in schema.get("required", [])}
    children = [(path, child) for key in ("anyOf", "oneOf") for child in schema.get(key, [])]
    children += [(f"{path}.{key}", child) for key, child in schema.get("properties", {}).items()]
    children += [(f"{path}[]", child) for child in schema.get("prefixItems", [])]
    children += [
        (f"{path}[]", schema.get("items")),
        (f"{path}.*", schema.get("additionalProperties")),
    ]
    for child_path, child in children:
        if isinstance(child, dict):
            entries |= list_schema_entries(child, document, child_path)
    return entries


def describe_routes(document):
    """Flatten each operation of an OpenAPI document to a set of entries."""
    routes = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            entries = set()
            for parameter in operation.get("parameters", []):
                name = f"{parameter['in']} {parameter['name']}"
                entries.add(f"{name} required={parameter['required']}")
                entries |= list_schema_entries(parameter["schema"], document, name)
            bodies = operation["responses"] | {"request": operation.get("requestBody", {})}
            for name, body in bodies.items():
                if name != "request":
                    entries.add(f"response {name}")
                for media_type, content in body.get("content", {}).items():
                    prefix = f"{name} {media_type} $"
                    entries |= list_schema_entries(content["schema"], document, prefix)
            routes[f"{method.upper()} {path}"] = entries
    return routes


def assert_routes(document, *, include_requests):
    routes = describe_routes(document)
    for route, entries in load_snapshot("http").items():
        expected = {key for key in entries if include_requests or not key.startswith("request ")}
        assert sorted(expected - routes[route]) == [], route


def test_http_routes_parameters_and_responses():
    assert_routes(adapters.build_http_app().openapi(), include_requests=False)


def fetch_served_schema(home):
    """Run ``lithoflow serve``, whose replicas supply the request bodies, and fetch its schema."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "lithoflow_jobs", "serve", "--port", str(port), "--json"]
    with subprocess.Popen(command, env=build_environment(home), stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            return requests.get(f"{url.rstrip('/')}/openapi.json", timeout=120).json()
        finally:
            server.terminate()


@pytest.mark.slow
def test_served_http_schema_with_request_bodies(tmp_path):
    assert_routes(fetch_served_schema(tmp_path), include_requests=True)
