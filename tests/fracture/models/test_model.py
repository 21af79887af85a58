"""Causal predictions of a trained stage model."""

import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.fracture.models.base import CAUSAL_HEAD
from lithoflow.fracture.training.config import FractureTrainingConfig
from lithoflow.fracture.training.model_selection import ModelSelection


def test_streamed_probabilities_match_causal_head(fracture_predictor, fracture_labelled_videos):
    model = fracture_predictor.model
    areas = fracture_labelled_videos[0].areas

    streamed = np.array([frame.probabilities for frame in model.predict_frames(areas, causal=True)])

    assert streamed == pytest.approx(model.predict_probabilities(areas)[:, CAUSAL_HEAD], abs=1e-3)


def test_single_series_model_rejects_causal_prediction(fracture_labelled_videos):
    config = FractureTrainingConfig(model={"kind": "lstm", "epochs": 1})
    selection = ModelSelection(fracture_labelled_videos, config)
    model = selection.fit(selection.candidates[0])

    with pytest.raises(InputError, match="needs the whole video"):
        model.predict_frames(fracture_labelled_videos[0].areas, causal=True)
