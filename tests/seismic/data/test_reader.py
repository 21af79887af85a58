"""Each sample of CUBE encodes its own indices, so a wrong axis or order changes the values."""

import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from fixtures.seismic import write_segy
from helpers import run_cli_expecting_error, run_cli_json
from lithoflow.arithmetic import ceil_div
from lithoflow.errors import InputError
from lithoflow.seismic import open_sections, open_survey

CUBE = np.fromfunction(
    lambda row, column, sample: 1000 * row + 100 * column + sample + 1, (4, 6, 7), dtype=np.float32
)
CELLS = list(product(range(4), range(6)))

# One-based byte positions of trace header fields.
CDP = 21
TRACE_ID = 29
OFFSET = 37
DELAY = 109
INLINE = 189
CROSSLINE = 193

FILE_HEADER_SIZE = 3600
TRACE_HEADER_SIZE = 240
TRACE_SIZE = TRACE_HEADER_SIZE + 7 * 4
FILE_SIZE = FILE_HEADER_SIZE + len(CELLS) * TRACE_SIZE


def make_standard_header(row, column):
    return {INLINE: 110 + 2 * row, CROSSLINE: 875 + column}


def write_cube(path, cells=CELLS, make_header=make_standard_header, **options):
    """Write the traces of CUBE at ``cells``, sampled every 2 ms from 100 ms."""
    headers = [{DELAY: 100} | make_header(row, column) for row, column in cells]
    traces = [CUBE[row % 4, column % 6] for row, column in cells]
    return write_segy(path, headers, traces, interval_ms=2, **options)


def write_truncated_cube(path, size):
    contents = write_cube(path).read_bytes()
    assert len(contents) == FILE_SIZE
    path.write_bytes(contents[:size])
    return path


@given(
    cells=st.permutations(CELLS),
    max_missing_count=st.integers(0, 8),
    format_code=st.sampled_from([1, 2, 3, 5]),
    byte_order=st.sampled_from(["big", "little"]),
)
def test_open_survey_reads_any_trace_order_outline_and_format(
    tmp_path_factory, cells, max_missing_count, format_code, byte_order
):
    cells_that_define_grid = {(0, 0), (1, 1), (3, 5)}
    missing_cells = set(cells[:max_missing_count]) - cells_that_define_grid
    path = write_cube(
        tmp_path_factory.mktemp("segy") / "A.SGY",
        [cell for cell in cells if cell not in missing_cells],
        format_code=format_code,
        byte_order=byte_order,
    )
    expected = CUBE.copy()
    for cell in missing_cells:
        expected[cell] = 0

    survey = pickle.loads(pickle.dumps(open_survey(path)))
    assert_array_equal(survey.read(), expected)
    assert_array_equal(survey.read(slice(1, 3), slice(2, 5)), expected[1:3, 2:5])
    assert survey.inlines.tolist() == [110, 112, 114, 116]
    assert survey.times_ms.tolist() == list(range(100, 114, 2))
    assert survey.summary()["dead_traces"] == len(missing_cells)


def test_open_survey_reads_dead_traces_as_zero(tmp_path):
    def make_header(row, column):
        return make_standard_header(row, column) | {TRACE_ID: 2 if column == 2 else 1}

    expected = CUBE.copy()
    expected[:, 2] = 0
    path = write_cube(tmp_path / "a.sgy", make_header=make_header)
    assert_array_equal(open_survey(path).read(), expected)


def test_open_survey_ignores_headers_of_unnumbered_dead_traces(tmp_path):
    dead_headers = [{TRACE_ID: 2}] * 2
    live_headers = [
        {INLINE: inline, CROSSLINE: crossline, DELAY: 100}
        for inline, crossline in product((5, 6), (7, 8))
    ]
    path = write_segy(tmp_path / "a.sgy", dead_headers + live_headers, [np.arange(64)] * 6)

    survey = open_survey(path)
    assert survey.shape == (2, 2, 64)
    assert survey.time_range_ms == (100, 352)
    assert (survey.read() == np.arange(64)).all()


@pytest.mark.parametrize("has_trace_counter", [False, True])
def test_open_survey_suggests_and_accepts_other_header_bytes(tmp_path, has_trace_counter):
    def make_header(row, column):
        trace_number = 6 * row + column + 1
        crossline_field = trace_number if has_trace_counter else 0
        return {9: 5 + row, 13: 20 + column, CDP: trace_number, CROSSLINE: crossline_field}

    path = write_cube(tmp_path / "a.sgy", make_header=make_header)
    with pytest.raises(InputError, match=r"4x6.*--inline-byte 9 --crossline-byte 13"):
        open_survey(path)
    assert_array_equal(open_survey(path, inline_byte=9, crossline_byte=13).read(), CUBE)


def test_open_survey_reads_line_numbers_between_standard_fields(tmp_path):
    path = write_cube(tmp_path / "a.sgy", make_header=lambda row, column: {CDP: column})
    inlines = np.repeat(np.arange(70_000, 70_004), 6).astype(">i4")
    records = np.memmap(path, np.uint8, offset=FILE_HEADER_SIZE).reshape(len(CELLS), TRACE_SIZE)
    records[:, 220:224] = inlines[:, None].view(np.uint8)

    survey = open_survey(path, inline_byte=221, crossline_byte=CDP)
    assert survey.inlines[0] == 70_000
    assert survey.shape == CUBE.shape


@pytest.mark.parametrize(
    ("make_header", "first_trace_number"),
    [
        (lambda row, column: {CDP: 500 + column}, 500),
        (lambda row, column: {CDP: 500 + column, OFFSET: 25 * column}, 500),
        (lambda row, column: {INLINE: 7, CROSSLINE: 300 + column}, 300),
        (lambda row, column: {INLINE: 7, CROSSLINE: 1 + column}, 1),
        (lambda row, column: {INLINE: 200 - column // 2, CROSSLINE: 300 + column}, 1),
    ],
    ids=["cdp", "cdp_with_offsets", "inline", "inline_from_1", "oblique"],
)
def test_open_survey_reads_2d_line_as_one_inline(tmp_path, make_header, first_trace_number):
    cells = [(0, column) for column in range(60)]
    survey = open_survey(write_cube(tmp_path / "a.sgy", cells, make_header))
    assert_array_equal(survey.read(), np.tile(CUBE[:1], (1, 10, 1)))
    assert survey.crosslines[0] == first_trace_number


@pytest.mark.parametrize(
    ("make_header", "message"),
    [
        (lambda row, column: {INLINE: row // 2, CROSSLINE: column, OFFSET: row % 2}, "is prestack"),
        (
            lambda row, column: {INLINE: row // 2, CROSSLINE: column},
            "bytes 189 and 193, where the line numbers are duplicated",
        ),
        (
            lambda row, column: {INLINE: row * 10**8 + column, CROSSLINE: column**5},
            "duplicated or scattered",
        ),
        (lambda row, column: {}, "no grid.*line numbers are constant"),
        (
            lambda row, column: make_standard_header(row, column) | {DELAY: column},
            "start at different times",
        ),
    ],
)
def test_open_survey_rejects_file_without_stacked_grid(tmp_path, make_header, message):
    with pytest.raises(InputError, match=f"a.sgy: .*{message}"):
        open_survey(write_cube(tmp_path / "a.sgy", make_header=make_header))


@pytest.mark.parametrize("size", [0, 1, 3200, 3599, 3600, 3601, 3840])
def test_open_survey_rejects_file_truncated_before_first_sample(tmp_path, size):
    path = write_truncated_cube(tmp_path / "a.sgy", size)
    with pytest.raises(InputError, match=f"a.sgy: contains no traces: it has {size} bytes"):
        open_survey(path)


@given(trace_count=st.integers(0, len(CELLS) - 1), extra_bytes=st.integers(1, TRACE_SIZE - 1))
def test_open_survey_rejects_file_truncated_within_trace(
    tmp_path_factory, trace_count, extra_bytes
):
    if trace_count == 0:
        extra_bytes = max(extra_bytes, TRACE_HEADER_SIZE + 1)
    size = FILE_HEADER_SIZE + trace_count * TRACE_SIZE + extra_bytes
    path = write_truncated_cube(tmp_path_factory.mktemp("segy") / "a.sgy", size)
    with pytest.raises(InputError, match=r"a\.sgy: cannot be read, and may be truncated"):
        open_survey(path)


@pytest.mark.parametrize("trace_count", range(1, len(CELLS)))
def test_open_survey_reads_remaining_traces_of_file_truncated_between_traces(tmp_path, trace_count):
    """SEG-Y does not store its trace count, so such a file is a valid, smaller survey."""
    path = write_truncated_cube(tmp_path / "a.sgy", FILE_HEADER_SIZE + trace_count * TRACE_SIZE)
    expected = CUBE.copy()
    expected.reshape(len(CELLS), -1)[trace_count:] = 0
    expected = expected[: ceil_div(trace_count, 6), : min(trace_count, 6)]
    assert_array_equal(open_survey(path).read(), expected, strict=True)


@given(offset=st.integers(3200, 3900), byte=st.integers(0, 255))
def test_open_survey_raises_only_input_error_for_corrupt_header(tmp_path_factory, offset, byte):
    """Most header bytes are unused, so the file may stay readable."""
    path = write_cube(tmp_path_factory.mktemp("segy") / "a.sgy")
    contents = bytearray(path.read_bytes())
    contents[offset] = byte
    path.write_bytes(contents)

    message = None
    try:
        open_survey(path).summary()
    except InputError as error:
        message = str(error)
    assert message is None or message.startswith(f"{path}: ")


def test_open_survey_reads_nan_in_npy_as_zero(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(np.where(CUBE < 100, np.nan, CUBE)))
    assert_array_equal(open_survey(tmp_path / "a.npy").read(), np.where(CUBE < 100, 0, CUBE))


def test_open_survey_rejects_1d_npy(tmp_path):
    np.save(tmp_path / "a.npy", CUBE[0, 0])
    with pytest.raises(InputError, match=r"shape \(7,\)"):
        open_survey(tmp_path / "a.npy")


def test_open_sections_takes_axis_and_line_number_from_file_name(tmp_path):
    np.save(tmp_path / "inline_10.npy", CUBE[1].T)
    Image.fromarray(CUBE[2].T.astype(np.uint16)).save(tmp_path / "inline_9.png")
    assert run_cli_json("seismic", "info", tmp_path)["shape"] == [2, 6, 7]

    np.save(tmp_path / "XL-380.npy", CUBE[:, 3].T)
    (tmp_path / "notes.txt").touch()
    inline_9, inline_10, crossline_380 = open_sections(tmp_path).values()
    assert inline_9.inlines.tolist() == [9]
    assert inline_10.inlines.tolist() == [10]
    assert crossline_380.crosslines.tolist() == [380]
    assert_array_equal(inline_9.read(), CUBE[2:3])
    assert_array_equal(crossline_380.read(), CUBE[:, 3:4])
    assert run_cli_json("seismic", "info", tmp_path)["shape"] is None


def test_info_command_describes_file_or_reports_error(tmp_path):
    summary = run_cli_json("seismic", "info", write_cube(tmp_path / "a.sgy"))
    assert summary["shape"] == [4, 6, 7]
    assert summary["amplitude_sum"] == CUBE.sum()
    assert summary["inlines"] == {"first": 110, "last": 116, "step": 2}
    assert "none.sgy: no such file" in run_cli_expecting_error("seismic", "info", "none.sgy")


def open_public_segy(public_data, name):
    return open_survey(public_data / f"seismic/segy/{name}.sgy")


@pytest.mark.parametrize(
    "name", ["f3-lsb", "Format1msb", "Format2msb", "Format5msb", "f3-crossline-sorted"]
)
def test_open_survey_reads_every_encoding_of_f3_crop(public_data, name):
    reference = open_public_segy(public_data, "f3")
    assert reference.shape == (23, 18, 75)
    assert reference.read().sum(dtype=float) == 780251

    survey = open_public_segy(public_data, name)
    assert_array_equal(survey.read(), reference.read())
    assert_array_equal(survey.times_ms, np.arange(4, 301, 4))


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("Format8msb", "amplitude_sum", -19749),
        ("stanzas-known-count", "amplitude_sum", pytest.approx(52.92, abs=0.001)),
        ("delay-scalar", "times_ms", {"first": 1000, "last": 2000, "step": 4}),
    ],
)
def test_summary_of_public_segy(public_data, name, key, expected):
    assert open_public_segy(public_data, name).summary()[key] == expected


@pytest.mark.parametrize(
    ("name", "message"), [("small-ps", "prestack"), ("shot-gather", "prestack|no grid")]
)
def test_open_survey_rejects_public_prestack_files(public_data, name, message):
    with pytest.raises(InputError, match=message):
        open_public_segy(public_data, name)
