"""The ``lithoflow micrograph`` commands."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from helpers import run_cli_expecting_error, run_cli_json
from lithoflow.micrograph import Micrograph, measure, read_micrograph, simulate, write_micrograph
from lithoflow.micrograph.synthetic import generate_grains


def generate_circular_pores():
    """Return a mask of pores that are 20 pixels wide, and a noisy uint8 image of it."""
    row, column = np.indices((200, 200)) % 50
    pore = np.hypot(row - 25, column - 25) < 10
    noise = np.random.default_rng(0).normal(0, 9, pore.shape)
    return pore, (np.where(pore, 40, 180) + noise).astype("u1")


def test_measure_reports_porosity_and_pore_size_with_or_without_padding(tmp_path):
    pore, pixels = generate_circular_pores()
    write_micrograph(tmp_path / "a.tif", Micrograph(pixels, pixel_um=0.5))

    result = run_cli_json("micrograph", "measure", tmp_path / "a.tif")
    assert result["porosity"] == pytest.approx(pore.mean(), abs=0.005)
    assert result["d50_um"] == pytest.approx(10, abs=1)

    padded_result = measure(Micrograph(np.pad(pixels, 30)))
    assert padded_result["porosity"] == pytest.approx(result["porosity"], abs=0.001)


def test_compare_reports_psnr_and_rejects_different_shapes(tmp_path):
    _, pixels = generate_circular_pores()
    reference_path = tmp_path / "reference.tif"
    write_micrograph(reference_path, Micrograph(pixels, pixel_um=0.5))
    write_micrograph(tmp_path / "brighter.png", Micrograph(pixels + 5))
    write_micrograph(tmp_path / "crop.png", Micrograph(pixels[:50]))

    scores = run_cli_json("micrograph", "compare", tmp_path / "brighter.png", reference_path)
    assert scores["psnr_db"] == pytest.approx(20 * np.log10(255 / 5))

    error = run_cli_expecting_error("micrograph", "compare", tmp_path / "crop.png", reference_path)
    assert "expected the same shape" in error


def test_simulate_writes_file_or_directory_of_realisations(tmp_path):
    source = (40_000 * generate_grains((240, 200), 3)).astype(np.uint16)
    source_path = tmp_path / "source.npy"
    figure_path = tmp_path / "figure.png"
    np.save(source_path, source)
    command = ("micrograph", "simulate", source_path, "--shape", "90x70", "-o")

    single = run_cli_json(*command, tmp_path / "one.png", "--seed", 4, "--figure", figure_path)
    batch = run_cli_json(*command, tmp_path / "many", "--seed", 3, "--count", 2)

    expected = simulate(source, (90, 70), seed=4).pixels
    for row in single, batch["realisations"][1]:
        assert_array_equal(read_micrograph(row["file"]).pixels, expected)
    assert figure_path.read_bytes().startswith(b"\x89PNG")
    assert "would replace" in run_cli_expecting_error(*command, source_path)


def test_simulate_accepts_nan_as_unknown_value(tmp_path):
    source = generate_grains((90, 90), 0)
    damaged = source.copy()
    damaged[30:50, 30:50] = np.nan
    np.save(tmp_path / "source.npy", source)
    np.save(tmp_path / "damaged.npy", damaged)

    options = ("--known", tmp_path / "damaged.npy", "--unknown", "nan", "-o", tmp_path / "out.npy")
    result = run_cli_json("micrograph", "simulate", tmp_path / "source.npy", *options)

    pixels = read_micrograph(result["file"]).pixels
    is_known = ~np.isnan(damaged)
    assert_array_equal(pixels[is_known], source[is_known])
