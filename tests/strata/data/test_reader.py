"""Reading and cleaning a site, in each supported format."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.errors import InputError
from lithoflow.strata import clean, read_site
from lithoflow.strata.processing.layers import extract_logged_layers

GEF_TEXT = """#GEFID= 1,1,0
#TESTID= 007
#COLUMNINFO= 1, MPa, cone, 2
#COLUMNINFO= 2, m, length, 1
#COLUMNINFO= 3, kPa, friction, 3
#COLUMNVOID= 1, -9999
#XYID= 31000, 155000, 463000
#ZID= 31000, 1.5
#MEASUREMENTVAR= 13, 1.0, m
#EOH=
2.5 -0.9 20
-9999 -1.0 21
3.5 -1.1 22
"""
AGS3_TEXT = """"**HOLE"
"*HOLE_ID","*HOLE_NATE",
"*HOLE_NATN"
"A","10","20"

"**GEOL"
"*HOLE_ID","*GEOL_TOP","*GEOL_BASE","*GEOL_GEOL"
"A","0.0","2.0","Q"
"<CONT>","","","HH"

"**STCN"
"*HOLE_ID","*STCN_DPTH","*STCN_RES","*STCN_FRES"
"A","1.0","2.5","%30"
"""
BRO_TEXT = """<r xmlns="urn:x"><CPT><broId>C1</broId><conePenetrometerSurvey>
<cptResult><values>2.5,1.0,0.02,-999999,0.1;</values></cptResult>
<parameters>
<coneResistance/><penetrationLength/><localFriction/><porePressureU1/><porePressureU2/>
</parameters>
</conePenetrometerSurvey></CPT></r>"""
SOUNDING = pd.DataFrame({"hole_id": "007", "depth_m": [1, 1.5, 2], "qc_mpa": [0.5, 12.25, 3]})


def write_text_file(directory, text, file_name="a.csv", encoding="utf-8"):
    path = directory / file_name
    path.write_text(text, encoding)
    return path


@pytest.mark.parametrize(
    ("file_name", "row_count", "max_depth_m", "max_qc_mpa"),
    [
        ("cpt.gef", 1004, 20.05, 18.949),
        ("cpt2.gef", 1039, 10.38, 14.043),
        ("cpt3.gef", 5939, 29.695, 48.4),
        ("cpt4.gef", 2021, 20.2, 41.475),
        ("cpt_class_high.gef", 1516, 30.3, 33.91),
        ("example.gef", 1484, 29.66, 49.07),
        ("cpt_voids.gef", 6, 0.09, 14.766),
        ("cpt_pre_excavated.gef", 2, 2, 15),
        ("CPT000000155283.xml", 305, 6.57, 10.359),
        ("example.xml", 373, 7.44, 47.926),
        ("N6016_BH_WFS1-2_AGS4_150909.ags", 1501, 30, 58.938),
        ("N6016_BH_WFS1-2A_AGS4_150909.ags", 1765, 64.39, 133.382),
        ("N6016_BH_WFS1-5A_AGS4_150909.ags", 1944, 63.15, 77.112),
        ("MCP242.AGS", 950, 19.736, 49.0339),
        ("../kowloon_bay.parquet", 197_199, 43.683, 56.1466),
        ("../borssele.parquet", 24_523, 81.98, 134.979),
    ],
)
def test_read_site_public_soundings(public_data, file_name, row_count, max_depth_m, max_qc_mpa):
    holes = read_site(public_data / "cpt/formats" / file_name).summarise()
    actual = holes["rows"].sum(), holes["max_depth_m"].max(), holes["max_qc_mpa"].max()
    assert actual == pytest.approx((row_count, max_depth_m, max_qc_mpa), abs=1e-3)


def test_read_site_public_ags_boreholes_match_reference_table(public_data):
    site = read_site(public_data / "boreholes/ags")
    reference = pd.read_csv(public_data / "boreholes/portadown.csv")
    assert len(site.layers) == 324 + 210 + 208

    merged = reference.merge(site.samples, on=["hole_id", "depth_m"], suffixes=("", "_read"))
    assert len(merged) == len(reference) == 1284
    for column in "water_content_pct", "liquid_limit_pct", "fines_pct", "spt_n":
        expected = pytest.approx(merged[column], abs=0.06, nan_ok=True)
        assert merged[f"{column}_read"].to_numpy() == expected
    assert (merged["label"] == merged["stratum"]).mean() > 0.9


def test_read_site_public_borehole_table(public_data):
    site = read_site(public_data / "boreholes/kowloon_bay.csv")
    assert (len(site.samples), len(site.holes)) == (1319, 186)


def test_gef_keeps_all_records_and_clean_records_reasons(tmp_path):
    site = read_site(write_text_file(tmp_path, GEF_TEXT, "a.gef"))
    assert (site.crs, site.datum, len(site.readings)) == ("EPSG:28992", "NAP", 3)
    assert site.holes.loc["007"].tolist() == [155000, 463000, 1.5, 1]

    cleaned = clean(site)
    assert cleaned.readings[["depth_m", "qc_mpa", "fs_kpa"]].to_numpy().tolist() == [[1.1, 3.5, 22]]
    expected_reasons = {1: "above the pre-drilled depth", 2: "without a cone resistance"}
    assert dict(cleaned.dropped[["row", "reason"]].to_numpy()) == expected_reasons


def test_ags3_wrapped_lines_and_friction_in_kpa(tmp_path):
    site = read_site(write_text_file(tmp_path, AGS3_TEXT, "a.AGS"))
    assert site.readings[["qc_mpa", "fs_kpa", "label"]].to_numpy().tolist() == [[2.5, 30, "QHH"]]
    assert site.holes.loc["A", "northing"] == 20


def test_bro_xml_uses_declared_parameter_order(tmp_path):
    reading = read_site(write_text_file(tmp_path, BRO_TEXT, "a.xml")).readings.iloc[0]
    expected = {"hole_id": "C1", "depth_m": 1, "qc_mpa": 2.5, "fs_kpa": 20, "u2_kpa": 100}
    assert reading[list(expected)].to_dict() == expected
    assert np.isnan(reading["u1_kpa"])


@pytest.mark.parametrize(
    ("text", "encoding", "settings"),
    [
        (
            "Site X\n\nHole;DEPTH [m];Qc (MPa)\n007;1;0,5\n;;\n007;1,5;12,25\n007;2;3\n",
            "cp1252",
            {},
        ),
        ("bh\tdepth\tqc\n\tcm\tkPa\n007\t100\t500\n\t150\t12250\n\t200\t3000\n", "utf-16", {}),
        ("孔号,深度(m),锥尖阻力qc(MPa)\n007,-1,0.5\n007,-1.5,12.25\n007,-2,3\n", "gb18030", {}),
        (
            "hole,Tiefe,Spitze\n007,1,5\n007,1.5,122.5\n007,2,30\n",
            "utf-8-sig",
            {"columns": {"depth_m": "Tiefe", "qc_bar": "Spitze"}},
        ),
    ],
)
def test_csv_dialects_headers_and_units_are_standardised(tmp_path, text, encoding, settings):
    readings = read_site(write_text_file(tmp_path, text, encoding=encoding), **settings).readings
    assert readings[list(SOUNDING)].to_numpy().tolist() == SOUNDING.to_numpy().tolist()


def test_workbook_sheet_name_is_default_hole_id(tmp_path):
    sounding = pd.DataFrame({"深度": [1, 2], "比贯入阻力Ps(kPa)": [1100, 2200]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for sheet_name in "J1", "J2":
            sounding.to_excel(writer, sheet_name=sheet_name, index=False)

    holes = read_site(tmp_path / "a.xlsx").summarise()
    assert holes[["hole_id", "max_ps_mpa"]].to_numpy().tolist() == [["J1", 2.2], ["J2", 2.2]]


def test_labels_from_rows_layer_table_and_corrections():
    layers = pd.DataFrame({"hole": "007", "from": [1, 1.5], "to": [1.5, 2], "stratum": ["a", "b"]})
    labelled_by_table = read_site(SOUNDING, layers)
    assert labelled_by_table.readings["label"].tolist() == ["a", "b", "b"]

    labelled_by_row = read_site(SOUNDING.assign(label=["a", "b", "B"]))
    row_intervals = extract_logged_layers(clean(labelled_by_row))[["top_m", "base_m"]]
    table_intervals = extract_logged_layers(clean(labelled_by_table))[["top_m", "base_m"]]
    assert row_intervals.equals(table_intervals)

    corrected = read_site(SOUNDING, layers, layers=[layers.assign(stratum=["c", "b"])])
    assert corrected.readings["label"].tolist() == ["c", "b", "b"]


@pytest.mark.parametrize(
    ("sources", "settings", "message"),
    [
        ([SOUNDING.rename(columns={"qc_mpa": "qc"})], {}, "qc has no valid unit"),
        ([SOUNDING.drop(columns="depth_m")], {}, "no depth column"),
        (
            [SOUNDING.assign(qc_mpa=["1", "x", "2"])],
            {},
            "row 2, column qc_mpa: 'x' is not a number",
        ),
        ([SOUNDING, SOUNDING], {}, "both contain sounding 007"),
        ([SOUNDING.assign(stratum="a")], {"label": "unit"}, "No file has a column unit"),
        (
            [SOUNDING.assign(crs="EPSG:27700")],
            {"crs": "2326"},
            "CRS EPSG:2326, but table 1 declares",
        ),
        (
            [SOUNDING.assign(datum="NAP"), SOUNDING.assign(hole_id="B", datum="TAW")],
            {},
            "datum NAP",
        ),
        ([SOUNDING], {"crs": "mars"}, "not a known coordinate reference system"),
        ([SOUNDING.assign(easting=[1, 1, 50])], {}, "easting 1 in table 1, row 1, and 50"),
        ([pd.concat([SOUNDING] * 4).assign(qc_mpa=5000)], {}, "Check the unit"),
        (
            [pd.DataFrame({"top": [0, 1], "base": [2, 3], "label": ["a", "b"]})],
            {},
            "overlaps the layer above",
        ),
    ],
)
def test_invalid_input_error_names_cause(sources, settings, message):
    with pytest.raises(InputError, match=message):
        clean(read_site(*sources, **settings))


@given(st.sampled_from([("a.gef", GEF_TEXT), ("a.ags", AGS3_TEXT)]), st.data())
def test_corrupt_file_is_read_or_named_in_error(tmp_path_factory, file, data):
    file_name, text = file
    start = data.draw(st.integers(0, len(text)))
    stop = data.draw(st.integers(start, len(text)))
    corrupt_text = text[:start] + data.draw(st.text('",#=\n-1e ', max_size=3)) + text[stop:]
    path = write_text_file(tmp_path_factory.mktemp("corrupt"), corrupt_text, file_name)

    try:
        is_handled = len(clean(read_site(path)).holes) > 0
    except InputError as error:
        is_handled = file_name in str(error)
    assert is_handled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Pit,Base (m),Stratum\nA,2,Fill\nA,5,Clay\nB,3,Fill\nB,6,Clay", "columns.hole_id=pit"),
        ("Hole No.,Base (m NAP),Stratum\nA,8,Fill\nA,3,Clay", "contains elevations"),
        ("Hole,Depth (m),Stratum\nA,2,Fill\nA,5,Clay", "columns.base_m"),
    ],
)
def test_ambiguous_layer_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_site(write_text_file(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accented_text_is_not_decoded_as_chinese(tmp_path, encoding):
    text = "hole,top_m,base_m,label\nA,0,1,Löss\nA,1,2,Geschiebemergel über Grès altéré\n"
    site = read_site(write_text_file(tmp_path, text, encoding=encoding))
    assert site.layers["label"][0] == "Löss"


def test_footer_rows_are_not_holes(tmp_path):
    text = "hole_id,depth_m,qc_mpa\nMean,1,2\nMean,2,4\nTotal:,3,6\nAVERAGE,1.5,3\n"
    site = clean(read_site(write_text_file(tmp_path, text)))

    assert list(site.holes.index) == ["Mean"]
    dropped = site.dropped[["row", "reason"]].to_numpy().tolist()
    assert dropped == [[4, "without a hole"], [5, "without a hole"]]
