"""Fixtures that several fracture test modules use."""

import numpy as np
import pytest

from fixtures.fracture import SMALL_MODEL


@pytest.fixture
def ideal_curve():
    """A peak of 100 MPa at 400 s, 50 GPa from 20 to 85 MPa, and a ram that withdraws at 420 s."""
    from lithoflow.fracture import Curve

    stress_mpa = np.r_[np.linspace(0, 100, 401), np.linspace(95, 30, 19), np.zeros(5)]
    max_stress_mpa = np.maximum.accumulate(stress_mpa)
    damage_strain = 5e-4 * ((max_stress_mpa - 85).clip(0) / 15) ** 2

    closure_strain = 1e-3 * (1 - (1 - max_stress_mpa / 20).clip(0) ** 2)
    strain = max_stress_mpa / 50e3 + closure_strain + damage_strain
    strain[-5:] = -0.01

    crack_strain = 1e-4 * ((max_stress_mpa - 45).clip(0) / 35) ** 2
    lateral_strain = -0.2 * max_stress_mpa / 50e3 - crack_strain - damage_strain
    return Curve(stress_mpa, strain, np.arange(425.0), lateral_strain)


@pytest.fixture(scope="session")
def fracture_predictor(fracture_labelled_videos):
    """A small default model that was not trained on the first video, loaded from its artifact."""
    from lithoflow.fracture.inference.predictor import FracturePredictor
    from lithoflow.fracture.training.config import FractureTrainingConfig
    from lithoflow.fracture.training.model_selection import ModelSelection

    config = FractureTrainingConfig(folds=2, model=SMALL_MODEL)
    selection = ModelSelection(fracture_labelled_videos[1:], config)
    return FracturePredictor.from_artifact(selection.fit(selection.candidates[0]).to_artifact())
