"""Staging of users' files: each is uploaded once by content, and mirrored on the nodes.

A staged input is one file, directory or glob pattern, together with its sidecar files. Its manifest
is ``inputs/<digest>.json`` in the storage, and ``storage://inputs/<digest>/<name>`` is the URI of a
file in it. Readers need local files, so a node downloads it to a mirror directory, which has the
same path on all nodes.

A manifest has these keys:

- ``origin``: the directory that contains all the files;
- ``uploaded``: whether the files were copied to ``inputs/<sha256>``, as local files are;
- ``files``: by relative name, the ``size`` and either ``sha256`` or the mtime ``changed_s``;
- ``format_version``.
"""

import json
import os
import posixpath
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

from filelock import FileLock
from pyarrow.fs import FileInfo, FileType

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_content_digest, compute_digest
from lithoflow.runtime.storage.path import (
    STORAGE_SCHEME,
    StoragePath,
    get_home_directory,
    get_storage_root,
)

FORMAT_VERSION = 1

_INPUTS_URI = f"{STORAGE_SCHEME}inputs"
_STAGED_URI = re.compile(rf"{_INPUTS_URI}/([0-9a-f]{{64}})/?(.*)")
_DIGEST_GLOB = "[0-9a-f]" * 64
_TRANSFER_THREADS = 8
_MIRROR_RETENTION_S = 30 * 24 * 3600
_MAX_FILES = 1_000_000

type ListSidecarFiles = Callable[[StoragePath], list[str]]
"""Lists the files that a reader opens together with the given one, relative to its directory."""


class StagedInput(NamedTuple):
    """A staged input, which any node can download.

    Attributes:
        inputs_directory: The directory of manifests and uploads in the storage.
        mirror_directory: The directory of the local copy. Its name is the input's digest.
    """

    inputs_directory: StoragePath
    mirror_directory: Path

    def read_manifest(self) -> dict[str, Any]:
        """Read the manifest, or raise ``InputError`` if it is missing or has a newer format."""
        file = self.inputs_directory / f"{self.mirror_directory.name}.json"
        if not file.exists():
            raise InputError(
                f"The uploaded inputs are not in {self.inputs_directory.parent}. Set "
                "LITHOFLOW_STORAGE to the same location on this machine and on the cluster."
            )
        manifest: dict[str, Any] = json.loads(file.read())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{file} has format_version {manifest['format_version']}; expected at most "
                f"{FORMAT_VERSION}. Upgrade lithoflow."
            )
        return manifest

    def download(self) -> None:
        """Create the mirror atomically unless this node has it, and mark it as recently used."""
        with FileLock(self.mirror_directory.with_suffix(".lock")):
            if not self.mirror_directory.exists():
                _evict_unused_mirrors(self.mirror_directory.parent)
                self._create_mirror()
            os.utime(self.mirror_directory)

    def _create_mirror(self) -> None:
        manifest = self.read_manifest()
        if manifest["uploaded"]:
            source_directory = self.inputs_directory
        else:
            source_directory = StoragePath.from_location(manifest["origin"])

        with TemporaryDirectory(dir=self.mirror_directory.parent) as scratch_directory:
            temporary_mirror = Path(scratch_directory, "mirror")
            temporary_mirror.mkdir()
            download_file = partial(_download_file, source_directory, temporary_mirror)
            with ThreadPoolExecutor(_TRANSFER_THREADS) as pool:
                list(pool.map(download_file, manifest["files"], manifest["files"].values()))
            temporary_mirror.rename(self.mirror_directory)


class Staging:
    """The local directories that represent URIs during one command.

    Attributes:
        inputs: The inputs that have been downloaded. A Ray task needs the same mirrors.
    """

    def __init__(self) -> None:
        self.inputs: list[StagedInput] = []
        self._origins_by_mirror: dict[str, str] = {}
        self._uris_by_output_directory: dict[str, str] = {}

    def download_input(self, uri: str, list_sidecar_files: ListSidecarFiles) -> str:
        """Return the local path of an input URI, after downloading it if necessary.

        A ``file://`` URI is on a file system that all nodes share, so it is not copied.

        Raises:
            InputError: If the input is missing, or has changed since it was staged.
        """
        if uri.startswith("file://"):
            return StoragePath.from_location(uri).path
        staged_uri = uri if _STAGED_URI.match(uri) else upload_input(uri, list_sidecar_files)
        digest, name = _STAGED_URI.findall(staged_uri)[0]
        staged_input = StagedInput(get_storage_root() / "inputs", get_mirror_root() / digest)

        mirror = str(staged_input.mirror_directory)
        origin = staged_input.read_manifest()["origin"].partition("?")[0].rstrip("/")
        if mirror not in self._origins_by_mirror:
            self.inputs.append(staged_input)
        self._origins_by_mirror[mirror] = origin
        staged_input.download()
        return str(staged_input.mirror_directory / name)

    def add_output_directory(self, local: str, uri: str) -> None:
        """Record that the files in the directory ``local`` will be uploaded to ``uri``."""
        self._uris_by_output_directory[local] = uri

    def to_user_paths[T](self, value: T) -> T:
        """Replace the staged paths in a JSON-like value with the locations that the user gave."""
        replacements = self._uris_by_output_directory | self._origins_by_mirror
        for mirror, origin in self._origins_by_mirror.items():
            replacements[_get_staged_uri(mirror)] = origin
        return replace_paths(value, replacements)

    def to_storage_paths[T](self, value: T) -> T:
        """Replace the staged paths in a JSON-like value with URIs that any machine can resolve."""
        staged_uris = {mirror: _get_staged_uri(mirror) for mirror in self._origins_by_mirror}
        return replace_paths(value, self._uris_by_output_directory | staged_uris)


def get_mirror_root() -> Path:
    """Return the directory that holds this machine's mirrors."""
    return get_home_directory() / "inputs"


def upload_input(location: str, list_sidecar_files: ListSidecarFiles) -> str:
    """Stage a file, a directory or a glob pattern, and return its ``storage://`` URI.

    Local files are uploaded unless the storage has their content. Remote files are only listed in
    the manifest.

    Raises:
        InputError: If ``location`` matches no file, or too many.
    """
    path = StoragePath.from_location(location)
    files = _collect_files(path, location, list_sidecar_files)
    parent_paths = [posixpath.dirname(file_path) for file_path in (path.path, *files)]
    origin = StoragePath(path.filesystem, posixpath.commonpath(parent_paths))
    inputs_directory = get_storage_root() / "inputs"

    def describe_version(file: FileInfo) -> dict[str, Any]:
        return _describe_file_version(file, Path(file.path) if origin.is_local else None)

    def upload_file(name: str, version: dict[str, Any]) -> None:
        blob = inputs_directory / version["sha256"]
        if blob.get_info().size != version["size"]:
            blob.copy_from(origin / name)

    with ThreadPoolExecutor(_TRANSFER_THREADS) as pool:
        names = [posixpath.relpath(file_path, origin.path) for file_path in files]
        versions = dict(sorted(zip(names, pool.map(describe_version, files.values()), strict=True)))
        query = "" if origin.is_local else "".join(location.partition("?")[1:])
        manifest = {"origin": f"{origin}{query}", "uploaded": origin.is_local, "files": versions}
        digest = compute_digest(manifest)

        # The manifest is written first, so that a concurrent `lithoflow clean` keeps the files.
        manifest["format_version"] = FORMAT_VERSION
        (inputs_directory / f"{digest}.json").write(json.dumps(manifest).encode())
        if origin.is_local:
            list(pool.map(upload_file, versions, versions.values()))
    return f"{_INPUTS_URI}/{digest}/{posixpath.relpath(path.path, origin.path)}"


def download_inputs(staged_inputs: Iterable[StagedInput]) -> None:
    """Mirror the inputs on this node. A Ray task calls this before it reads any of them."""
    for staged_input in staged_inputs:
        staged_input.download()


def list_input_digests(config: Mapping[str, Any]) -> list[str]:
    """List the digest of each staged input whose ``storage://`` URI occurs in a run's config."""
    strings = json.dumps(config).split('"')
    return [digest for string in strings for digest, _ in _STAGED_URI.findall(string)]


def replace_paths[T](value: T, names: Mapping[str, str]) -> T:
    """Replace each key of ``names`` with its value, in all strings of nested lists and mappings.

    The longest matching key takes precedence.

    >>> names = {"/a/1": "one", "/a/10": "ten"}
    >>> replace_paths({"files": ["/a/1/x", "/a/10/x"], "count": 2}, names)
    {'files': ['one/x', 'ten/x'], 'count': 2}
    """
    if not names:
        return value
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

    def replace(node: Any) -> Any:
        match node:
            case str():
                return pattern.sub(lambda match: names[match[0]], node)
            case Mapping():
                return {key: replace(child) for key, child in node.items()}
            case list() | tuple():
                return [replace(child) for child in node]
            case _:
                return node

    return replace(value)


def _get_staged_uri(mirror_directory: str) -> str:
    return f"{_INPUTS_URI}/{Path(mirror_directory).name}"


def _collect_files(
    path: StoragePath, location: str, list_sidecar_files: ListSidecarFiles
) -> dict[str, FileInfo]:
    """Return the files of an input and their sidecar files, by path. Hidden files are skipped."""
    matches = [path] if path.exists() else list(_expand_glob(path))
    if not matches:
        raise InputError(f"{location}: no such file. Check the path.")

    files = {}
    for match in matches:
        for file in match.list_files():
            if "/." not in file.path.removeprefix(match.path):
                files[file.path] = file
        for name in list_sidecar_files(match):
            sidecar = StoragePath(match.filesystem, posixpath.normpath((match.parent / name).path))
            files |= {file.path: file for file in sidecar.list_files()}

    if len(files) > _MAX_FILES:
        raise InputError(
            f"{location}: contains {len(files):,} files; expected at most {_MAX_FILES:,}."
        )
    return files


def _expand_glob(pattern: StoragePath) -> Iterator[StoragePath]:
    """Yield the paths that match a pattern, on any file system. Wildcards skip hidden files."""
    if not re.search(r"[*?[]", pattern.path):
        if pattern.exists():
            yield pattern
        return
    for directory in _expand_glob(pattern.parent):
        if directory.get_info().type != FileType.Directory:
            continue
        for entry in directory.list_entries():
            if fnmatchcase(entry.name, pattern.name) and not entry.name.startswith("."):
                yield entry


def _describe_file_version(file: FileInfo, local_copy: Path | None) -> dict[str, Any]:
    """Identify a file by the hash of ``local_copy`` or, without one, by its modification time."""
    if local_copy is None:
        return {"size": file.size, "changed_s": file.mtime_ns // 10**9}
    return {"size": file.size, "sha256": compute_content_digest(local_copy)}


def _download_file(
    source_directory: StoragePath, mirror_directory: Path, name: str, version: dict[str, Any]
) -> None:
    """Copy one file of a manifest into a mirror, and verify that it is the listed version."""
    target = mirror_directory / name
    if not target.resolve().is_relative_to(mirror_directory.resolve()):
        raise InputError(f"The input {name} is outside its directory. Rename it.")

    source = source_directory / version.get("sha256", name)
    file = source.get_info()
    if file.is_file:
        StoragePath.from_location(target).copy_from(source)
        os.utime(target, ns=(0, 0))  # gives the file the same signature on every node
        if version == _describe_file_version(file, target if "sha256" in version else None):
            return
    raise InputError(
        f"{name}: was modified or deleted in {source_directory} after it was staged. Run the "
        "command again."
    )


@cache
def _evict_unused_mirrors(mirror_root: Path) -> None:
    """Delete expired mirrors, once per process. Each is renamed first, so none is seen partial."""
    for directory in mirror_root.glob(_DIGEST_GLOB):
        with suppress(FileNotFoundError):
            if directory.stat().st_mtime < time.time() - _MIRROR_RETENTION_S:
                shutil.rmtree(directory.rename(directory.with_name(uuid4().hex)))
