import pytest

from lithoflow.io.atomic import write_atomically


def test_interrupted_write_keeps_old_file_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")

    def write_until_interrupted():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_until_interrupted()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
