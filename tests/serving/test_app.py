"""The configuration and start-up checks of the server."""

from pathlib import Path

import pytest
import yaml

from helpers import find_free_port
from lithoflow.errors import InputError
from lithoflow_serving.app import ServerConfig, start_server

SERVE_YAML = Path(__file__).parents[2] / "serving" / "serve.yaml"


@pytest.mark.parametrize(
    ("token", "message"), [("", "Set LITHOFLOW_TOKEN"), ("short", "expected at least 16")]
)
def test_start_server_requires_token_for_public_host(token, message, monkeypatch):
    monkeypatch.setenv("LITHOFLOW_TOKEN", token)
    with pytest.raises(InputError, match=message), start_server(find_free_port(), "0.0.0.0"):
        pass


def test_server_config_defaults_match_serve_yaml():
    (application,) = yaml.safe_load(SERVE_YAML.read_text())["applications"]
    assert set(application["args"]) == set(ServerConfig.list_keys())
    assert ServerConfig.parse(application["args"]).model_dump() == ServerConfig().model_dump()


def test_server_config_uses_keys_of_serve_yaml():
    assert ServerConfig.parse({"most_replicas": 3}).max_replicas == 3
    with pytest.raises(InputError, match="Did you mean most_replicas"):
        ServerConfig.parse({"max_replicas": 3})
