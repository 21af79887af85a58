"""The stored format of every model: settings as JSON, and arrays as safetensors.

Neither can hold code, and neither depends on the version of the library that fitted the model.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from lithoflow.array_types import UInt8Array
from lithoflow.errors import InputError

FORMAT_VERSION = 1
_HEADER_FILE = "model.json"
_ARRAYS_FILE = "arrays.safetensors"

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Artifact:
    """A model of one field, as plain data."""

    field: str
    settings: dict[str, Any]
    arrays: Arrays

    def compute_digest(self) -> str:
        """Return the model's SHA-256. Arrays are sorted, since they are loaded in any order."""
        digest = hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode())
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return digest.hexdigest()

    def save(self, directory: Path) -> None:
        """Write the two files into an existing directory."""
        header = {"format_version": FORMAT_VERSION, "field": self.field, "settings": self.settings}
        (directory / _HEADER_FILE).write_text(json.dumps(header, indent=2))
        arrays = {name: np.array(array, order="C") for name, array in self.arrays.items()}
        (directory / _ARRAYS_FILE).write_bytes(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read an artifact, or raise an InputError if it is corrupt or of a newer format."""
        try:
            header = json.loads((directory / _HEADER_FILE).read_bytes())
            if header["format_version"] <= FORMAT_VERSION:
                arrays = safetensors.numpy.load((directory / _ARRAYS_FILE).read_bytes())
                return cls(header["field"], header["settings"], arrays)
        except OSError, ValueError, KeyError, safetensors.SafetensorError:
            raise InputError(
                "The model was not made by lithoflow, or its files are damaged. Use another "
                "version, or train it again."
            ) from None
        raise InputError(
            f"The model has format {header['format_version']}, and this lithoflow reads up to "
            f"{FORMAT_VERSION}. Upgrade lithoflow."
        )


def select_prefix[T](prefix: str, arrays: dict[str, T]) -> dict[str, T]:
    """Return the entries named ``<prefix>.<name>``, under ``<name>``."""
    dotted_prefix = f"{prefix}."
    return {
        name.removeprefix(dotted_prefix): array
        for name, array in arrays.items()
        if name.startswith(dotted_prefix)
    }


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Rename each entry to ``<prefix>.<name>``."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def encode_json_array(value: Any) -> UInt8Array:
    """Encode a JSON value as an array of bytes, so that it can be stored as safetensors.

    >>> decode_json_array(encode_json_array({"k": [1.5]}))
    {'k': [1.5]}
    """
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def decode_json_array(array: UInt8Array) -> Any:
    """Invert ``encode_json_array``."""
    return json.loads(array.tobytes())
