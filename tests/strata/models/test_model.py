"""The predictions and the stored format of a trained model."""

import pandas as pd

from lithoflow.ml.artifact import Artifact
from lithoflow.strata import read_site
from lithoflow.strata.data.site import lookup_layer_values
from lithoflow.strata.models.model import StrataModel


def test_predicted_layers_are_accurate_thick_and_ordered(
    tagger_model, cleaned_site, synthetic_site
):
    layers = tagger_model.predictor.model.predict_layers(cleaned_site)

    for rows, min_accuracy in (cleaned_site.readings, 0.93), (cleaned_site.samples, 0.8):
        unlabelled_rows = rows[rows["label"].isna()]
        predicted = lookup_layer_values(unlabelled_rows, layers)
        expected = lookup_layer_values(unlabelled_rows, synthetic_site.truth)
        assert (predicted == expected).mean() > min_accuracy
    assert (layers["base_m"] - layers["top_m"]).min() > 0.499
    assert layers.groupby("hole_id")["label"].is_monotonic_increasing.all()


def test_stored_model_prediction_ignores_other_holes_and_labels(
    tagger_model, cleaned_site, tmp_path
):
    original_model = tagger_model.predictor.model
    original_model.to_artifact().save(tmp_path)
    loaded_model = StrataModel.from_artifact(Artifact.load(tmp_path))
    layers = original_model.predict_layers(cleaned_site)

    for hole_id in "CPT01", "BH01":
        single_hole = read_site(
            cleaned_site.select_holes([hole_id]).to_table().drop(columns="label")
        )
        expected = layers[layers["hole_id"] == hole_id].reset_index(drop=True)
        pd.testing.assert_frame_equal(loaded_model.predict_layers(single_hole), expected, atol=2e-3)
