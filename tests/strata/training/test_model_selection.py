"""The data that training may use, and fine-tuning."""

import numpy as np
import pytest

from fixtures.strata import SMALL_TAGGER
from lithoflow.strata import clean, read_site
from lithoflow.strata.processing.layers import overlay_layers
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.model_selection import ModelSelection


def build_dataset(selection, hole_kind):
    logs = selection.build_logs(hole_kind, selection.hole_ids[hole_kind])
    return selection.build_dataset(hole_kind, logs)


@pytest.mark.parametrize("hole_kind", ["soundings", "samples"])
def test_fold_prediction_is_independent_of_its_labels(synthetic_site, cleaned_site, hole_kind):
    order = sorted(set(synthetic_site.truth["label"]))
    config = StrataTrainingConfig.parse(
        {"folds": 2, hole_kind: SMALL_TAGGER | {"steps": 10}, "order": order}
    )

    def predict_first_fold(site):
        selection = ModelSelection.from_site(site, config)
        dataset = build_dataset(selection, hole_kind)
        probabilities = dataset.predict_fold(selection.candidates[hole_kind][0], seed=0, fold=0)
        return dataset.get_test_logs(0)[0].hole_id, probabilities

    hole_id, expected = predict_first_fold(cleaned_site)
    layers = synthetic_site.tables["layers"].copy()
    layers.loc[layers["hole_id"] == hole_id, "label"] = "3 clay"
    relabelled = synthetic_site._replace(tables=synthetic_site.tables | {"layers": layers})

    _, actual = predict_first_fold(clean(relabelled.to_site()))
    assert np.array_equal(actual, expected)


def test_fine_tuning_keeps_parent_weights_and_appends_stratum(tagger_model, synthetic_site):
    parent = tagger_model.predictor.model
    replacements = {"label": {"4 silt": "new", "3 clay": "3 CLAY"}}
    layers = synthetic_site.tables["layers"].replace(replacements)
    site = clean(read_site(synthetic_site.tables["soundings"], layers))
    config = StrataTrainingConfig.parse({"soundings": {"steps": 10, "rate": 1e-9}})

    selection = ModelSelection.from_site(site, config, parent)
    assert selection.stratigraphy.strata == [*parent.strata, "new"]

    arrays = build_dataset(selection, "soundings").fit(selection.candidates["soundings"][0], seed=0)
    key = "network.0.classify.weight"
    assert arrays[key][:4] == pytest.approx(parent.classifiers["soundings"].arrays[key], abs=1e-6)


def test_layers_with_confidence_are_not_training_labels(tagger_model, synthetic_site, cleaned_site):
    predicted = tagger_model.predictor.model.predict_layers(cleaned_site)
    layers = overlay_layers(synthetic_site.tables["layers"], predicted)
    site = clean(read_site(synthetic_site.tables["soundings"], layers=[layers]))

    actual = ModelSelection.from_site(site, StrataTrainingConfig())
    expected = ModelSelection.from_site(cleaned_site, StrataTrainingConfig())
    assert actual.hole_ids["soundings"] == expected.hole_ids["soundings"]
