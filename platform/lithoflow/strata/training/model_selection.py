"""The candidates for a site, and the selection among them from cross-validation results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lithoflow.array_types import Float32Array
from lithoflow.errors import InputError
from lithoflow.ml.selection.cross_validation import rank_candidates, select_candidate_per_fold
from lithoflow.strata.data.cleaning import drop_predicted_layers
from lithoflow.strata.data.site import Site
from lithoflow.strata.models.base import LayerClassifier
from lithoflow.strata.models.model import FittedClassifier, StrataModel
from lithoflow.strata.processing.decoding import LayerDecoder
from lithoflow.strata.processing.logs import HOLE_KINDS, HoleKind, HoleLog, build_logs, select_rows
from lithoflow.strata.training.calibration import calibrate_decoder, count_correct_rows
from lithoflow.strata.training.config import StrataTrainingConfig
from lithoflow.strata.training.dataset import StrataDataset, Stratigraphy
from lithoflow.strata.training.metrics import LayerScores

_MIN_LABELLED_HOLES = 3


class CandidateFold(NamedTuple):
    """One trial: a candidate that is fitted without one fold, and tested on it."""

    hole_kind: HoleKind
    candidate_index: int
    fold: int


class CrossValidationResult(NamedTuple):
    """The outcome of cross-validation for one kind of hole.

    Attributes:
        ranking: Each candidate with its accuracy before decoding, best first.
        decoder: The decoder that was calibrated on all folds.
        out_of_fold_layers: The layers of each hole, predicted while it was in the test fold.
        scores: The scores of those layers.
    """

    ranking: list[tuple[LayerClassifier, float]]
    decoder: LayerDecoder
    out_of_fold_layers: pd.DataFrame
    scores: LayerScores

    @property
    def best_candidate(self) -> LayerClassifier:
        return self.ranking[0][0]


@dataclass(frozen=True)
class ModelSelection:
    """A validated training problem.

    Attributes:
        site: The cleaned site, without predicted layers.
        config: The training settings.
        stratigraphy: The logged layers and the classes.
        hole_ids: The labelled holes of each kind that has enough of them.
        candidates: The candidates for each of those kinds.
        extra_features: The additional input columns.
        parent: The model to fine-tune, if any.
    """

    site: Site
    config: StrataTrainingConfig
    stratigraphy: Stratigraphy
    hole_ids: dict[HoleKind, list[str]]
    candidates: dict[HoleKind, list[LayerClassifier]]
    extra_features: Sequence[str]
    parent: StrataModel | None

    @classmethod
    def from_site(
        cls, site: Site, config: StrataTrainingConfig, parent: StrataModel | None = None
    ) -> Self:
        """Find the labelled holes of a cleaned site, and list the candidates.

        Raises:
            InputError: If there are too few labelled holes or strata, or ``parent`` is
                incompatible with the site or with a candidate.
        """
        if parent:
            site = parent.normalise_labels(site)
        site = drop_predicted_layers(site)
        stratigraphy = Stratigraphy.from_site(site, config.order, parent.strata if parent else ())
        hole_ids = _find_labelled_holes(site)
        candidates = {hole_kind: config.list_candidates(hole_kind) for hole_kind in hole_ids}

        extra_features: Sequence[str] = site.extra_features
        if parent:
            parent.check_reference_systems(site)
            candidates = _adapt_candidates(candidates, parent)
            extra_features = parent.extra_features
        return cls(site, config, stratigraphy, hole_ids, candidates, extra_features, parent)

    def build_logs(self, hole_kind: HoleKind, hole_ids: Sequence[str]) -> list[HoleLog]:
        """Build the labelled logs of ``hole_ids``."""
        site = self.site.select_holes(hole_ids)
        return build_logs(site, hole_kind, self.extra_features, self.stratigraphy.strata)

    def build_dataset(self, hole_kind: HoleKind, logs: list[HoleLog]) -> StrataDataset:
        """Divide ``logs``, which are those of all labelled holes of one kind, into folds."""
        parent_classifier = self.parent.classifiers.get(hole_kind) if self.parent else None
        return StrataDataset.from_logs(
            logs,
            hole_kind,
            site=self.site.select_holes(self.hole_ids[hole_kind]),
            stratigraphy=self.stratigraphy,
            classifier=self.candidates[hole_kind][0],
            extra_features=self.extra_features,
            fold_count=self.config.folds,
            parent_arrays=parent_classifier.arrays if parent_classifier else None,
        )

    def list_trials(self, dataset: StrataDataset) -> list[CandidateFold]:
        """List every (candidate, fold) pair. A resumed run identifies trials by this order."""
        shape = len(self.candidates[dataset.hole_kind]), dataset.fold_count
        return [CandidateFold(dataset.hole_kind, *indices) for indices in np.ndindex(shape)]

    def score_candidates(
        self, dataset: StrataDataset, load_probabilities: Callable[[CandidateFold], Float32Array]
    ) -> CrossValidationResult:
        """Rank the candidates, and score each fold with the one that the other folds select."""
        hole_kind = dataset.hole_kind
        candidates = self.candidates[hole_kind]
        correct_counts = np.zeros((len(candidates), dataset.fold_count), int)
        for trial in self.list_trials(dataset):
            classes = load_probabilities(trial).argmax(1)
            correct_count = count_correct_rows(dataset.get_test_logs(trial.fold), classes)
            correct_counts[trial.candidate_index, trial.fold] = correct_count

        fold_probabilities = [
            load_probabilities(CandidateFold(hole_kind, candidate_index, fold))
            for fold, candidate_index in enumerate(select_candidate_per_fold(correct_counts))
        ]
        layers, decoder = calibrate_decoder(dataset, fold_probabilities, self.config.thinnest_m)
        scores = LayerScores.from_layers(
            select_rows(self.site, hole_kind),
            self.stratigraphy.layers,
            layers,
            self.stratigraphy.strata,
        )

        ranking = rank_candidates(candidates, correct_counts, scores.confusion_matrix.sum())
        return CrossValidationResult(ranking, decoder, layers, scores)

    def build_model(self, classifiers: Mapping[HoleKind, FittedClassifier]) -> StrataModel:
        """Combine the fitted classifiers with the site's logged holes."""
        return StrataModel(
            strata=self.stratigraphy.strata,
            extra_features=self.extra_features,
            neighbours=self.stratigraphy.build_neighbour_index(),
            classifiers=dict(classifiers),
            crs=self.site.crs,
            datum=self.site.datum,
        )


def _find_labelled_holes(site: Site) -> dict[HoleKind, list[str]]:
    hole_ids = {}
    for hole_kind in HOLE_KINDS:
        rows = select_rows(site, hole_kind)
        labelled_ids = rows["hole_id"][rows["label"].notna()].unique()
        if len(labelled_ids) >= _MIN_LABELLED_HOLES:
            hole_ids[hole_kind] = list(labelled_ids)

    if not hole_ids:
        raise InputError(
            f"Training requires {_MIN_LABELLED_HOLES} soundings, or {_MIN_LABELLED_HOLES} "
            "boreholes with samples, that have logged strata. Use `lithoflow strata read` to check "
            "that the layers and the tests have the same hole names."
        )
    return hole_ids


def _adapt_candidates(
    candidates: dict[HoleKind, list[LayerClassifier]], parent: StrataModel
) -> dict[HoleKind, list[LayerClassifier]]:
    """Give the candidates the parent's architecture, for each hole kind that the parent has."""
    common_kinds = [hole_kind for hole_kind in candidates if hole_kind in parent.classifiers]
    if not common_kinds:
        raise InputError(
            f"init= was trained on {' and '.join(parent.classifiers)}, but the data has too few "
            "logged ones. Add some, or omit init=."
        )

    adapted_candidates = dict(candidates)
    for hole_kind in common_kinds:
        parent_config = parent.classifiers[hole_kind].config
        adapted_candidates[hole_kind] = [
            _copy_architecture(candidate, parent_config) for candidate in candidates[hole_kind]
        ]
    return adapted_candidates


def _copy_architecture(candidate: LayerClassifier, parent: LayerClassifier) -> LayerClassifier:
    if candidate.kind != parent.kind or not parent.architecture_keys:
        raise InputError(
            f"init= has kind {parent.kind}, which cannot be fine-tuned as {candidate.kind}. Only "
            "a network can be fine-tuned, and only as the same kind."
        )
    return candidate.model_copy(update=parent.model_dump(include=set(parent.architecture_keys)))
