"""The ``lithoflow strata`` commands."""

import json

import pandas as pd

from helpers import run_cli_expecting_error, run_cli_json


def test_model_writes_grids_statistics_column_and_report(site_directory, tmp_path):
    truth_path = site_directory / "truth/layers.csv"
    output = tmp_path / "model"
    options = "-o", output, "--at", "CPT04", "--section", "CPT01,BH02", "--cell", 20
    result = run_cli_json("strata", "model", truth_path, site_directory, *options)

    (column,) = result["columns"]
    expected_tops = pd.read_csv(truth_path).query("hole_id == 'CPT04'")["top_m"].tolist()
    assert [layer["top_m"] for layer in column["layers"]][: len(expected_tops)] == expected_tops
    assert {"qc_mpa", "cohesion_kpa"} < {row["quantity"] for row in result["statistics"]}
    # The ground, four grids for each of three strata, and the top of the lowest stratum.
    assert len(list((output / "grids").iterdir())) == 1 + 3 * 4 + 1
    assert (output / "report.html").read_text().count("<img") == 4


def test_read_summarises_holes_and_writes_rows(site_directory, tmp_path):
    output = tmp_path / "a.parquet"
    holes = run_cli_json("strata", "read", site_directory / "soundings.csv", "-o", output)["holes"]
    assert {"hole_id", "rows", "max_depth_m", "max_qc_mpa"} < set(holes[0])
    assert sum(hole["rows"] for hole in holes) == len(pd.read_parquet(output))


def test_classify_output_exports_to_geojson(site_directory, tmp_path):
    output = tmp_path / "types"
    run_cli_json("strata", "classify", site_directory, "water_table_m=1", "-o", output)
    review = pd.read_csv(output / "review.csv")
    assert review["reason"].tolist() == ["not layered: no sleeve friction"] * 24

    run_cli_json("strata", "export", output / "layers.ags", "-o", tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert len(features) == len(pd.read_csv(output / "layers.csv"))


def test_export_rejects_overwriting_input(site_directory):
    output = site_directory / "layers.csv"
    assert "would replace" in run_cli_expecting_error(
        "strata", "export", site_directory, "-o", output
    )
