import pytest

from lithoflow_jobs.commands.evaluate import EvaluateCommand
from lithoflow_jobs.commands.predict import PredictCommand
from lithoflow_jobs.commands.train import TrainCommand

INPUT_KEYS = {
    "porous": {"data"},
    "micrograph": {"data", "pairs"},
    "seismic": {"data", "labels", "top", "base"},
    "strata": {"data", "layers"},
    "fracture": {"data"},
}


def test_map_paths_replaces_typed_arguments_and_settings():
    settings = {"picks": "p", "labels": ["l"], "fps": "x"}
    command = PredictCommand(model="m", inputs=("a", "b"), output="o", settings=settings)
    assert command.map_paths(str.upper, "<{}>".format) == PredictCommand(
        model="m",
        inputs=("A", "B"),
        output="<o>",
        settings={"picks": "P", "labels": ["L"], "fps": "x"},
    )


@pytest.mark.parametrize("field", INPUT_KEYS)
def test_recipes_and_evaluations_declare_their_paths(field):
    settings = {key: key for key in INPUT_KEYS[field]}
    inputs, _ = EvaluateCommand(model="m", settings=settings).list_paths()
    assert set(inputs) == INPUT_KEYS[field]

    settings |= {"field": field, "name": "n", "output": "o"}
    inputs, outputs = TrainCommand(title="t", settings=settings).list_paths()
    assert set(inputs) == INPUT_KEYS[field]
    assert outputs == (["o"] if field in ("seismic", "strata") else [])
