"""Each command still prints the JSON keys, with the types, that it printed at commit dfe8ae2."""

import pytest

import lithoflow
from compatibility.commands import run_in_process, run_in_subprocess
from compatibility.snapshots import FIELDS, assert_key_types, extract_archive, load_snapshot

JSON_KEYS = load_snapshot("json_keys")
REGISTERED_MODELS = {
    "porous": "residual",
    "micrograph": "compact_2d",
    "seismic": "compact",
    "strata": "soundings_tagger",
    "fracture": "joint",
}


def prepare_workspace(directory):
    """Extract the inputs, and register one stored model under the name of each field."""
    extract_archive("inputs", directory)
    for field in FIELDS:
        models = extract_archive(f"models/{field}", directory / "models" / field)
        lithoflow.register(lithoflow.Model.open(models / REGISTERED_MODELS[field]), field)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("workspace")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LITHOFLOW_HOME", str(directory / "home"))
        prepare_workspace(directory)
    return directory


def split_command(command, input_directory, output_directory):
    return [
        word.replace("<IN>", str(input_directory)).replace("<OUT>", str(output_directory))
        for word in command.split()
    ]


@pytest.mark.parametrize("command", JSON_KEYS["without_ray"])
def test_json_keys(workspace, tmp_path, monkeypatch, command):
    monkeypatch.setenv("LITHOFLOW_HOME", str(workspace / "home"))
    result = run_in_process(*split_command(command, workspace, tmp_path))
    assert_key_types(result, JSON_KEYS["without_ray"][command])


@pytest.mark.slow
@pytest.mark.parametrize("command", JSON_KEYS["with_ray"])
def test_json_keys_of_ray_commands(workspace, tmp_path, command):
    result = run_in_subprocess(workspace / "home", *split_command(command, workspace, tmp_path))
    assert_key_types(result, JSON_KEYS["with_ray"][command])
