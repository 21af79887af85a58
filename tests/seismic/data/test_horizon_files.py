import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fixtures.seismic import EXAMPLE_SHAPE, write_segy
from lithoflow import seismic
from lithoflow.errors import InputError
from lithoflow.seismic.data.horizon_files import read_picks

PICKS = [(101, 302, 40.5), (101, 303, 44), (105, 302, 48)]  # inline, crossline, time in ms
LINES_ROW = "{inline} {crossline} {ms}"
CHARISMA_ROW = "INLINE : {inline:6} XLINE : {crossline:6} {x:15.5f} {y:15.5f} {ms:15.5f}"


def format_picks(row_template, picks=PICKS):
    """Format picks on the example survey, with the fields inline, crossline, x, y, ms and s."""
    rows = []
    for inline, crossline, time_ms in picks:
        position = {"inline": inline, "crossline": crossline}
        coordinates = {"x": 600_003 + 25 * crossline, "y": 6e6 + 25 * inline}
        rows.append(row_template.format(**position, **coordinates, ms=time_ms, s=time_ms / 1000))
    return "\n".join(rows) + "\n"


def use_decimal_commas(text):
    return text.replace(".", ",")


EQUIVALENT_FILES = {
    "lines": format_picks(LINES_ROW),
    "coordinates_and_negative_times": format_picks("  {x}\t{y}\t-{ms}"),
    "five_columns": format_picks("{inline},{crossline},{x},{y},{ms}"),
    "charisma": format_picks(CHARISMA_ROW),
    "title_and_empty_rows": "Top chalk, 3 picks\n\n"
    + use_decimal_commas(format_picks("{inline};{crossline};{ms}\n;;")),
    "decimal_commas": use_decimal_commas(format_picks(LINES_ROW)),
    "reordered_columns": "TWT (ms),XLine,Inline,Amplitude\n"
    + use_decimal_commas(format_picks('"{ms}",{crossline},{inline},7')),
    "seconds": "# Easting Northing Time [s]\n" + format_picks("{x} {y} {s}"),
    "name_column": "Horizon,IL,XL,Z\n" + format_picks("Top chalk,{inline},{crossline},{ms}"),
    "null_values_and_outside_pick": format_picks(
        LINES_ROW, [*PICKS, (102, 302, -999.25), (103, 302, 1e30), (9, 9, 40)]
    ),
    "implausible_times": format_picks(
        LINES_ROW, [*PICKS, (102, 302, 0), (103, 302, -32768), (104, 302, 1e6)]
    ),
    "farther_picks_at_same_trace": format_picks(
        LINES_ROW, [(101.4, 302, 90), *PICKS, (104.6, 302, 90)]
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_horizon_formats_give_same_labels(read_example_labels, tmp_path, name):
    path = tmp_path / "top.txt"
    path.write_text(EQUIVALENT_FILES[name], encoding="utf-16", newline="\r\n")
    expected = np.full(EXAMPLE_SHAPE, -1)
    for inline, crossline, time_ms in PICKS:
        expected[inline - 100, crossline - 300] = 4 * np.arange(64) >= time_ms
    assert_array_equal(read_example_labels(path), expected)


def test_read_picks_infers_thousands_separator_from_time_column(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('il,xl,time\n1,"1,300",990.5\n1,"1,301",992.5\n')
    assert read_picks(path)["crossline"].tolist() == [1300, 1301]


@given(
    times=st.lists(st.floats(1, 9000), min_size=1),
    separator=st.sampled_from([" ", "\t", ";", ","]),
)
def test_read_picks_round_trips_times(tmp_path_factory, times, separator):
    path = tmp_path_factory.mktemp("picks") / "a.dat"
    rows = [separator.join(["1", str(index), repr(time)]) for index, time in enumerate(times)]
    path.write_text("\n".join(rows) + "\n")
    assert read_picks(path)["time"] == pytest.approx(times)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            format_picks("{crossline} {inline} {ms}"),
            "no pick is inside survey.sgy, which has inlines 100-169",
        ),
        (format_picks("{inline} {crossline} {s}"), "range from 0.0405 to 0.048.*Export them in ms"),
        (format_picks(LINES_ROW + " 1"), "4 columns and no header"),
        (format_picks(LINES_ROW) + "101 30x 44\n", "row 4, column second: '30x' is not a number"),
        (
            format_picks("{inline},{crossline},{ms}") + "101,,44\n",
            "row 4 has a time but no position",
        ),
        (
            "horizon,il,xl,z\n"
            + format_picks("a,{inline},{crossline},{ms}")
            + format_picks("b,{inline},{crossline},9"),
            "several horizons",
        ),
        ("101\t302\t980\n101\t303\t1,004\n", "row 2: 1.004 may mean 1004"),
        (
            "101 302 ca.40\n" + format_picks(LINES_ROW),
            "row 1, column time: 'ca.40' is not a number",
        ),
        ("no picks here\n", "contains no picks"),
    ],
)
def test_invalid_horizon_file_is_rejected(read_example_labels, tmp_path, text, message):
    (tmp_path / "top.txt").write_text(text)
    with pytest.raises(InputError, match=f"top.txt: .*{message}"):
        read_example_labels(tmp_path)


def test_later_picks_override_horizon_of_same_name(read_example_labels, tmp_path):
    for directory_name, picks in ("old", PICKS), ("new", [(101, 303, 100)]):
        (tmp_path / directory_name).mkdir()
        (tmp_path / directory_name / "top.txt").write_text(format_picks(LINES_ROW, picks))

    labels = read_example_labels(tmp_path / "old", tmp_path / "new")
    assert labels.max() == 1
    assert labels[1, 2].argmax() == 11
    assert labels[1, 3].argmax() == 25


@pytest.mark.parametrize("text", ["103 323 40", "CDP;TWT\n4;40"])
def test_oblique_line_matches_picks_by_line_or_trace_number(tmp_path, text):
    headers = [{189: 100 + index, 193: 320 + index} for index in range(60)]
    path = write_segy(tmp_path / "a.sgy", headers, [np.arange(64)] * 60)
    (tmp_path / "top.txt").write_text(text)

    survey, labels = seismic.read(path, tmp_path / "top.txt")
    labelled_traces = np.flatnonzero(labels.labelled_mask)
    assert survey.get_line_numbers(labelled_traces).tolist() == [[103, 323]]


def test_cdp_coordinates_are_not_read_as_crossline(tmp_path):
    (tmp_path / "top.csv").write_text("CDP_X,CDP_Y,TWT\n6050.5,7080.5,40\n")
    picks = read_picks(tmp_path / "top.csv")
    assert {name: values.tolist() for name, values in picks.items()} == {
        "x": [6050.5],
        "y": [7080.5],
        "time": [40],
    }
