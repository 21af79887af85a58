"""Atomic writes, and checks of an output path before any work is done."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lithoflow.errors import InputError

WRITABLE_TABLE_SUFFIXES = (".csv", ".xlsx", ".parquet")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it to ``path`` if the block succeeds."""
    with write_directory_atomically(path) as temporary_directory:
        yield temporary_directory / path.name


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory, and move its entries next to ``path`` if the block succeeds.

    The entry named like ``path`` moves last, so its presence implies that of the others.
    """
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".lithoflow-") as temporary_directory:
            yield Path(temporary_directory)
            entries = Path(temporary_directory).iterdir()
            for entry in sorted(entries, key=lambda entry: entry.name == path.name):
                entry.replace(path.with_name(entry.name))
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Choose a directory that exists and "
            "has free space."
        ) from None


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    """Raise an InputError unless the path has one of the suffixes, in any letter case."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: give a name that ends in {' or '.join(suffixes)}.")


def check_output_file(
    path: Path | None, suffixes: Sequence[str], inputs: Sequence[Path] = ()
) -> None:
    """Raise an InputError if an output file cannot be written, or is an input or inside one."""
    if path is None:
        return
    check_suffix(path, suffixes)
    if path.is_dir():
        raise InputError(f"{path}: is a directory. Give the name of a file.")
    check_parent_writable(path)
    for modified_path in filter(Path.exists, (path, path.parent)):
        if any(map(modified_path.samefile, filter(Path.exists, inputs))):
            raise InputError(
                f"{path}: would replace an input, or be written into one. Give another name or "
                "directory."
            )


def check_output_unused(path: Path) -> None:
    """Raise an InputError unless a path is writable and either absent or an empty directory."""
    check_parent_writable(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: exists already. Remove it, or give another name.")


def check_parent_writable(path: Path) -> None:
    """Raise an InputError unless the path's parent is a writable directory."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written. Choose an existing, writable directory.")
