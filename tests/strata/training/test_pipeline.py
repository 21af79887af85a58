"""The training pipeline on the local executor."""

import pytest

from fixtures.strata import SMALL_TAGGER
from lithoflow.errors import InputError
from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.strata import learn, read_site
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.model_selection import ModelSelection
from lithoflow.strata.training.pipeline import build_datasets, cross_validate_candidates

SMALL_RECURRENT = {"width": 16, "epochs": 25, "rate": 0.02}


def test_learn_scores_have_interval_and_are_calibrated(tagger_model):
    scores = tagger_model.scores
    assert scores["soundings_accuracy_low"] < scores["soundings_accuracy"]
    assert scores["soundings_accuracy"] < scores["soundings_accuracy_high"]
    assert scores["soundings_calibration_error"] < 0.06


@pytest.mark.parametrize(
    ("hole_kind", "section"),
    [
        *(("soundings", {"kind": kind, **SMALL_RECURRENT}) for kind in ("rnn", "lstm", "gru")),
        ("soundings", {"kind": "transformer", "width": 32, "epochs": 120}),
        *(("samples", {"kind": kind}) for kind in ("knn", "bayes", "tree", "forest", "svm", "mlp")),
        (
            "samples",
            {"kind": "knn", "distance_m": 300, "scaling": "range", "weights": {"depth": 3}},
        ),
    ],
)
def test_published_classifier_exceeds_majority_accuracy(cleaned_site, hole_kind, section):
    config = StrataTrainingConfig.parse({"folds": 2, hole_kind: section})
    selection = ModelSelection.from_site(cleaned_site, config)
    _, datasets = build_datasets(selection, LocalExecutor())

    results = cross_validate_candidates(
        selection, {hole_kind: datasets[hole_kind]}, LocalExecutor()
    )
    metrics = results[hole_kind].scores.metrics
    assert metrics["accuracy"] > metrics["majority_accuracy"] + 0.2


def test_learn_supports_single_bridge_soundings(synthetic_site):
    tables = synthetic_site.tables
    soundings = tables["soundings"].drop(columns="fs_kpa").rename(columns={"qc_mpa": "ps_mpa"})
    model = learn(read_site(soundings, tables["layers"]), folds=2, soundings=SMALL_TAGGER)
    assert model.scores["soundings_accuracy"] > 0.85


def test_learn_without_labels_suggests_classify(synthetic_site):
    with pytest.raises(InputError, match="strata classify"):
        learn(read_site(synthetic_site.tables["soundings"]))


def test_learn_requires_three_logged_holes(cleaned_site):
    with pytest.raises(InputError, match="requires 3 soundings"):
        learn(cleaned_site.select_holes(["CPT01", "CPT02"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": "1 soft clay,3 clay"}, "missing the stratum 2 silty sand"),
        ({"soundings": {"kind": "gruu"}}, "Did you mean gru"),
        ({"samples": {"widht": 3}}, "Did you mean width"),
    ],
)
def test_learn_rejects_invalid_settings(cleaned_site, settings, message):
    with pytest.raises(InputError, match=message):
        learn(cleaned_site, **settings)
