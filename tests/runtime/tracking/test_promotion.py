import pytest

from helpers import run_cli_json
from lithoflow.errors import InputError
from lithoflow.runtime.tracking.promotion import promote_version
from lithoflow.runtime.tracking.recorder import MlflowRecorder
from lithoflow.runtime.tracking.registry import Registry
from lithoflow.runtime.tracking.run import open_run


def record_evaluation(registry, reference, rmse):
    with open_run("porous", "evaluate", {}) as run:
        MlflowRecorder(run).record_dataset("new rock", "nowhere", [])
        run.log(metrics={"rmse": rmse})
        registry.link_evaluation(registry.find_version(reference), run)


def test_promotion_rejects_version_that_is_worse_on_same_test_data(promotion_versions):
    registry = Registry()
    with pytest.raises(InputError, match=r"test_rmse is 0\.2 against 0\.1"):
        promote_version("moving/2", force=False)
    assert registry.find_version("moving").version == 1
    assert promote_version("moving/3", force=False)["compared"][0]["candidate"] == 0.05
    assert run_cli_json("models", "rollback", "moving")["model"] == "models:/moving/1"
    assert "not compared" in promote_version("moving/4", force=False)["notes"][0]

    record_evaluation(registry, "moving/1", rmse=0.3)
    record_evaluation(registry, "moving/4", rmse=0.2)
    with pytest.raises(InputError, match=r"rmse is 0\.3 against 0\.2"):
        promote_version("moving/1", force=False)
    assert promote_version("moving/1", force=True)["previous"] == "models:/moving/4"
