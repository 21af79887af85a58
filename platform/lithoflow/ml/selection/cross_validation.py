"""Cross-validation of classifiers, in which the folds both select and test the candidates."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lithoflow.array_types import Float32Array, Int64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import Candidate, Executor, MetricSpec, TrialConfig
from lithoflow.settings import Settings

if TYPE_CHECKING:
    from lithoflow.io.report import Section

_ACCURACY = MetricSpec("held_out_accuracy", "accuracy", lambda error: 1 - error)


def cross_validate[Key: Hashable, Data](
    executor: Executor,
    predict_fold: Callable[[Key, Data], tuple[Float32Array, float]],
    trials: Mapping[Key, tuple[str, Settings]],
    data: Data,
) -> Callable[[Key], Float32Array]:
    """Fit each candidate on each fold. No trial stops early, since the folds are also the test.

    Args:
        executor: Runs the trials.
        predict_fold: Returns the out-of-fold probabilities and the error rate of one trial.
        trials: The name and the hyperparameters of each (candidate, fold) trial, by its key.
        data: Passed to every call of ``predict_fold``.

    Returns:
        A function that loads the out-of-fold probabilities of a trial, given its key.
    """
    candidates = [
        Candidate(name, config.model_dump(), key=key) for key, (name, config) in trials.items()
    ]
    score = partial(_score_trial, predict_fold)
    results = executor.search("Cross-validating", score, candidates, data, _ACCURACY, use_gpu=True)
    results_by_key = dict(zip(trials, results, strict=True))
    return lambda key: results_by_key[key].load_state()["probabilities"]


def select_candidate_per_fold(correct_counts: Int64Array) -> list[int]:
    """Select a candidate for each fold without using that fold's score.

    >>> select_candidate_per_fold(np.array([[9, 1, 1], [1, 2, 2]]))
    [1, 0, 0]

    Args:
        correct_counts: Correct predictions, with shape (candidate_count, fold_count).

    Returns:
        For each fold, the index of the candidate with the highest total on the other folds.
    """
    other_fold_totals = correct_counts.sum(axis=1, keepdims=True) - correct_counts
    return other_fold_totals.argmax(axis=0).tolist()


def rank_candidates[Config](
    candidates: Sequence[Config], correct_counts: Int64Array, sample_count: int
) -> list[tuple[Config, float]]:
    """Pair each candidate with its accuracy over all folds, best first. Ties keep their order.

    >>> rank_candidates("abc", np.array([[1, 1], [2, 1], [0, 2]]), 4)
    [('b', 0.75), ('a', 0.5), ('c', 0.5)]
    """
    accuracies = correct_counts.sum(axis=1) / sample_count
    order = np.argsort(-accuracies, kind="stable")
    return [(candidates[index], float(accuracies[index])) for index in order]


def build_ranking_section(title: str, ranking: Sequence[tuple[Settings, float]]) -> Section:
    """Tabulate candidates and accuracies, with the settings that vary within each model kind."""
    import pandas as pd

    from lithoflow.io.report import Section

    configs = [config.model_dump() for config, _ in ranking]
    table = pd.DataFrame(configs, dtype=object).astype("str")
    is_varied = table.groupby("kind").nunique(dropna=False) > 1
    rows = []
    for config, (_, accuracy) in zip(configs, ranking, strict=True):
        varied_keys = [key for key in config if is_varied.loc[config["kind"]].get(key)]
        settings = " ".join(f"{key}={config[key]}" for key in varied_keys)
        rows.append({"kind": config["kind"], "settings": settings, "accuracy": accuracy})
    return Section(title, "Cross-validated accuracy. The first row is the selected model.", rows)


def _score_trial(
    predict_fold: Callable[[Any, Any], tuple[Float32Array, float]], trial: TrialConfig, data: Any
) -> tuple[float, Arrays]:
    probabilities, error = predict_fold(trial.candidate.key, data)
    return error, {"probabilities": np.ascontiguousarray(probabilities)}
