import pytest
import typer
from typer.testing import CliRunner

from helpers import run_cli
from lithoflow_jobs.cli.main import app


def list_command_paths(command, path=()):
    paths = [path]
    for name, subcommand in getattr(command, "commands", {}).items():
        paths += list_command_paths(subcommand, (*path, name))
    return paths


@pytest.mark.parametrize("path", list_command_paths(typer.main.get_command(app)), ids=" ".join)
def test_help_shows_no_value_for_flags(path):
    result = CliRunner().invoke(app, [*path, "--help"])
    assert result.exit_code == 0
    assert "<bool>" not in result.output


def test_help_imports_no_heavy_library():
    process = run_cli("--help", PYTHONPROFILEIMPORTTIME="1")
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & {"numpy", "pydantic", "pyarrow", "torch", "ray", "mlflow"}
