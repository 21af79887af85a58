import numpy as np
import pytest

from lithoflow import seismic
from lithoflow.ml.local_executor import LocalExecutor
from lithoflow.ml.recorder import NullRecorder
from lithoflow.ml.results import ReferencedModel
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.training.config import SeismicTrainingConfig
from lithoflow.seismic.training.evaluation import evaluate_model
from lithoflow.seismic.training.pipeline import train_model
from lithoflow.seismic.training.sources import SeismicSource

SHAPE = (48, 60, 32)
NETWORK = {"filters": 4, "steps": 3, "epochs": 1}


def train_in_process(source, parent=None, **settings):
    config = SeismicTrainingConfig.parse(settings)
    return train_model(source, config, LocalExecutor(), NullRecorder(), parent)


@pytest.fixture(scope="module")
def synthetic_source():
    return SeismicSource.from_synthetic(SHAPE, seed=0, request=SeismicRequest())


@pytest.fixture(scope="module")
def training_result(synthetic_source):
    return train_in_process(synthetic_source, network=NETWORK, dice=[0, 0.5], search_epochs=2)


def test_evaluate_model_reproduces_test_metrics_of_training(synthetic_source, training_result):
    model = ReferencedModel("trained", training_result.predictor)
    evaluation = evaluate_model(model, synthetic_source, LocalExecutor(), NullRecorder())
    for key, value in evaluation.metrics.items():
        assert training_result.evaluation.metrics[f"test_{key}"] == value


def test_train_model_with_parent_keeps_architecture_and_appends_new_class(training_result):
    survey, labels = seismic.generate(0, SHAPE)
    class_values = labels.read_block(survey.full_block)
    volume = seismic.read(survey.read(), np.where(class_values == 0, 20, class_values))
    parent = ReferencedModel("parent", training_result.predictor)

    result = train_in_process(
        SeismicSource("Relabelled", [volume]), parent, network=NETWORK | {"filters": 16}
    )
    assert result.predictor.model.architecture.filters == NETWORK["filters"]
    assert result.predictor.model.classes == [0, 1, 2, 3, 4, 5, 20]
