import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.seismic.data.label_reader import LabelReadOptions, list_label_files
from lithoflow.seismic.data.labelled_surveys import open_labelled_surveys


def test_section_directory_matches_label_files_by_name(tmp_path):
    data_directory = tmp_path / "data"
    label_directory = tmp_path / "labels"
    data_directory.mkdir()
    label_directory.mkdir()
    for name in "a", "b", "c", "f3_inline_7":
        np.save(data_directory / name, np.eye(4))
    for name, class_value in ("a_mask", 1), ("B", 2), ("IL7", 3):
        np.save(label_directory / name, class_value * np.eye(4))

    label_paths = list_label_files([str(label_directory)])
    surveys = open_labelled_surveys(data_directory, label_paths, LabelReadOptions())
    assert [labels.classes for _, labels in surveys] == [[0, 1], [0, 2], [], [0, 3]]

    np.save(tmp_path / "d.npy", np.eye(4))
    with pytest.raises(InputError, match=r"d\.npy: does not match exactly one section"):
        open_labelled_surveys(data_directory, [tmp_path / "d.npy"], LabelReadOptions())


def test_single_section_uses_only_matching_label_file(tmp_path):
    for name, value in ("inline_1", 5), ("mask_il1", 1), ("mask_il2", 2):
        np.save(tmp_path / name, value * np.eye(4))
    section_path = tmp_path / "inline_1.npy"
    label_paths = list_label_files([f"{tmp_path}/mask*"])

    (section,) = open_labelled_surveys(section_path, label_paths, LabelReadOptions())
    assert section.labels.classes == [0, 1]
    with pytest.raises(InputError, match="no label file matches its name"):
        open_labelled_surveys(section_path, label_paths[1:], LabelReadOptions())
