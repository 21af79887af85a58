"""The commands of `lithoflow porous`."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from helpers import generate_blobs, run_cli, run_cli_expecting_error, run_cli_json
from lithoflow import porous

ROCK = generate_blobs((24, 26, 28), 0.4)


@pytest.fixture
def scan_path(tmp_path):
    """ROCK as a TIFF file in which 0 is pore."""
    path = tmp_path / "scan.tif"
    tifffile.imwrite(path, np.where(ROCK, 0, 255).astype(np.uint8))
    return path


def test_permeability_matches_library_on_every_axis(scan_path):
    result = run_cli_json(
        "porous", "permeability", scan_path, "--pore=0", "--axis=all", "--voxel-size=2um"
    )
    assert result["porosity"] == ROCK.mean()
    for axis in range(3):
        actual = result["axes"][str(axis)]
        expected = porous.permeability(ROCK, axis)
        assert (actual["k_voxel2"], actual["steps"]) == (expected.k_voxel2, expected.steps)
        assert actual["k_md"] == pytest.approx(expected.k_voxel2 * 4000 / 0.9869233)
        assert actual["converged"]


def test_permeability_explains_sealed_sample_and_assumes_no_voxel_size(tmp_path):
    np.save(tmp_path / "sealed.npy", ROCK & (np.arange(24) != 9)[:, None, None])
    result = run_cli_json("porous", "permeability", tmp_path / "sealed.npy")
    assert (result["axes"]["0"]["k_voxel2"], result["axes"]["0"]["k_md"]) == (0, None)
    assert "No path" in result["notes"][0]


def test_permeability_prints_no_value_without_convergence(scan_path):
    process = run_cli("porous", "permeability", scan_path, "--pore=0", "--max-steps=5", "--json")
    assert (process.returncode, process.stdout) == (1, "")
    assert "did not converge" in process.stderr


def test_features_reads_generated_pack(tmp_path):
    pack_path = tmp_path / "pack.tif"
    pack = run_cli_json("porous", "pack", "-o", pack_path, "--shape=40,32,30", "--seed=4")
    assert pack["porosity"] == porous.sphere_pack((40, 32, 30), 4).mean()

    sequences = run_cli_json("porous", "features", pack_path, "--axis=2")["sequences"]
    assert [len(sequences[name]) for name in ("porosity", "specific_surface", "euler")] == [30] * 3
    assert np.mean(sequences["porosity"]) == pytest.approx(pack["porosity"])


def test_commands_report_invalid_input_in_one_message(scan_path, tmp_path):
    for arguments, expected_message in [
        (["permeability", scan_path], "scan.tif: Specify the pore value"),
        (["permeability", scan_path, "--voxel-size=5"], "not a length"),
        (["features", tmp_path / "none.npy"], "none.npy: no such file"),
        (["pack", "-o", tmp_path / "none" / "a.npy"], "cannot be written"),
    ]:
        assert expected_message in run_cli_expecting_error("porous", *arguments)


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [("--help", "numpy"), ("porous permeability {} --pore=0", "ray mlflow torch sklearn")],
)
def test_command_imports_no_unneeded_library(scan_path, arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", "-m", "lithoflow_jobs"]
    command += arguments.format(scan_path).split()
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert imported_modules.isdisjoint(forbidden_modules.split())


def test_permeability_reads_region_of_raw_file(tmp_path):
    ROCK.astype("<u2").tofile(tmp_path / "scan.raw")
    read_options = ["--shape=24,26,28", "--dtype=uint16", "--region=:20,3:,:", "--pore=1"]
    result = run_cli_json("porous", "permeability", tmp_path / "scan.raw", *read_options)
    assert result["axes"]["0"]["k_voxel2"] == porous.permeability(ROCK[:20, 3:]).k_voxel2


def test_permeability_writes_valid_vtk_and_self_contained_report(tmp_path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    scan_path = tmp_path / "<b>.npy"
    np.save(scan_path, ROCK)
    outputs = ["--vtk", tmp_path / "flow.vti", "--report", tmp_path / "report.html"]
    result = run_cli_json("porous", "permeability", scan_path, "--voxel-size=2um", *outputs)

    reader = vtkXMLImageDataReader()
    reader.SetFileName(str(tmp_path / "flow.vti"))
    reader.Update()
    image = reader.GetOutput()
    assert image.GetBounds() == (0, 56, 0, 52, 0, 48)
    pore, velocity, pressure = (
        vtk_to_numpy(image.GetCellData().GetArray(name))
        for name in ("pore", "velocity_axis0", "pressure_axis0")
    )
    assert np.array_equal(pore.reshape(ROCK.shape), ROCK)
    assert velocity[:, 2].mean() == pytest.approx(4 * result["axes"]["0"]["k_voxel2"], rel=0.01)
    end_pressures = np.nanmean(pressure.reshape(24, -1)[[0, -1]], axis=1)
    assert end_pressures == pytest.approx([48, 0], abs=2)

    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 6
    assert "&lt;b&gt;.npy" in page
    assert "http" not in re.sub(r'src=".*?"', "", page)


@pytest.mark.slow
def test_permeability_of_many_scans_continues_after_invalid_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("=1+1.npy", ROCK)
    np.save("b.npy", ROCK.T)
    Path("truncated.npy").write_bytes(Path("b.npy").read_bytes()[:999])
    process = run_cli(
        "porous", "permeability", "=1+1.npy", "truncated.npy", "b.npy", "-o", "k.csv", "--json"
    )
    assert process.returncode == 2
    assert "1 of 3 scans have no result.\ntruncated.npy: cannot be read" in process.stderr
    assert len(json.loads(process.stdout)["scans"]) == 3

    with Path("k.csv").open() as file:
        first_row, failed_row, last_row = csv.DictReader(file)
    assert (first_row["file"], failed_row["k_voxel2"], last_row["error"]) == ("'=1+1.npy", "", "")
    expected_k_voxel2 = porous.permeability(ROCK, 2).k_voxel2
    assert float(last_row["k_voxel2"]) == pytest.approx(expected_k_voxel2, 0.005)


@pytest.mark.slow
def test_blocks_of_mirrored_rock_upscale_to_its_permeability(tmp_path):
    block = ROCK[:, :24, :24]
    scan_path = tmp_path / "scan.npy"
    np.save(scan_path, np.pad(block, [(0, 24), (0, 24), (0, 0)], "symmetric"))
    outputs = ["-o", tmp_path / "k.csv", "--vtk", tmp_path / "k.vti"]
    outputs += ["--report", tmp_path / "k.html"]
    result = run_cli_json(
        "porous", "permeability", scan_path, "--blocks=24", "--sides=mirror", *outputs
    )

    expected_k_voxel2 = porous.permeability(block, sides="mirror").k_voxel2
    assert result["axes"]["0"]["k_voxel2"] == pytest.approx(expected_k_voxel2, rel=0.005)
    assert result["grid"] == [2, 2, 1]
    assert len((tmp_path / "k.csv").read_text().splitlines()) == 1 + 4 * 3
    assert 'WholeExtent="0 1 0 2 0 2"' in (tmp_path / "k.vti").read_text("latin-1")
    assert "Upscaled" in (tmp_path / "k.html").read_text("utf-8")


def test_segment_writes_pores_and_figure_and_does_not_overwrite_input(tmp_path):
    grey_path = tmp_path / "grey.npy"
    pore_path = tmp_path / "pore.tif"
    np.save(grey_path, np.where(ROCK, 40, 200).astype(np.uint8))
    result = run_cli_json("porous", "segment", grey_path, "-o", pore_path, "--filter=none")
    assert np.array_equal(porous.read_pores(pore_path), ROCK)
    assert Path(result["figure"]).read_bytes()[1:4] == b"PNG"

    message = run_cli_expecting_error("porous", "segment", grey_path, "-o", grey_path)
    assert "would replace" in message
