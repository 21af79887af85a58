from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fixtures.seismic import write_segy
from lithoflow.errors import InputError


def test_label_sections_are_mapped_to_named_lines(read_example_labels, seismic_example_directory):
    truth = np.load(seismic_example_directory / "truth.npy")
    labels = read_example_labels(seismic_example_directory / "labels")
    is_labelled = labels >= 0
    assert np.flatnonzero(is_labelled.all(axis=(1, 2))).tolist() == [11, 35, 58]
    assert_array_equal(labels[is_labelled], truth[is_labelled])


def test_palette_section_overrides_volume(read_example_labels, seismic_example_directory, tmp_path):
    section = Image.new("P", (70, 64), 255)
    section.putpalette(np.random.default_rng(0).bytes(768))
    section.paste(7, (10, 20, 30, 25))
    section.save(tmp_path / "XL_305.png")

    volume_path = seismic_example_directory / "truth.npy"
    expected = np.load(volume_path)
    expected[10:30, 5, 20:25] = 7
    assert_array_equal(read_example_labels(tmp_path, volume_path, unlabelled=255), expected)


@pytest.mark.parametrize(
    ("file_name", "array", "message"),
    [
        ("mine.npy", np.eye(64, 90), "Name it like inline_241"),
        ("inline_101.npy", np.eye(90, 64), "with time increasing downwards"),
        ("inline_101.npy", np.eye(60, 90), "has 60 samples"),
        ("inline_7.npy", np.eye(64, 90), "is outside survey.sgy"),
        ("inline_101.npy", np.eye(64, 90) / 2, "contains the value 0.5"),
        (
            "inline_101.npy",
            np.eye(64, 90),
            "29% of its traces contain only the value 0.*unlabelled=0",
        ),
        ("inline_101.npy", np.arange(64 * 90).reshape(64, 90), "5760 distinct values"),
    ],
)
def test_invalid_label_section_is_rejected(
    read_example_labels, tmp_path, file_name, array, message
):
    np.save(tmp_path / file_name, array)
    with pytest.raises(InputError, match=message):
        read_example_labels(tmp_path)


@pytest.mark.parametrize(
    "line_numbers",
    [
        [(100 + index, 320 + index) for index in range(60)],
        list(product((100, 101, 169), range(300, 390))),
    ],
    ids=["oblique", "sparse"],
)
def test_segy_labels_are_mapped_by_line_numbers(read_example_labels, tmp_path, line_numbers):
    headers = [{189: inline, 193: crossline} for inline, crossline in line_numbers]
    path = write_segy(tmp_path / "a.sgy", headers, [np.arange(64) > 9] * len(headers))

    labels = read_example_labels(path)
    labelled_cells = np.argwhere(labels[..., -1] == 1)
    assert_array_equal(labelled_cells + np.array([100, 300]), line_numbers)
