"""Loading the published sample classifiers, whose estimators are fitted from stored samples."""

import pickle

import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from lithoflow.strata import learn
from lithoflow.strata.models.model import StrataModel


def test_estimator_is_fitted_once_on_loading(cleaned_site, synthetic_site, monkeypatch):
    site = cleaned_site.select_holes(synthetic_site.tables["samples"]["hole_id"].unique())
    artifact = learn(site, folds=2, samples={"kind": "bayes"}).predictor.to_artifact()
    fitted_estimators = []
    original_fit = GaussianNB.fit

    def record_fit(estimator, x, y):
        fitted_estimators.append(estimator)
        return original_fit(estimator, x, y)

    monkeypatch.setattr(GaussianNB, "fit", record_fit)
    model = StrataModel.from_artifact(artifact)
    assert len(fitted_estimators) == 1

    pd.testing.assert_frame_equal(model.predict_layers(site), model.predict_layers(site))
    assert len(fitted_estimators) == 1


@pytest.mark.parametrize("kind", ["knn", "bayes", "tree", "forest", "svm"])
def test_loaded_model_predicts_from_read_only_buffers(cleaned_site, synthetic_site, kind):
    """Ray's object store gives workers read-only views of a model's arrays."""
    site = cleaned_site.select_holes(synthetic_site.tables["samples"]["hole_id"].unique())
    model = learn(site, folds=2, samples={"kind": kind}).predictor.model

    buffers = []
    content = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    worker_model = pickle.loads(content, buffers=[buffer.raw().toreadonly() for buffer in buffers])
    pd.testing.assert_frame_equal(worker_model.predict_layers(site), model.predict_layers(site))
