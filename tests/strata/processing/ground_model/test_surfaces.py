"""The surfaces of a framework, and their rasters."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import tifffile

from lithoflow.errors import InputError
from lithoflow.strata import Framework, generated_site, read_site
from lithoflow.strata.processing.ground_model.rasters import Raster


def build_grid_site(list_layers, get_ground_level=lambda easting: 0, **settings):
    """Build 5 x 3 holes, 100 m apart. ``list_layers(easting)`` returns (label, base_m) pairs."""
    rows = []
    for easting, northing in product(range(0, 500, 100), range(0, 300, 100)):
        hole = f"{easting} {northing}", easting, northing, get_ground_level(easting)
        rows += [(*hole, label, base_m) for label, base_m in list_layers(easting)]
    columns = ["hole_id", "easting", "northing", "gl", "label", "base_m"]
    return read_site(pd.DataFrame(rows, columns=columns), **settings)


def test_framework_recovers_horizontal_and_draped_bases():
    def get_hill_level(easting):
        return 6 - abs(easting - 200) / 50

    def list_layers(easting):
        return [("soil", 1), ("clay", get_hill_level(easting) + 3), ("rock", 20)]

    framework = Framework.from_site(build_grid_site(list_layers, get_hill_level))
    column = framework.predict_column(150, 70).set_index("label")
    assert column.loc["soil", "base_m"] == 1
    assert column.loc["clay", "base_elevation_m"] == -3
    assert np.isnan(column.loc["rock", "base_m"])


def test_framework_pinches_out_and_ignores_shallow_hole_end():
    def list_layers(easting):
        if easting < 250:
            return [("fill", 2), ("peat", 4), ("clay", 9), ("rock", 12)]
        if easting < 400:
            return [("fill", 2), ("clay", 9), ("rock", 12)]
        return [("fill", 2), ("clay", 6)]

    framework = Framework.from_site(build_grid_site(list_layers))
    bases = framework.predict(np.array([[200, 100], [280, 100], [400, 100]])).bases_m
    assert bases[:, :3] == pytest.approx(np.array([[2, 4, 9], [2, 2, 9], [2, 2, 9]]), abs=0.01)


def test_framework_uses_hole_end_as_lower_bound():
    def list_layers(easting):
        return [("clay", 15)] if easting == 400 else [("clay", 5), ("rock", 9)]

    column = Framework.from_site(build_grid_site(list_layers)).predict_column(400, 100)
    assert column["base_m"][0] == pytest.approx(15, abs=0.01)


def test_framework_merges_and_counts_out_of_order_layers():
    site = build_grid_site(lambda _: [("a", 4), ("b", 5), ("a", 7), ("b", 10)])
    framework = Framework.from_site(site, order=["a", "b"])
    assert framework.out_of_order_fraction == 0.1
    assert framework.predict_column(50, 50)["base_m"][0] == 7


def test_framework_is_exact_at_holes_ordered_and_calibrated():
    synthetic = generated_site(strata=10, soundings=0, boreholes=300, depth_m=40)
    site = synthetic.to_site()
    truth = synthetic.truth
    framework = Framework.from_site(site, truth)

    points = site.holes.loc[truth["hole_id"], ["easting", "northing"]].to_numpy()
    stratum_indices = pd.Index(framework.strata).get_indexer(truth["label"])
    bases = framework.predict(points).bases_m[range(len(truth)), stratum_indices]
    is_observed = truth.duplicated("hole_id", keep="last")
    assert bases[is_observed] == pytest.approx(truth["base_m"][is_observed], abs=0.05)

    assert np.diff(Raster.from_framework(framework, 40).columns.bases_m).min() >= 0
    scores = framework.cross_validate()
    assert scores["accuracy"] > 0.8
    assert scores["interval_coverage"] == pytest.approx(0.9, abs=0.04)


def test_geotiff_georeferencing_locates_values(tmp_path):
    site = build_grid_site(
        lambda easting: [("../a", 1 + easting / 100), ("b", 9)], lambda _: 3, crs="EPSG:27700"
    )
    framework = Framework.from_site(site)
    raster = Raster.from_framework(framework, 10)
    raster.write_geotiffs(tmp_path / "grids", framework.strata, site.crs)

    with tifffile.TiffFile(tmp_path / "grids/01_a_base.tif") as file:
        pixels = file.asarray()
        metadata = file.geotiff_metadata
    assert metadata["ProjectedCSTypeGeoKey"] == 27700
    assert metadata["ModelPixelScale"][0] == 10

    *_, west, north, _ = metadata["ModelTiepoint"]
    elevation = pixels[int(north - 105) // 10, int(255 - west) // 10]
    assert elevation == pytest.approx(3 - 3.55, abs=0.03)


def test_framework_rejects_geographic_crs():
    site = build_grid_site(lambda _: [("a", 1), ("b", 2)], crs="EPSG:4326")
    with pytest.raises(InputError, match="in degrees"):
        Framework.from_site(site)


def test_predict_column_rejects_distant_point():
    framework = Framework.from_site(build_grid_site(lambda _: [("a", 1), ("b", 2)]))
    with pytest.raises(InputError, match="far from the holes"):
        framework.predict_column(5000, 0)
