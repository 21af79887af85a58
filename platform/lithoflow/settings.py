"""Validated settings, as given by recipes, the command line and HTTP requests."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from lithoflow.errors import InputError

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
"""A model name, which is safe in a URL and in a file name."""


class PathRole(Enum):
    """Marks a setting as a path or URI, so that remote execution transfers its files."""

    INPUT = "input"
    OUTPUT = "output"


def _split_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


CommaSeparated = BeforeValidator(_split_commas)
"""Accepts a list or a tuple written as ``1,2,3``."""

CommaSeparatedStrings = Annotated[tuple[str, ...], CommaSeparated]

StringList = Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list)]
"""Strings, of which a single one needs no brackets."""

InputPath = Annotated[str, PathRole.INPUT]
InputPaths = Annotated[StringList, PathRole.INPUT]
OutputPath = Annotated[str, PathRole.OUTPUT]

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Shape = Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], CommaSeparated]
MaxBadFraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """Immutable settings, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate the values, or raise an InputError that names each invalid key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = [cls._format_error(details) for details in error.errors()]
            raise InputError(" ".join(messages)) from None

    @classmethod
    def list_keys(cls) -> list[str]:
        """List every key. Those of nested settings are dotted."""
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            for annotation in field.annotation, *get_args(field.annotation):
                if isinstance(annotation, type) and issubclass(annotation, Settings):
                    keys += [f"{name}.{key}" for key in annotation.list_keys()]
        return keys

    @classmethod
    def get_path_roles(cls) -> dict[str, PathRole]:
        """Return the role of each key whose type is, or contains, a path type.

        >>> class Example(Settings):
        ...     data: InputPaths = ()
        ...     output: OutputPath | None = None
        ...     name: str = ""
        >>> {key: role.value for key, role in Example.get_path_roles().items()}
        {'data': 'input', 'output': 'output'}
        """
        roles = {}
        for name, field in cls.model_fields.items():
            for argument in *field.metadata, *_iterate_type_arguments(field.annotation):
                if isinstance(argument, PathRole):
                    roles[name] = argument
        return roles

    @classmethod
    def _format_error(cls, details: Mapping[str, Any]) -> str:
        key = ".".join(part for part in details["loc"] if isinstance(part, str))
        match details["type"]:
            case "extra_forbidden":
                valid_keys = cls.list_keys()
                nested_keys = [name for name in valid_keys if name.endswith(f".{key}")]
                if nested_keys:
                    return f"Unknown setting {key}. Did you mean {' or '.join(nested_keys)}?"
                return f"Unknown setting {key}. {suggest_name(key, valid_keys)}"
            case "value_error":
                return str(details["ctx"]["error"])
            case "missing":
                return f"The setting {key} is missing a value."
        return f"{key}={details['input']}: {details['msg']}."


def validate_model_name(name: str) -> str:
    """Return ``name``, or raise an InputError unless it matches ``NAME_PATTERN``."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"name={name}: use up to 100 letters, digits, '.', '-' and '_'.")
    return name


def suggest_name(name: str, valid_names: Sequence[str]) -> str:
    """Suggest the closest valid name, or list them all if none is close.

    >>> suggest_name("sead", ["name", "seed"])
    'Did you mean seed?'
    """
    matches = get_close_matches(name.lower(), valid_names, n=1)
    if matches:
        return f"Did you mean {matches[0]}?"
    return f"Choose from {', '.join(valid_names)}."


def _iterate_type_arguments(annotation: object) -> Iterator[object]:
    for argument in get_args(annotation):
        yield argument
        yield from _iterate_type_arguments(argument)
