"""Staging of the URIs among a command's paths: inputs are downloaded, and outputs uploaded."""

import shutil
from contextlib import ExitStack, chdir
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory
from uuid import uuid4

from lithoflow.errors import InputError, LithoflowError, prefix_errors
from lithoflow.fields import list_field_specs
from lithoflow.io.paths import is_uri
from lithoflow.runtime.storage.path import StoragePath, get_home_directory, redact_credentials
from lithoflow.runtime.storage.staging import Staging
from lithoflow_jobs.cli.output import format_error
from lithoflow_jobs.commands.base import Command, CommandContext, CommandResult

_MAX_LISTING_BYTES = 2**24  # A larger table or header is not searched for file names.


def execute_with_local_paths(
    command: Command, working_directory_uri: str | None = None
) -> CommandResult:
    """Execute a command on local copies of its remote inputs, and upload its remote outputs.

    Args:
        command: The command, whose paths may be URIs.
        working_directory_uri: Where to upload what the command writes to its working directory.

    Returns:
        The result, in which paths are the locations that the user gave.
    """
    command = command.resolve()
    staging = Staging()
    context = CommandContext(staging)
    # Listing the paths can import the schemas of all fields, which would slow a local prediction.
    if not working_directory_uri and "://" not in str(command.model_dump()):
        return command.execute(context)
    check_no_credentials(command)

    def stage_input(location: str) -> str:
        if is_uri(location):
            return staging.download_input(location, list_sidecar_files)
        return location

    outputs = _OutputStager(staging)
    try:
        with ExitStack() as stack:
            if working_directory_uri:
                stack.enter_context(chdir(outputs.stage_directory(working_directory_uri)))
            result = command.map_paths(stage_input, outputs.stage_output).execute(context)
    except LithoflowError as error:
        raise type(error)(staging.to_user_paths(format_error(error))) from None
    finally:
        outputs.upload()  # A command that fails may already have written some outputs.
    return CommandResult._make(map(staging.to_user_paths, result))


class _OutputStager:
    """Gives each remote output a local directory, and later uploads those directories."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._root = get_home_directory() / "drafts" / uuid4().hex
        self._targets: dict[Path, StoragePath] = {}

    def stage_output(self, location: str) -> str:
        """Return the local path at which to write an output."""
        if not is_uri(location):
            return location
        target = StoragePath.from_location(location)
        check_targets_unused(target)
        parent_uri = location.rstrip("/").rpartition("/")[0]
        return str(self._add_directory(target.parent, parent_uri) / target.name)

    def stage_directory(self, uri: str) -> Path:
        """Return a local directory whose contents go to ``uri``."""
        return self._add_directory(StoragePath.from_location(uri), uri)

    def upload(self) -> None:
        """Upload the outputs. If that fails, keep the local files and name them in the error."""
        for directory, target in self._targets.items():
            try:
                check_targets_unused(*(target / path.name for path in directory.iterdir()))
                copy_tree(StoragePath.from_location(directory), target)
            except (InputError, OSError) as error:
                raise LithoflowError(f"{error} The results are kept in {directory}.") from None
        shutil.rmtree(self._root, ignore_errors=True)

    def _add_directory(self, target: StoragePath, uri: str) -> Path:
        directory = self._root / str(len(self._targets))
        directory.mkdir(parents=True)
        self._targets[directory] = target
        self._staging.add_output_directory(str(directory), uri)
        return directory


def check_no_credentials(command: Command) -> None:
    """Raise an InputError if a URI holds credentials, since runs and jobs record their paths."""
    inputs, outputs = command.list_paths()
    for uri in filter(is_uri, inputs + outputs):
        redacted_uri = redact_credentials(uri)
        if redacted_uri != uri:
            raise InputError(f"{redacted_uri}: put the credentials in the environment instead.")


def check_targets_unused(*targets: StoragePath) -> None:
    """Raise an InputError if an output exists or cannot be written.

    The command sees only a staged path, so it cannot check what it would overwrite.
    """
    for target in targets:
        try:
            if target.list_files():
                raise InputError(f"{target}: exists already. Remove it, or give another name.")
            probe = target.parent / f".lithoflow-{uuid4().hex}"
            probe.write(b"")
            probe.remove()
        except OSError as error:
            raise InputError(f"{target}: cannot be written ({error}).") from None


def copy_tree(source: StoragePath, target: StoragePath) -> None:
    """Copy the files of a directory, at any depth, between two file systems."""
    for file in source.list_files():
        relative_path = file.path.removeprefix(f"{source.path}/")
        if ".." in PurePosixPath(relative_path).parts:
            raise LithoflowError(f"{source}: holds {relative_path}, outside the directory.")
        (target / relative_path).copy_from(source / relative_path)


def list_sidecar_files(file: StoragePath) -> list[str]:
    """List the files that a reader opens with this one, relative to its directory.

    These are the data file of a MetaImage header, and the files that a field's table refers to.
    """
    from lithoflow.io.tables.reader import TABLE_SUFFIXES
    from lithoflow.io.volumes.raw import find_data_file

    suffix = Path(file.name).suffix.lower()
    if suffix not in (".mhd", *TABLE_SUFFIXES):
        return []
    file_info = file.get_info()
    if not file_info.is_file or file_info.size > _MAX_LISTING_BYTES:
        return []

    with TemporaryDirectory() as directory, prefix_errors(file):
        local_copy = Path(directory, file.name)
        local_copy.write_bytes(file.read())
        if suffix == ".mhd":
            return [find_data_file(local_copy).name]
        names = _list_referenced_files(local_copy)

    nested_names = []
    for path in map(PurePosixPath, names):
        for name in list_sidecar_files(file.parent / str(path)):
            nested_names.append(str(path.parent / name))
    return names + nested_names


def _list_referenced_files(table_path: Path) -> list[str]:
    names = []
    for spec in list_field_specs():
        if spec.list_sidecar_files:
            names += spec.list_sidecar_files(table_path)
    for name in names:
        if name[0] in "/~" or PureWindowsPath(name).drive:
            raise InputError(
                f"the absolute path {name} is not valid on a cluster's nodes. Write it relative "
                "to the table's directory."
            )
    return names
