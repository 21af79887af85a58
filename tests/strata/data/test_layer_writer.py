"""Writing layers as tables, AGS4 and GeoJSON."""

import json

import pandas as pd
import pytest
from openpyxl import load_workbook

from lithoflow.errors import InputError
from lithoflow.strata import clean, read_site, write_layers
from lithoflow.strata.data.layer_writer import write_all_formats
from lithoflow.strata.data.site import LAYER_COLUMNS
from lithoflow.strata.processing.layers import extract_logged_layers

LAYERS = pd.DataFrame(
    {"hole_id": "007", "top_m": [0, 1.25], "base_m": [1.25, 4], "label": ["=1+1", 'A, "b"']}
)
HOLES = pd.DataFrame({"hole_id": ["007"], "easting": 155_000, "northing": 463_000, "gl": 2})
SITE = read_site(LAYERS, HOLES.assign(datum="NAP"), crs="EPSG:28992")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".ags"])
def test_write_layers_round_trip(tmp_path, suffix):
    path = tmp_path / f"layers{suffix}"
    write_layers(path, SITE, LAYERS)

    site = clean(read_site(path))
    layers = extract_logged_layers(site)[list(LAYER_COLUMNS)]
    assert layers.to_numpy().tolist() == LAYERS.to_numpy().tolist()
    assert (site.crs, site.datum) == ("EPSG:28992", "NAP")
    assert site.holes.equals(SITE.holes)


def test_write_all_formats_adds_elevations_and_escapes_formulas(tmp_path):
    assert write_all_formats(tmp_path, SITE, LAYERS) == []

    table = pd.read_csv(tmp_path / "layers.csv")
    assert table["base_elevation_m"].tolist() == [0.75, -2]
    assert table["label"][0] == "'=1+1"
    cell = load_workbook(tmp_path / "layers.xlsx").active["D2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_ags_defines_codes_types_and_units(tmp_path):
    write_layers(tmp_path / "a.ags", SITE, LAYERS)

    text = (tmp_path / "a.ags").read_bytes().decode("ascii")
    assert text.count("\n") == text.count("\r\n")
    for line in '"GEOL_GEOL","=1+1"', '"LOCA_GREF","EPSG:28992"', '"2DP"', '"m"', '"1.25","4.00"':
        assert f'"DATA",{line}' in text.replace('"007",', "")
    assert '"|","&"' in text  # a label contains "+", which is the default concatenator


def test_geojson_maps_dutch_origin_to_amersfoort(tmp_path):
    write_layers(tmp_path / "a.geojson", SITE, LAYERS)

    feature, _ = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx([5.38721, 52.15517], abs=2e-5)
    assert feature["properties"]["top_elevation_m"] == 2


@pytest.mark.parametrize(
    ("site", "layers", "file_name", "message"),
    [
        (read_site(LAYERS, HOLES), LAYERS, "a.geojson", "requires the CRS"),
        (
            read_site(LAYERS, HOLES.assign(northing=5e6), crs="28992"),
            LAYERS,
            "a.geojson",
            "outside",
        ),
        (SITE, LAYERS.assign(label="黏土"), "a.ags", "only ASCII"),
        (SITE, LAYERS, "a.shp", r"a\.shp.* \.csv"),
    ],
)
def test_write_layers_rejects_unrepresentable_data(tmp_path, site, layers, file_name, message):
    with pytest.raises(InputError, match=message):
        write_layers(tmp_path / file_name, site, layers)
    assert not list(tmp_path.iterdir())


def test_write_layers_omits_unlabelled_layers(tmp_path):
    write_layers(tmp_path / "a.ags", SITE, LAYERS.assign(label=["A", None]))
    assert read_site(tmp_path / "a.ags").layers["label"].tolist() == ["A"]
