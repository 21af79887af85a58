"""Parsing of ``key=value`` arguments and of YAML."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from lithoflow.errors import InputError


def split_paths_and_settings(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """Separate a command's paths from its ``key=value`` settings."""
    overrides = [argument for argument in arguments if is_setting(argument)]
    paths = [argument for argument in arguments if argument not in overrides]
    return paths, apply_overrides(overrides)


def is_setting(argument: str) -> bool:
    """Return whether an argument has the form ``key=value`` and names no existing file."""
    return bool(re.match(r"[\w.-]+=", argument)) and not Path(argument).exists()


def apply_overrides(
    overrides: Sequence[str], values: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Apply ``key=value`` overrides to ``values`` in place, and return it.

    A dotted key is nested, and an empty value restores the default. Values remain strings until
    they are validated, so ``name=007`` keeps its zeros.

    >>> apply_overrides(["lstm.epochs=5", "data=[a.tif, b.tif]"])
    {'lstm': {'epochs': '5'}, 'data': ['a.tif', 'b.tif']}
    """
    values = {} if values is None else values
    for override in overrides:
        dotted_key, separator, value = override.partition("=")
        if not separator:
            raise InputError(f"{override} is not a setting. Write it as key=value.")
        *parent_keys, key = dotted_key.lstrip("-").replace("-", "_").split(".")
        section = values
        for parent_key in parent_keys:
            if not isinstance(section.get(parent_key), dict):
                section[parent_key] = {}
            section = section[parent_key]

        if not value:
            section.pop(key, None)
        elif value.startswith("[") and value.endswith("]"):
            section[key] = parse_yaml(value)
        else:
            section[key] = value
    return values


class _StringLoader(yaml.BaseLoader):
    """Loads every scalar as a string, omits null values, and rejects duplicate keys and aliases."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise InputError(f"the key {key} is given twice. Keep one.")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "null", "~")}

    def fetch_alias(self) -> None:
        raise InputError("a value that starts with * needs quotes around it.")


def parse_yaml(text: str | bytes) -> Any:
    """Parse YAML into strings, lists and mappings, or raise an InputError."""
    try:
        return yaml.load(text, _StringLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
