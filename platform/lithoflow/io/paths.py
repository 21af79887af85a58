"""Expansion, listing and fingerprinting of the user's paths."""

import glob
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lithoflow.errors import InputError, prefix_errors, translate_decode_errors

_SORTED_NUMBER_WIDTH = 20


def is_uri(location: str) -> bool:
    """Return whether a location starts with a scheme, such as ``s3://``."""
    return bool(re.match(r"\w[\w+]+://", location))


def make_absolute(path: str | Path) -> Path:
    """Expand ``~`` and make a path absolute, without resolving symbolic links."""
    return Path(path).expanduser().absolute()


def expand_globs(patterns: Sequence[str]) -> list[Path]:
    """Expand ``~`` and wildcards. A pattern without a match is kept, for its reader to reject."""
    paths = []
    for pattern in patterns:
        expanded = Path(pattern).expanduser()
        matches = [] if expanded.exists() else sorted(glob.glob(str(expanded)))  # noqa: PTH207
        paths += [Path(match).absolute() for match in matches or [str(expanded)]]
    return paths


def list_files(directory: Path, suffixes: Sequence[str], description: str) -> list[Path]:
    """List a directory's visible files with these suffixes, in natural order.

    Raises:
        InputError: If there is none. ``description`` names the expected files in the message.
    """
    with prefix_errors(directory), translate_decode_errors():
        paths = [
            path
            for path in directory.iterdir()
            if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
        ]
        if not paths:
            raise InputError(f"holds no {description} ({', '.join(filter(None, suffixes))}).")
    return sorted(paths, key=get_natural_sort_key)


def get_natural_sort_key(path: Path) -> str:
    """Return a key that sorts ``2.png`` before ``10.png``."""
    return re.sub(r"\d+", lambda match: match[0].zfill(_SORTED_NUMBER_WIDTH), path.name.lower())


def get_file_signature(path: Path) -> str:
    """Return a file's path, size and modification time, which identify it without reading it."""
    status = path.stat()
    return f"{path.absolute()} {status.st_size} {status.st_mtime_ns}"


def describe_source_files(paths: Iterable[Path]) -> list[dict[str, str]]:
    """Return the ``sources`` that a run records for these files."""
    return [
        {"path": str(path), "digest": compute_digest(get_file_signature(path))} for path in paths
    ]


def compute_content_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and digests of a directory's files."""
    if path.is_dir():
        files = filter(Path.is_file, sorted(path.glob("[!.]*")))
        return compute_digest([(file.name, compute_content_digest(file)) for file in files])
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_digest(value: object) -> str:
    """Return the SHA-256 of a value's ``repr``.

    A digest that is stored must hash only built-in types and ``StoredRepr``.
    """
    return hashlib.sha256(repr(value).encode()).hexdigest()


class StoredRepr:
    """The text of a record in a stored digest, independent of any class or attribute name.

    Runs store an ``inputs_digest``, and resume only if it is unchanged.

    >>> StoredRepr("Pack", seed=1, shape=(2, 3))
    Pack(seed=1, shape=(2, 3))
    """

    def __init__(self, type_name: str, /, **values: object) -> None:
        arguments = ", ".join(f"{key}={value!r}" for key, value in values.items())
        self._text = f"{type_name}({arguments})"

    def __repr__(self) -> str:
        return self._text
