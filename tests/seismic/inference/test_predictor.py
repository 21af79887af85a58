from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fixtures.seismic import EXAMPLE_SHAPE
from helpers import load_registered_predictor
from lithoflow.errors import InputError
from lithoflow.ml.executor import map_batches_serially
from lithoflow.seismic import Survey, open_survey
from lithoflow.seismic.inference.predictor import SeismicPredictor
from lithoflow.seismic.models import model
from lithoflow.seismic.synthetic import generate_faulted_survey


@pytest.fixture(scope="module")
def predictor(seismic_training_result):
    return load_registered_predictor("facies")


@pytest.fixture(scope="module")
def survey_path(seismic_example_directory):
    return seismic_example_directory / "survey.sgy"


@pytest.fixture(scope="module")
def volume(survey_path):
    return open_survey(survey_path).read()


@pytest.fixture(scope="module")
def true_classes(seismic_example_directory):
    return np.load(seismic_example_directory / "truth.npy")


@pytest.fixture(scope="module")
def volume_prediction(predictor, volume):
    return predictor.predict(volume, {})


def test_predict_is_accurate_with_high_entropy_at_errors(volume_prediction, true_classes):
    is_error = volume_prediction["classes"] != true_classes
    entropy = volume_prediction["entropy"]
    assert is_error.mean() < 0.05
    assert entropy[is_error].mean() > 4 * entropy.mean()


def test_fusing_both_directions_reduces_errors(predictor, volume, volume_prediction, true_classes):
    inline_classes = np.array([predictor.predict(inline.T, {})["classes"].T for inline in volume])
    fused_error_rate = np.mean(volume_prediction["classes"] != true_classes)
    assert fused_error_rate < np.mean(inline_classes != true_classes)


def test_predict_is_independent_of_block_size(predictor, monkeypatch):
    volume = generate_faulted_survey((140, 130, 64), seed=1).survey.read()
    volume[60:70, 50:80] = 0
    expected = predictor.predict(volume, {})

    monkeypatch.setattr(model, "_MAX_FUSION_BUFFER_BYTES", 1)
    assert len(predictor.model.split_into_blocks(Survey.from_array(volume))) == 9
    actual = predictor.predict(volume, {})
    assert np.mean(actual["classes"] != expected["classes"]) < 1e-4
    assert_allclose(actual["entropy"], expected["entropy"], atol=0.05)


def test_predict_skips_dead_traces_and_ignores_amplitude_scale(predictor, volume):
    section = volume[20].T.copy()
    section[:, 70:] = 0
    classes = predictor.predict(section, {})["classes"]
    assert (classes[:, 70:] == -1).all()
    for rescaled_section in section * 64 + 128, section * 1e25, section * 1e-20:
        assert np.mean(classes == predictor.predict(rescaled_section, {})["classes"]) > 0.998


def test_predict_applies_limits_and_keeps_labels_outside_them(
    predictor, survey_path, volume_prediction, tmp_path
):
    picks = [
        f"{inline} {crossline} {20 + inline - 100}\n"
        for inline, crossline in product(range(100, 170), range(300, 380))
    ]
    (tmp_path / "top.txt").write_text("".join(picks))
    crossline_labels = np.full((64, 70), -1)
    crossline_labels[30:40] = 9
    np.save(tmp_path / "xline_389.npy", crossline_labels)
    settings = {
        "inlines": "110-120",
        "times": ":200",
        "top": str(tmp_path / "top.txt"),
        "labels": f"{tmp_path}/*.npy",
    }
    prediction = predictor.predict_file(survey_path, settings)

    rows, columns, samples = np.indices(EXAMPLE_SHAPE)
    times_ms = 4 * samples
    is_in_region = (rows >= 10) & (rows <= 20) & (columns < 80)
    is_in_region &= (times_ms >= 20 + rows) & (times_ms <= 200)
    expected = np.where(is_in_region, volume_prediction["classes"], -1)
    expected[:, 89] = crossline_labels.T
    assert_array_equal(prediction["classes"] == -1, expected == -1)
    assert np.mean(prediction["classes"] != expected) < 1e-4
    assert not prediction["entropy"][~is_in_region].any()


def test_predict_rejects_different_time_axis(predictor, survey_path):
    with pytest.raises(InputError, match="has 50 samples; expected 64 samples"):
        predictor.predict(np.eye(50), {})

    metadata = predictor.model.metadata.model_copy(update={"times_ms": (0, 126)})
    other_predictor = SeismicPredictor(replace(predictor.model, metadata=metadata))
    with pytest.raises(InputError, match=r"from 0 to 252 ms.*from 0 to 126 ms"):
        other_predictor.predict_file(survey_path, {})


def test_export_writes_one_file_per_section_of_directory(predictor, volume, tmp_path):
    sections = {"xline_3.npy": volume[:, 3].T, "short.npy": volume[5, :9].T}
    (tmp_path / "in").mkdir()
    for file_name, section in sections.items():
        np.save(tmp_path / "in" / file_name, section)

    predictor.export(tmp_path / "in", {}, tmp_path / "out")
    for file_name, section in sections.items():
        expected = predictor.predict(section, {})
        for key in "classes", "entropy":
            assert_array_equal(np.load(tmp_path / "out" / key / file_name), expected[key])


def test_interrupted_export_leaves_no_files(predictor, tmp_path):
    def map_first_item_then_interrupt(job):
        yield next(map_batches_serially(job))
        raise KeyboardInterrupt

    (tmp_path / "in").mkdir()
    for name in "a", "b":
        np.save(tmp_path / "in" / name, np.eye(64))
    with pytest.raises(KeyboardInterrupt):
        predictor.export(tmp_path / "in", {}, tmp_path / "out", map_first_item_then_interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_export_rejects_existing_output(predictor, survey_path):
    for output in survey_path, survey_path.with_name("labels"):
        with pytest.raises(InputError, match="exists already"):
            predictor.export(survey_path, {}, output)


def test_predict_files_writes_all_inputs_or_none(predictor, tmp_path):
    for name, sample_count in ("a", 64), ("b", 64), ("short", 50):
        np.save(tmp_path / name, np.eye(sample_count))
    first_path, second_path, short_path = sorted(tmp_path.iterdir())

    with pytest.raises(InputError, match="has 50 samples"):
        predictor.predict_files([first_path, short_path], {}, tmp_path / "out")
    result = predictor.predict_files([first_path, second_path], {}, tmp_path / "out")
    shapes = [np.load(row["classes_path"]).shape for row in result["predictions"]]
    assert shapes == [(64, 64), (64, 64)]
