import numpy as np
import pytest

from lithoflow.errors import InputError
from lithoflow.ml.executor import Candidate
from lithoflow.runtime.compute.tune import search_candidates


def test_search_stops_worse_half_early_and_resumes(cluster, stage_directory, tmp_path):
    errors = [5, 1, 4, 2, 3, 9]
    candidates = [
        Candidate("model", {"index": index}, halving_group="a" if index < 5 else "b")
        for index in range(6)
    ]

    def score(trial, failing_index):
        index = trial.candidate.params["index"]
        if index == failing_index and not trial.is_first_rung:
            raise InputError("injected failure")
        (tmp_path / f"{index}-{trial.is_first_rung}").touch(exist_ok=False)  # no step runs twice
        return errors[index] / (1 + len(trial.state)), {"index": np.array([index])}

    with pytest.raises(InputError, match="injected failure"):
        search_candidates(score, candidates, 4, stage_directory, print)

    reported = []
    outcomes = search_candidates(score, candidates, None, stage_directory, reported.append)
    assert [outcome.error for outcome in outcomes] == [5, 0.5, 4, 1, 1.5, 9]
    assert [outcome.candidate_index for outcome in outcomes if outcome.is_stopped_early] == [0, 2]
    assert {outcome.candidate_index for outcome in reported} == set(range(6))
    assert outcomes[3].load_state()["index"] == 3
