"""Measuring areas in synthetic videos."""

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.fracture import generated_test, measure
from lithoflow.fracture.data.video_options import VideoOptions
from lithoflow.fracture.data.video_reader import Frame, read_frames
from lithoflow.fracture.processing.areas import Areas
from lithoflow.fracture.synthetic.experiment import FACE_SIZE

EXPERIMENT = generated_test(seconds=50, height=360, fps=1)
OPENED_FRACTION_COLUMN = 2


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    return EXPERIMENT.write(tmp_path_factory.mktemp("video"))


def measure_opened_fraction(frames):
    return Areas.from_frames(frames, VideoOptions()).series[:, OPENED_FRACTION_COLUMN]


@pytest.mark.parametrize("use_picks", [True, False])
def test_measure_matches_true_masks(video_path, use_picks):
    picks = str(video_path.with_suffix(".picks.csv")) if use_picks else None
    areas = measure(video_path, picks=picks)
    table = areas.table(FACE_SIZE)
    expected = EXPERIMENT.compute_areas(areas.time_s)
    _, initiation_s, peak_s, _ = EXPERIMENT.stage_ends_s

    errors = (table[expected.columns] / expected - 1).abs()
    assert errors.pop("crack_mm2")[areas.time_s > peak_s].mean() < 0.1
    assert errors.to_numpy().mean() < 0.03
    assert np.allclose(table[expected.columns].sum(axis=1), 5000, atol=1)

    # Biotite is dark too, but must not count as a crack.
    assert not table["crack_length_mm"][areas.time_s < initiation_s].any()
    assert table["crack_mm2"][0] == pytest.approx(expected["crack_mm2"][0], rel=0.4)


def test_crack_is_measured_despite_shift_and_brightness_change():
    intact = next(EXPERIMENT.render_frames())
    corners = EXPERIMENT.compute_corners()
    left, top = corners[0].astype(int)
    pixel_mm = 100 / np.hypot(*(corners[3] - corners[0]))

    cracked = intact.copy()
    cracked[top + 50 : top + 200, left + 60 : left + 63] = 16
    shifted = (0.7 * np.roll(cracked, (14, -20), (0, 1))).astype("u1")
    frames = map(Frame, range(6), [intact] * 5 + [shifted], strict=True)
    options = VideoOptions(corners=corners[::-1].ravel().tolist())

    last_row = Areas.from_frames(frames, options).table(FACE_SIZE).iloc[-1]

    assert last_row["crack_mm2"] == pytest.approx(150 * 3 * pixel_mm**2, rel=0.1)
    assert last_row["crack_length_mm"] == pytest.approx(150 * pixel_mm, rel=0.1)


@pytest.mark.parametrize(
    "transform",
    [lambda grey: np.roll(grey, 70, 1), lambda grey: 255 * (grey / 255) ** 1.3],
    ids=["large_shift", "gamma"],
)
def test_crack_area_is_invariant_to_camera_change(video_path, transform):
    frames = list(read_frames(video_path))
    transformed = [Frame(time_s, transform(grey).astype("u1")) for time_s, grey in frames[7:]]

    opened_fraction = measure_opened_fraction(frames[:7] + transformed)

    assert opened_fraction == pytest.approx(measure_opened_fraction(frames), rel=0.15, abs=0.001)


def test_occluded_and_black_frames_add_no_crack_area(video_path):
    frames = list(read_frames(video_path))
    expected = measure_opened_fraction(frames)
    x, y = EXPERIMENT.compute_corners().mean(axis=0).astype(int)
    frames[6].grey[y - 30 : y + 30, x:] = 170
    frames[7].grey[:] = 0

    areas = Areas.from_frames(frames, VideoOptions())

    assert list(np.flatnonzero(~areas.in_view)) == [6, 7]
    assert areas.series[:, OPENED_FRACTION_COLUMN] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("quartz,2,2,0", "row 14, at 2,2, is outside the specimen"),
        ("crack,300,100,999", "row 14 is later than the last frame"),
        ("quartz,300,,0", "row 14 needs"),
    ],
)
def test_measure_reports_row_of_invalid_pick(video_path, tmp_path, row, message):
    picks_path = tmp_path / "picks.csv"
    picks_path.write_text(video_path.with_suffix(".picks.csv").read_text() + row)
    with pytest.raises(InputError, match=message):
        measure(video_path, every_s=10, picks=str(picks_path))


def test_table_columns_are_named_by_picks(video_path, tmp_path):
    text = video_path.with_suffix(".picks.csv").read_text()
    picks_path = tmp_path / "picks.csv"
    picks_path.write_text(text.replace("biotite", "Dark mica").replace("crack", "Cracks"))

    table = measure(video_path, every_s=1, picks=str(picks_path)).table(FACE_SIZE)

    assert list(table)[1:5] == ["cracks_mm2", "dark_mica_mm2", "quartz_mm2", "feldspar_mm2"]


def test_measure_rejects_size_with_wrong_aspect_ratio(video_path):
    with pytest.raises(InputError, match="width by height"):
        measure(video_path, size="100x50mm")


@pytest.mark.parametrize(("mean", "std"), [(0, 0), (90, 3)])
def test_frame_without_specimen_is_rejected(mean, std):
    grey = np.random.default_rng(0).normal(mean, std, (200, 300)).astype("u1")
    with pytest.raises(InputError, match="corners"):
        Areas.from_frames([Frame(0, grey)], VideoOptions())
