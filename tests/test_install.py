"""A wheel and a git URL, each in a fresh environment outside the checkout."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests

from helpers import find_free_port

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv"), "--offline", "--quiet"  # make install filled its cache
SMALL_OVERRIDES = (
    "samples=40",
    "packs.shape=24,24,24",
    "packs.diameter_voxels=6,10",
    "models=residual",
)


@pytest.fixture(params=["wheel", "git"])
def installed_command(request, tmp_path, monkeypatch):
    """The path of the installed command."""
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        subprocess.run([*UV, "build", "--wheel", "-o", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LITHOFLOW_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", os.defpath)
    for name in "PYTHONPATH", "VIRTUAL_ENV":
        monkeypatch.delenv(name, raising=False)
    subprocess.run([*UV, "venv", "--python", sys.executable, "fresh"], check=True)
    constraints = "--constraint", ROOT / "constraints.txt"
    subprocess.run([*UV, "pip", "install", "--python", "fresh", *constraints, source], check=True)
    return tmp_path / "fresh/bin/lithoflow"


def test_installed_package_solves_trains_and_serves(installed_command, tmp_path):
    def run_json(*arguments):
        return json.loads(subprocess.check_output([installed_command, *arguments, "--json"]))

    import_script = (
        "import importlib, pkgutil, lithoflow, lithoflow_jobs, lithoflow_serving\n"
        "for package in lithoflow, lithoflow_jobs, lithoflow_serving:\n"
        "    for module in pkgutil.walk_packages(package.__path__, package.__name__ + '.'):\n"
        "        if not module.name.endswith(('cuda', '__main__')):\n"
        "            importlib.import_module(module.name)\n"
        "print(lithoflow.__file__, len(lithoflow.porous.pack_study()))"
    )
    python = installed_command.with_name("python")
    path, pack_count = subprocess.check_output([python, "-c", import_script], text=True).split()
    assert (Path(path).is_relative_to(tmp_path), pack_count) == (True, "1000")

    run_json("porous", "pack", "-o", "a.npy", "--shape", "32,32,32")
    solver_result = run_json(
        "porous", "permeability", "a.npy", "--sides", "periodic", "--report", "a.html"
    )
    assert len(run_json("recipes")["recipes"]) == len(list(ROOT.glob("jobs/*/*/recipes/*.yaml")))
    assert run_json("run", "porous/quick", *SMALL_OVERRIDES)["model"] == "models:/porous-quick/1"

    command = [installed_command, "serve", f"--port={find_free_port()}", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert "page.js" in requests.get(url).text
            assert requests.get(f"{url}/page/page.js").ok
            files = {"file": ("a.npy", Path("a.npy").read_bytes())}
            prediction = requests.post(f"{url}/v1/models/porous-quick/predict", files=files).json()
        finally:
            server.send_signal(signal.SIGTERM)
    assert prediction["k_voxel2"] == pytest.approx(solver_result["axes"]["0"]["k_voxel2"], rel=0.2)
