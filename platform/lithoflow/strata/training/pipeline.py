"""The training pipeline behind ``learn()`` and the recipes: logs, cross-validation, final fit."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import pandas as pd
import safetensors.numpy

from lithoflow.array_types import Float32Array
from lithoflow.io.tables.writer import escape_formulas
from lithoflow.ml.dataset import Dataset
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.ml.executor import TRAINING_LOSS, Executor, TaskResources
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.ml.selection.cross_validation import cross_validate
from lithoflow.strata.data.cleaning import describe_unused_data
from lithoflow.strata.data.site import Site
from lithoflow.strata.inference.export import LayeredSite
from lithoflow.strata.inference.predictor import StrataPredictor
from lithoflow.strata.inference.uncertainty import build_review_list, list_label_conflicts
from lithoflow.strata.models.base import LayerClassifier
from lithoflow.strata.models.model import FittedClassifier
from lithoflow.strata.processing.layers import extract_logged_layers, overlay_layers
from lithoflow.strata.processing.logs import HoleKind, HoleLog, concatenate_labels
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.dataset import StrataDataset, StrataSource
from lithoflow.strata.training.evaluation import (
    build_evaluation_result,
    compute_hole_fingerprints,
    describe_hole_overlap,
)
from lithoflow.strata.training.model_selection import (
    CandidateFold,
    CrossValidationResult,
    ModelSelection,
)

_HOLES_PER_ROW = 250  # of the stored data set, whose digest depends on it


@dataclass(frozen=True)
class StrataTrainingResult(TrainingResult):
    """A trained strata model, with what is needed to layer its training site.

    Attributes:
        site: The cleaned training site, without predicted layers.
        out_of_fold_layers: The layers of each logged hole, predicted while it was held out.
    """

    predictor: StrataPredictor
    site: Site
    out_of_fold_layers: pd.DataFrame

    def predict_training_site(self, min_confidence: float) -> LayeredSite:
        """Keep the logged layers, and fill the remaining holes and depths with predictions.

        Args:
            min_confidence: Predicted layers below it are listed for review.
        """
        model = self.predictor.model
        logged = extract_logged_layers(self.site)
        layers = overlay_layers(
            logged.drop(columns="confidence", errors="ignore"), model.predict_layers(self.site)
        )
        conflicts = list_label_conflicts(self.out_of_fold_layers, logged)
        review = build_review_list(self.site, model, layers, min_confidence, [conflicts])
        return LayeredSite(self.site, model.strata, layers, review)


class _TrialData(NamedTuple):
    """What every cross-validation trial receives."""

    datasets: Mapping[HoleKind, StrataDataset]
    candidates: Mapping[HoleKind, list[LayerClassifier]]
    seed: int


def train_model(
    source: StrataSource,
    config: StrataTrainingConfig,
    executor: Executor,
    recorder: RunRecorder,
    parent: ReferencedModel[StrataPredictor] | None = None,
) -> StrataTrainingResult:
    """Cross-validate the candidates by hole, and fit the best to all logged holes.

    Args:
        source: The site.
        config: The training settings.
        executor: Runs the data, search and training stages.
        recorder: Records the data, the selected hyperparameters and the dropped rows.
        parent: The model to fine-tune.

    Returns:
        The model, with its out-of-fold metrics.

    Raises:
        InputError: If the site has too few logged holes, or is incompatible with ``parent``.
    """
    parent_model = parent.predictor.model if parent else None
    selection = ModelSelection.from_site(source.site, config, parent_model)
    site = selection.site

    recorder.pin_inputs(source.compute_inputs_digest())
    log_table, datasets = build_datasets(selection, executor)
    recorder.record_dataset(log_table.digest, log_table.location, source.describe_sources())

    results = cross_validate_candidates(selection, datasets, executor)
    classifiers = {
        hole_kind: _fit_best_candidate(dataset, results[hole_kind], config.seed, executor, recorder)
        for hole_kind, dataset in datasets.items()
    }

    dropped = pd.concat([site.dropped, *(dataset.rejected_rows for dataset in datasets.values())])
    recorder.attach_file("dropped.csv", escape_formulas(dropped).to_csv(index=False))
    recorder.attach_file("holes.json", json.dumps(compute_hole_fingerprints(site)))
    notes = [
        f"{source.title}. Each hole was scored while it was held out.",
        *describe_unused_data(replace(site, dropped=dropped)),
    ]
    if parent:
        notes += describe_hole_overlap(recorder, parent.uri, site)

    out_of_fold_layers = pd.concat(
        [result.out_of_fold_layers for result in results.values()], ignore_index=True
    )
    scores = {hole_kind: result.scores for hole_kind, result in results.items()}
    rankings = {hole_kind: result.ranking for hole_kind, result in results.items()}
    kinds = [f"{hole_kind}: {fitted.config.kind}" for hole_kind, fitted in classifiers.items()]
    return StrataTrainingResult(
        predictor=StrataPredictor(selection.build_model(classifiers)),
        kind=", ".join(kinds),
        data_digest=log_table.digest,
        evaluation=build_evaluation_result(site, out_of_fold_layers, scores, notes, rankings),
        site=site,
        out_of_fold_layers=out_of_fold_layers,
    )


def build_datasets(
    selection: ModelSelection, executor: Executor
) -> tuple[Dataset, dict[HoleKind, StrataDataset]]:
    """Convert the labelled holes to logs, and divide them into folds.

    Returns:
        The stored table of logs, and the data set of each kind of hole.
    """
    hole_groups = []
    for hole_kind, hole_ids in selection.hole_ids.items():
        for group in batched(hole_ids, _HOLES_PER_ROW, strict=False):
            hole_groups.append((hole_kind, list(group)))
    log_table = executor.build_dataset(
        "Preparing logs", "data", _build_log_row, hole_groups, selection, TaskResources()
    )

    logs: dict[HoleKind, list[HoleLog]] = {hole_kind: [] for hole_kind in selection.hole_ids}
    for row in log_table.read_table().to_pylist():
        for hole_id, content in zip(row["holes"], row["logs"], strict=True):
            logs[row["kind"]].append(HoleLog.from_arrays(hole_id, safetensors.numpy.load(content)))
    datasets = {
        hole_kind: selection.build_dataset(hole_kind, logs[hole_kind]) for hole_kind in logs
    }
    return log_table, datasets


def cross_validate_candidates(
    selection: ModelSelection, datasets: Mapping[HoleKind, StrataDataset], executor: Executor
) -> dict[HoleKind, CrossValidationResult]:
    """Fit and test each candidate on each fold, and score the results for each kind of hole."""
    trials = {}
    for hole_kind, dataset in datasets.items():
        for trial in selection.list_trials(dataset):
            candidate = selection.candidates[hole_kind][trial.candidate_index]
            name = (
                f"{hole_kind}: {candidate.kind} {trial.candidate_index + 1}, fold {trial.fold + 1}"
            )
            trials[trial] = (name, candidate)

    data = _TrialData(datasets, selection.candidates, selection.config.seed)
    load_probabilities = cross_validate(executor, _run_trial, trials, data)
    executor.progress("Scoring and calibrating", None)
    return {
        hole_kind: selection.score_candidates(dataset, load_probabilities)
        for hole_kind, dataset in datasets.items()
    }


def _build_log_row(
    hole_group: tuple[HoleKind, list[str]], selection: ModelSelection, thread_count: int
) -> dict[str, Any]:
    """Serialise the logs of a group of holes. The keys are hashed into ``data_digest``."""
    hole_kind, hole_ids = hole_group
    logs = selection.build_logs(hole_kind, hole_ids)
    return {
        "kind": hole_kind,
        "holes": [log.hole_id for log in logs],
        "logs": [safetensors.numpy.save(log.to_arrays()) for log in logs],
    }


def _run_trial(trial: CandidateFold, data: _TrialData) -> tuple[Float32Array, float]:
    """Return the out-of-fold probabilities of one trial, and its error rate over labelled steps."""
    dataset = data.datasets[trial.hole_kind]
    candidate = data.candidates[trial.hole_kind][trial.candidate_index]
    probabilities = dataset.predict_fold(candidate, data.seed, trial.fold)
    labels = concatenate_labels(dataset.get_test_logs(trial.fold))
    is_wrong = probabilities.argmax(axis=1) != labels
    return probabilities, float(is_wrong[labels != UNLABELLED].mean())


def _fit_best_candidate(
    dataset: StrataDataset,
    result: CrossValidationResult,
    seed: int,
    executor: Executor,
    recorder: RunRecorder,
) -> FittedClassifier:
    """Fit the best candidate to all holes of one kind."""
    candidate = result.best_candidate
    params = candidate.model_dump()
    recorder.log_params({f"chosen_{dataset.hole_kind}": params})

    name = f"{dataset.hole_kind}-{candidate.kind}"  # also the checkpoint directory
    arrays = dataset.fit(
        candidate, seed, partial(executor.train, name, params, metric=TRAINING_LOSS)
    )
    return FittedClassifier(candidate, arrays, result.decoder, dataset.median_ranges)
