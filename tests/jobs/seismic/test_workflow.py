from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import mlflow
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import jaccard_score, roc_auc_score

from helpers import evaluate_registered_model, load_registered_predictor, run_recipe
from lithoflow import seismic
from lithoflow.errors import InputError
from lithoflow.runtime.tracking.client import tracking_uri
from lithoflow.seismic.synthetic import generate_faulted_survey
from lithoflow.threads import limit_threads

TEST_LINE_ROW = 35  # inline 135, which the session's training run holds out


def format_network_overrides(network):
    return [f"network.{key}={value}" for key, value in network.items()]


def test_run_metrics_match_prediction_of_test_line(
    seismic_training_result, seismic_example_directory
):
    predictor = load_registered_predictor("facies")
    prediction = predictor.predict_file(seismic_example_directory / "survey.sgy", {})
    true_classes = np.load(seismic_example_directory / "truth.npy")[TEST_LINE_ROW].ravel()
    predicted_classes = prediction["classes"][TEST_LINE_ROW].ravel()
    entropy = prediction["entropy"][TEST_LINE_ROW].ravel()

    metrics = seismic_training_result["metrics"]
    expected_miou = jaccard_score(true_classes, predicted_classes, average="macro")
    expected_auroc = roc_auc_score(true_classes != predicted_classes, entropy)
    assert metrics["test_miou"] == pytest.approx(expected_miou)
    assert metrics["test_entropy_auroc"] == pytest.approx(expected_auroc)
    assert metrics["test_miou"] > 0.88
    assert metrics["test_depth_alone_miou"] < 0.75


def test_run_report_shows_slices_and_suggested_lines(seismic_training_result):
    report = Path(url2pathname(urlparse(seismic_training_result["report"]).path)).read_text()
    for text in "inline_135, with test", "Time slice", "Label next":
        assert text in report


def test_learn_and_recipe_give_same_metrics(cluster, seismic_example_directory):
    survey_path = seismic_example_directory / "survey.sgy"
    label_directory = seismic_example_directory / "labels"
    network = {"filters": 4, "steps": 20, "epochs": 2, "rate": 0.02}
    result = run_recipe(
        "seismic/default",
        "name=facies-parity",
        f"data={survey_path}",
        f"labels={label_directory}",
        "test=IL135",
        "seed=3",
        "cpus_per_worker=1",
        *format_network_overrides(network),
    )

    # The thread count changes the order of summation, and training amplifies the rounding.
    with limit_threads(1):
        labelled_survey = seismic.read(survey_path, label_directory)
        model = seismic.learn(labelled_survey, test="IL135", seed=3, network=network)
    assert "test_miou" in model.scores
    assert model.scores == pytest.approx(result["metrics"], abs=1e-3)


def test_mlflow_pyfunc_matches_predictor(seismic_training_result, seismic_example_directory):
    mlflow.set_tracking_uri(tracking_uri())
    pyfunc_model = mlflow.pyfunc.load_model(seismic_training_result["model"])
    assert "entropy" in pyfunc_model.metadata.get_output_schema().input_names()

    section = seismic.open_survey(seismic_example_directory / "survey.sgy").read()[3].T
    (classes,) = pyfunc_model.predict(section[None])["classes"]
    assert_array_equal(classes, load_registered_predictor("facies").predict(section, {})["classes"])


def test_evaluate_scores_new_labels_and_warns_of_training_lines(
    seismic_training_result, seismic_example_directory
):
    def evaluate_on(label_name):
        return evaluate_registered_model(
            "facies",
            f"data={seismic_example_directory}/survey.sgy",
            f"labels={seismic_example_directory}/{label_name}",
        )

    test_line_result = evaluate_on("labels/inline_135.npy")
    expected_miou = seismic_training_result["metrics"]["test_miou"]
    assert test_line_result["metrics"]["miou"] == pytest.approx(expected_miou, abs=1e-3)
    assert len(test_line_result["notes"]) == 1

    volume_result = evaluate_on("truth.npy")
    assert "5 of 160 evaluated lines" in volume_result["notes"][1]


@pytest.mark.slow
def test_fine_tuning_keeps_architecture_and_adds_class(
    seismic_training_result, seismic_example_directory, tmp_path
):
    new_class = 20
    amplitudes = seismic.open_survey(seismic_example_directory / "survey.sgy").read()
    labels = np.load(seismic_example_directory / "truth.npy")
    labels[..., 58:] = new_class
    for directory_name, volume in ("data", amplitudes), ("labels", labels):
        (tmp_path / directory_name).mkdir()
        for row in 10, 30, 50:
            np.save(tmp_path / directory_name / f"line{row}.npy", volume[row].T)

    result = run_recipe(
        "seismic/default",
        "name=corrected",
        "init=facies",
        f"data={tmp_path}/data",
        f"labels={tmp_path}/labels",
        "test=line30",
        "cpus_per_worker=1",
        *format_network_overrides({"epochs": 3, "steps": 150, "rate": 0.02}),
    )
    predictor = load_registered_predictor("corrected")
    assert predictor.model.architecture.filters == 8
    assert result["metrics"]["test_accuracy"] > 0.88
    last_sample_classes = predictor.predict(amplitudes[20].T, {})["classes"][-1]
    assert np.mean(last_sample_classes == new_class) > 0.8


@pytest.mark.slow
def test_published_recipe_reads_f3_benchmark_layout(cluster, tmp_path):
    survey, labels = generate_faulted_survey((60, 50, 40), seed=0)
    amplitudes = survey.read().astype(float)
    classes = labels.read_block(survey.full_block).astype(np.uint8)
    slices_by_stem = {
        "train/train": np.s_[15:, :38],
        "test_once/test1": np.s_[:15, :38],
        "test_once/test2": np.s_[:, 38:],
    }
    for stem, slices in slices_by_stem.items():
        (tmp_path / stem).parent.mkdir(exist_ok=True)
        np.save(tmp_path / f"{stem}_seismic.npy", amplitudes[slices])
        np.save(tmp_path / f"{stem}_labels.npy", classes[slices])

    network = {"filters": 4, "window": 32, "batch": 4, "rate": 0.01, "steps": 60, "epochs": 3}
    result = run_recipe(
        "seismic/published",
        f"data={tmp_path}",
        "dice=0,0.1",
        "search_epochs=1",
        "lines=40",
        "gpus_per_worker=0",
        "cpus_per_worker=1",
        *format_network_overrides(network),
    )
    assert [row["traces"] for row in result["scores"]] == ["validation", "test1", "test2"]
    assert result["metrics"]["test1_accuracy"] > 2 / 6


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ([], "none of its traces has a label"),
        (["labels={}/labels", "inlines=1:9"], "inlines range from 100 to 169"),
        (["labels={}/labels", "test=il111", "inlines=120:"], "test lines are outside the limits"),
        (["labels={}/labels", "output={}/labels"], "exists already"),
    ],
)
def test_run_rejects_invalid_input_before_training(seismic_example_directory, templates, message):
    overrides = [
        template.format(seismic_example_directory)
        for template in ["data={}/survey.sgy", *templates]
    ]
    with pytest.raises(InputError, match=message):
        run_recipe("seismic/default", *overrides)
