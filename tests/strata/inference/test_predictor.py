"""The review list and the input checks of the predictor."""

import pytest

from lithoflow.errors import InputError


@pytest.fixture
def incomplete_sounding(cleaned_site):
    """A sounding without an easting or a sleeve friction, and with a gap of over 3 m."""
    rows = cleaned_site.select_holes(["CPT04"]).to_table()
    return rows.query("not 2 < depth_m < 5.2").drop(columns=["fs_kpa", "easting"])


def test_review_lists_hole_problems_before_uncertain_layers(tagger_model, incomplete_sounding):
    review = tagger_model.predictor.predict(incomplete_sounding, {"review": 1})["review"]

    reasons = [item["reason"] for item in review]
    assert reasons[:3] == ["has no position", "has no fs_kpa", "no readings"]
    assert reasons[3].startswith("may be ")


def test_review_lists_sounding_in_wrong_unit(tagger_model, synthetic_site):
    rows = synthetic_site.tables["soundings"].query("hole_id == 'CPT01'")
    review = tagger_model.predictor.predict(rows.eval("qc_mpa = qc_mpa / 1000"), {})["review"]
    assert any("qc_mpa far from" in item["reason"] for item in review)


def test_predict_rejects_different_crs(tagger_model, incomplete_sounding):
    with pytest.raises(InputError, match="EPSG:27700"):
        tagger_model.predictor.predict(incomplete_sounding.assign(crs="EPSG:27700"), {})
