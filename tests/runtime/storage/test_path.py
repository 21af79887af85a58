import pytest

from lithoflow.runtime.storage.path import redact_credentials


@pytest.mark.parametrize(
    "uri",
    [
        "s3://key:hunter2/+@box/a",
        "postgresql://db/x?password=hunter2",
        "http://:hunter2@host:1/a",
        "https://hunter2@host",
        "s3://a:1/hunter2@box",
    ],
)
def test_redact_credentials_removes_password(uri):
    assert "hunter2" not in redact_credentials(f"cannot open {uri}.")


def test_redact_credentials_keeps_at_sign_in_http_path():
    assert redact_credentials("http://host:1/a@b") == "http://host:1/a@b"
