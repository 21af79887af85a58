import json
import os
from pathlib import Path

import pytest

from lithoflow.errors import InputError
from lithoflow.runtime.storage.path import get_storage_root
from lithoflow.runtime.storage.staging import Staging, upload_input
from lithoflow_jobs.remote.transfer import list_sidecar_files

HEADER = "NDims = 3\nDimSize = 1 1 1\nElementType = MET_UCHAR\nElementDataFile = voxels.raw\n"
FILES = {
    "lab/k.csv": "image;k_md\n..\\scans\\a.mhd;1,5\n",
    "lab/private.csv": "pay\n1\n",
    "scans/a.mhd": HEADER,
    "scans/voxels.raw": "0",
    "scans/b é.npy": "b",
    "scans/.git/config": "hidden",
}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Write ``FILES`` to the working directory, and use an empty ``LITHOFLOW_HOME``."""
    monkeypatch.setenv("LITHOFLOW_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def read_uploaded_contents():
    entries = (get_storage_root() / "inputs").list_entries()
    return sorted(entry.read().decode() for entry in entries if "." not in entry.name)


@pytest.mark.parametrize(
    ("location", "expected_names"),
    [
        ("lab/k.csv", ["lab/k.csv", "scans/a.mhd", "scans/voxels.raw"]),
        ("scans", ["scans/a.mhd", "scans/voxels.raw", "scans/b é.npy"]),
        ("s*/*.npy", ["scans/b é.npy"]),
    ],
)
def test_staging_transfers_only_input_and_sidecar_files(location, expected_names, tmp_path):
    uri = upload_input(location, list_sidecar_files)
    assert read_uploaded_contents() == sorted(FILES[name] for name in expected_names)

    staging = Staging()
    local_path = staging.download_input(uri, list_sidecar_files)
    assert staging.to_user_paths(local_path) == str(tmp_path / location)
    assert staging.to_storage_paths(local_path) == uri
    (staged_input,) = staging.inputs
    for name in expected_names:
        assert (staged_input.mirror_directory / name).read_text() == FILES[name]


def test_staging_does_not_copy_file_uri(tmp_path):
    staging = Staging()
    local_path = staging.download_input(f"file://{tmp_path}/scans", list_sidecar_files)
    assert local_path == str(tmp_path / "scans")
    assert staging.inputs == []


def test_upload_is_addressed_by_content():
    first_uri = upload_input("scans", list_sidecar_files)
    os.utime("scans/voxels.raw", (0, 0))
    assert upload_input("scans", list_sidecar_files) == first_uri

    Path("scans/voxels.raw").write_text("1")
    assert upload_input("scans", list_sidecar_files) != first_uri
    assert len(read_uploaded_contents()) == 4
    first_mirror = Staging().download_input(first_uri, list_sidecar_files)
    assert Path(first_mirror, "voxels.raw").read_text() == "0"


def test_download_rejects_corrupt_upload_and_name_outside_mirror():
    uri = upload_input("scans/b é.npy", list_sidecar_files)
    entries = (get_storage_root() / "inputs").list_entries()
    blob, manifest_file = sorted(entries, key=lambda entry: len(entry.name))

    blob.write(b"c")
    with pytest.raises(InputError, match="was modified or deleted"):
        Staging().download_input(uri, list_sidecar_files)

    manifest = json.loads(manifest_file.read()) | {"files": {"../../x": {}}}
    manifest_file.write(json.dumps(manifest).encode())
    with pytest.raises(InputError, match="is outside its directory"):
        Staging().download_input(uri, list_sidecar_files)
    assert [path.suffix for path in Path("home/inputs").iterdir()] in ([], [".lock"])


@pytest.mark.parametrize(
    ("location", "message"),
    [("lab/k.csv", "relative to the table"), ("missing/*.tif", "no such file")],
)
def test_upload_rejects_input_that_nodes_could_not_find(location, message):
    Path("lab/k.csv").write_text("image,k_md\n/scans/a.tif,1\n")
    with pytest.raises(InputError, match=message):
        upload_input(location, list_sidecar_files)
