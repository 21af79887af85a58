"""Loading the fixtures, and comparing current values with them."""

import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

FIXTURES = Path(__file__).with_name("fixtures")
FIELDS = ("porous", "micrograph", "seismic", "strata", "fracture")


def load_snapshot(name: str) -> Any:
    return json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))


def extract_archive(name: str, directory: Path) -> Path:
    """Extract ``fixtures/<name>.tar.xz`` into ``directory``, and return ``directory``."""
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


def assert_contains(
    actual: Any, expected: Any, *, rtol: float = 0, atol: float = 0, path: str = "value"
) -> None:
    """Assert that two nested values are equal, except that mappings in ``actual`` may add keys.

    ``rtol`` and ``atol`` apply to floats. ``path`` locates the value in failure messages.
    """
    if isinstance(expected, Mapping):
        assert isinstance(actual, Mapping), f"{path} is {actual!r}; expected a mapping"
        missing_keys = sorted(expected.keys() - actual.keys())
        assert not missing_keys, f"{path} lacks the keys {missing_keys}"
        for key, value in expected.items():
            assert_contains(actual[key], value, rtol=rtol, atol=atol, path=f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list | tuple), f"{path} is {actual!r}; expected a list"
        assert len(actual) == len(expected), f"{path} is {actual!r}; expected {expected!r}"
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, rtol=rtol, atol=atol, path=f"{path}[{index}]")
    else:
        if isinstance(expected, float):
            expected = pytest.approx(expected, rel=rtol, abs=atol)
        assert actual == expected, f"{path} is {actual!r}; expected {expected!r}"


def list_key_types(value: Any, path: str = "$") -> set[str]:
    """Describe a JSON value as entries such as ``$.axes.0.k_md: number``, without its values."""
    if isinstance(value, dict):
        children = [list_key_types(child, f"{path}.{key}") for key, child in value.items()]
        return {f"{path}: object"}.union(*children)
    if isinstance(value, list):
        return {f"{path}: array"}.union(*(list_key_types(item, f"{path}[]") for item in value))
    names = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}
    return {f"{path}: {names[type(value)]}"}


def assert_key_types(result: Any, expected: list[str]) -> None:
    """Assert that ``result`` has each entry of ``expected``, as ``list_key_types`` writes them.

    An entry without a type was null in the fixture, and matches any type.
    """
    entries = list_key_types(result)
    paths = {entry.rpartition(": ")[0] for entry in entries}
    missing_entries = sorted(set(expected) - entries - paths)
    assert not missing_entries, f"The JSON result lacks {missing_entries}"
