"""Hyperparameter search by grouped cross-validation."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from lithoflow.array_types import Float64Array
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.evaluation.regression import compute_rmse
from lithoflow.ml.executor import Candidate, Executor, MetricSpec, TrialConfig
from lithoflow.ml.selection.splits import assign_folds_by_group
from lithoflow.porous.models.base import ModelSettings
from lithoflow.porous.models.regressor import RegressionData, Regressor

FOLD_COUNT = 3

_CROSS_VALIDATION_RMSE = MetricSpec("cv_rmse", "RMSE")


def search_hyperparameters(
    settings_by_model: Mapping[str, Sequence[ModelSettings]],
    data: RegressionData,
    seed: int,
    executor: Executor,
) -> dict[str, Regressor]:
    """Cross-validate each model's candidate settings, and fit the best on all of ``data``.

    The candidates of one model compete in successive halving, whose first rung is one fold.
    """
    candidates = [
        Candidate(name, settings, halving_group=name)
        for name, candidate_settings in settings_by_model.items()
        for settings in candidate_settings
    ]
    kind_names = dict.fromkeys(candidate.params["kind"] for candidate in candidates)
    trials = executor.search(
        f"Searching {', '.join(kind_names)}",
        partial(_score_trial, seed=seed),
        candidates,
        data,
        _CROSS_VALIDATION_RMSE,
    )

    # Each trial overwrites a worse one, so the last of several equal errors is selected.
    best_settings = {}
    for trial in sorted(trials, key=lambda trial: -trial.error):
        candidate = candidates[trial.candidate_index]
        best_settings[candidate.name] = candidate.params
    return {name: Regressor.fit(best_settings[name], data, seed) for name in settings_by_model}


def cross_validate(
    settings: ModelSettings,
    data: RegressionData,
    seed: int,
    scored_fold_count: int = FOLD_COUNT,
    cached_predictions: Float64Array | None = None,
) -> tuple[float, Float64Array]:
    """Score a model on folds that keep each group together. Each fold fits its own scaling.

    Args:
        settings: The settings of a searched kind.
        data: The samples, which are divided into FOLD_COUNT folds.
        seed: Seeds each fit.
        scored_fold_count: How many of the folds to score, starting with the first.
        cached_predictions: The predictions of an earlier call, whose folds are not refitted.

    Returns:
        The RMSE over the scored folds, and the out-of-fold predictions, which are NaN elsewhere.
    """
    folds = assign_folds_by_group(data.groups, FOLD_COUNT)
    is_scored = folds < scored_fold_count
    if cached_predictions is None:
        predictions = np.full_like(data.targets, np.nan)
    else:
        predictions = cached_predictions.copy()

    for fold in np.unique(folds[is_scored & np.isnan(predictions)]):
        is_in_fold = folds == fold
        regressor = Regressor.fit(settings, data[~is_in_fold], seed)
        predictions[is_in_fold] = regressor.predict(data.inputs[is_in_fold])
    return compute_rmse(data.targets[is_scored], predictions[is_scored]), predictions


def _score_trial(trial: TrialConfig, data: RegressionData, seed: int) -> tuple[float, Arrays]:
    """Score one rung. The key ``predicted`` is stored with the trials of a run."""
    fold_count = 1 if trial.is_first_rung else FOLD_COUNT
    rmse, predictions = cross_validate(
        trial.candidate.params, data, seed, fold_count, trial.state.get("predicted")
    )
    return rmse, {"predicted": predictions}
