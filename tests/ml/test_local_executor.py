import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.ml.executor import TRAINING_LOSS, Candidate, TaskResources
from lithoflow.ml.local_executor import LocalExecutor


def make_square_row(item, offset, thread_count):
    if item < 0:
        raise InputError(f"{item} is negative.")
    return {"value": item**2 + offset}


def build_squares(items, max_bad_fraction):
    return LocalExecutor().build_dataset(
        "Squaring", "data", make_square_row, items, 100, TaskResources(), max_bad_fraction
    )


def test_dataset_keeps_item_order():
    dataset = build_squares([3, 2], max_bad_fraction=0)
    assert dataset.read_table().to_pylist() == [{"id": 0, "value": 109}, {"id": 1, "value": 104}]


def test_dataset_never_skips_invalid_item():
    with pytest.raises(InputError, match="-1 is negative"):
        build_squares([3, -1, 2], max_bad_fraction=0.5)


def test_search_continues_better_half_from_its_state():
    def score_trial(trial, data):
        call_count = trial.state.get("calls", 0) + 1
        return trial.candidate.params["error"], {"calls": np.array(call_count)}

    candidates = [Candidate("a", {"error": error}, "group") for error in (4, 1, 3, 2, 5)]
    candidates.append(Candidate("ungrouped", {"error": 9}))
    results = LocalExecutor().search("Searching", score_trial, candidates, None, TRAINING_LOSS)
    calls = {result.candidate_index: int(result.load_state()["calls"]) for result in results}
    assert calls == {1: 2, 2: 2, 3: 2, 5: 1}
