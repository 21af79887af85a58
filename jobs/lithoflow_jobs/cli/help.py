"""Formatting of ``--help``."""

from typing import Any

from typer import Context
from typer.core import TyperGroup, TyperOption


class RootGroup(TyperGroup):
    """The root command. It hides the ``<bool>`` that typer prints as if a flag took a value."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        _hide_flag_types(self)


def _hide_flag_types(command: Any) -> None:
    for parameter in command.get_params(Context(command)):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _hide_flag_types(subcommand)
