"""The base class of the commands that can run locally or as a Ray job."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from lithoflow.runtime.storage.staging import Staging
from lithoflow.settings import PathRole, Settings

PathMapper = Callable[[str], str]


class CommandResult(NamedTuple):
    """The outcome of a command.

    Attributes:
        values: The object that ``--json`` prints.
        lines: The same result as text.
        error: Why some inputs have no result. The command prints the rest and exits with status 2.
    """

    values: Mapping[str, Any]
    lines: Sequence[str] = ()
    error: str | None = None


class CommandContext(NamedTuple):
    """The environment of a running command: the local copies of its remote inputs and outputs."""

    staging: Staging


class Command(Settings):
    """The arguments of a command, which a Ray job receives as JSON.

    Arguments that name files have the type ``InputPath``, ``InputPaths`` or ``OutputPath``. They
    may be URIs when the command is built, and are local paths when ``execute`` is called.

    Attributes:
        name: Identifies the command to a job. See ``lithoflow_jobs.commands.registry``.
    """

    name: ClassVar[str]

    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies the default)
    """The unvalidated ``key=value`` arguments. ``list_settings_schemas`` gives their types."""

    @abstractmethod
    def execute(self, context: CommandContext) -> CommandResult:
        """Do the work. Progress goes to standard error, and nothing to standard output."""

    def resolve(self) -> Self:
        """Complete the arguments on the executing machine, before their files are staged."""
        return self

    def list_settings_schemas(self) -> Sequence[type[Settings]]:
        """Return the classes that may validate ``settings``, whose types declare its paths."""
        return ()

    def get_job_title(self) -> str:
        """Return the title in the cluster's list of jobs."""
        return self.name

    def writes_to_working_directory(self) -> bool:
        """Return whether the command may write files that no argument names."""
        return False

    def map_paths(self, map_input: PathMapper, map_output: PathMapper) -> Self:
        """Return a copy in which each input and output path is replaced."""
        mappers = {PathRole.INPUT: map_input, PathRole.OUTPUT: map_output}
        arguments = _map_values(dict(self), self.get_path_roles(), mappers)
        if self.settings:
            roles: dict[str, PathRole] = {}
            for schema in self.list_settings_schemas():
                roles |= schema.get_path_roles()
            arguments["settings"] = _map_values(self.settings, roles, mappers)
        return self.model_copy(update=arguments)

    def list_paths(self) -> tuple[list[str], list[str]]:
        """Return the input paths and the output paths."""
        inputs: list[str] = []
        outputs: list[str] = []

        def collect(paths: list[str]) -> PathMapper:
            def append(path: str) -> str:
                paths.append(path)
                return path

            return append

        self.map_paths(collect(inputs), collect(outputs))
        return inputs, outputs


def _map_values(
    values: Mapping[str, Any], roles: Mapping[str, PathRole], mappers: Mapping[PathRole, PathMapper]
) -> dict[str, Any]:
    return {
        key: _map_value(value, mappers[roles[key]]) if key in roles else value
        for key, value in values.items()
    }


def _map_value(value: Any, map_path: PathMapper) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_map_value(item, map_path) for item in value)
    if isinstance(value, str) and value:
        return map_path(value)
    return value
