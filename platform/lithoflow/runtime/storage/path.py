"""Paths on local and object storage, and the directories that hold lithoflow's state."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from platformdirs import user_data_dir
from pyarrow import ArrowException
from pyarrow.fs import FileInfo, FileSelector, FileSystem, FileType, LocalFileSystem, copy_files

from lithoflow.errors import InputError

STORAGE_SCHEME = "storage://"
"""The prefix of a path relative to the storage root, which each machine resolves itself."""

_URI_PARTS = r"(?s)(.*?://)([^/?]*)([^?]*)(.*)"  # scheme, bucket, key and query
_OBJECT_STORES = ("s3", "gcs")
_MAX_TEMPORARY_SUFFIX_LENGTH = 40

_HTTP_CREDENTIALS = r"(https?://)(?:[^\s/]*|[^\s:/]*:(?!\d+/)\S*)@"
_NON_HTTP_CREDENTIALS = r"(\b(?!http)[\w+]+://)[^\s:/]*:\S*@"
_SECRET_QUERY_PARAMETER = r"(?i)([?&][\w-]*(?:password|secret|token|sig|key)[\w-]*=)[^\s&]*"


class StoragePath(NamedTuple):
    """A file or directory on any file system that pyarrow supports."""

    filesystem: FileSystem
    path: str

    @classmethod
    def from_location(cls, location: str | Path) -> StoragePath:
        """Resolve a local path, a ``storage://`` URI, or a URI such as ``s3://bucket/key``.

        Raises:
            InputError: If pyarrow cannot open the file system of the URI.
        """
        text = str(location)
        if text.startswith(STORAGE_SCHEME):
            return get_storage_root() / text.removeprefix(STORAGE_SCHEME).rstrip("/")
        if "://" not in text or text.startswith("file://"):
            path = Path(text.removeprefix("file://")).expanduser()
            return cls(LocalFileSystem(), Path(os.path.normpath(path.absolute())).as_posix())

        scheme, bucket, key, query = re.findall(_URI_PARTS, text)[0]
        if scheme == "s3://":  # Writing a small file then takes one request instead of three.
            separator = "&" if query else "?"
            query += f"{separator}allow_delayed_open=true"
        try:  # The key is appended afterwards, because pyarrow rejects a URI with spaces.
            filesystem, root = FileSystem.from_uri(scheme + bucket + query)
        except (ArrowException, OSError) as error:
            raise InputError(redact_credentials(f"{text}: cannot be opened ({error}).")) from None
        return cls(filesystem, (root + key).rstrip("/"))

    def __truediv__(self, name: str) -> StoragePath:
        return StoragePath(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        """Return the local path, or the URI without credentials."""
        return self.path if self.is_local else f"{self.filesystem.type_name}://{self.path}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> StoragePath:
        return StoragePath(self.filesystem, self.path.rpartition("/")[0])

    def get_info(self) -> FileInfo:
        """Return the type, size and modification time."""
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.get_info().type != FileType.NotFound

    def list_entries(self) -> list[StoragePath]:
        """List the children of a directory, sorted by name. A missing directory has none."""
        selector = FileSelector(self.path or "/", allow_not_found=True)
        names = sorted(info.base_name for info in self.filesystem.get_file_info(selector))
        return [self / name for name in names]

    def list_files(self) -> list[FileInfo]:
        """List this file, or the files of this directory recursively."""
        info = self.get_info()
        if info.type != FileType.Directory:
            return [info] if info.is_file else []
        descendants = self.filesystem.get_file_info(FileSelector(self.path, recursive=True))
        return [descendant for descendant in descendants if descendant.is_file]

    def read(self) -> bytes:
        """Read the file, decompressing it if its name ends in ``.zst``."""
        with self.filesystem.open_input_stream(self.path) as file:
            return file.read()

    def write(self, data: bytes) -> None:
        """Write the file atomically, compressing it if its name ends in ``.zst``."""

        def write_to(path: str) -> None:
            with self.filesystem.open_output_stream(path) as file:
                file.write(data)

        self._create_atomically(write_to)

    def copy_from(self, source: StoragePath) -> None:
        """Copy a file of any size to this path, atomically."""

        def copy_to(path: str) -> None:
            copy_files(source.path, path, source.filesystem, self.filesystem)
            # pyarrow logs, but does not raise, an error that occurs when it closes the copy.
            if self.filesystem.get_file_info(path).size != source.get_info().size:
                StoragePath(self.filesystem, path).remove()
                raise OSError(f"Incomplete copy of {source} at {self}")

        self._create_atomically(copy_to)

    def remove(self) -> None:
        """Delete the file or the directory tree, if it exists."""
        file_type = self.get_info().type
        if file_type == FileType.Directory:
            self.filesystem.delete_dir(self.path)
        elif file_type == FileType.File:
            self.filesystem.delete_file(self.path)

    def _create_atomically(self, create_file: Callable[[str], None]) -> None:
        """Call ``create_file(path)`` so that no reader sees a partial file at this path."""
        if self.filesystem.type_name in _OBJECT_STORES:  # An object is invisible until complete.
            with suppress(OSError):  # An upload can fail in transit, so it is retried once.
                return create_file(self.path)
            return create_file(self.path)

        self.filesystem.create_dir(self.parent.path)
        suffix = self.name[-_MAX_TEMPORARY_SUFFIX_LENGTH:]
        temporary_path = self.parent / f"_{uuid4().hex}-{suffix}"
        try:
            create_file(temporary_path.path)
            self.filesystem.move(temporary_path.path, self.path)
        finally:
            temporary_path.remove()


def redact_credentials(text: str) -> str:
    """Replace the credentials of every URI in ``text`` with asterisks.

    >>> redact_credentials("postgresql://ann:p@ss@db/mlflow and abfs://box/x?sv=1&sig=abc failed")
    'postgresql://***@db/mlflow and abfs://box/x?sv=1&sig=*** failed'
    """
    text = re.sub(_HTTP_CREDENTIALS, r"\1***@", text)
    text = re.sub(_NON_HTTP_CREDENTIALS, r"\1***@", text)
    return re.sub(_SECRET_QUERY_PARAMETER, r"\1***", text)


def get_home_directory() -> Path:
    """Return ``LITHOFLOW_HOME``, or the platform's user data directory, creating it if needed.

    Raises:
        InputError: If the directory cannot be created.
    """
    path = Path(os.environ.get("LITHOFLOW_HOME") or user_data_dir("lithoflow")).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot create the state directory ({error.strerror}). Set LITHOFLOW_HOME to "
            "a writable directory."
        ) from None
    return path.resolve()


def get_storage_root() -> StoragePath:
    """Return the root of data sets and checkpoints: ``LITHOFLOW_STORAGE`` or ``<home>/storage``."""
    location = os.environ.get("LITHOFLOW_STORAGE") or get_home_directory() / "storage"
    return StoragePath.from_location(location)
