"""The labelled holes of a site, divided into cross-validation folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lithoflow.array_types import BoolArray, Float32Array, Int64Array
from lithoflow.errors import InputError
from lithoflow.io.paths import compute_digest, describe_source_files
from lithoflow.ml.artifact import Arrays, add_prefix
from lithoflow.ml.nn.trainer import TrainFunction, train_locally
from lithoflow.ml.selection.splits import assign_folds_by_group
from lithoflow.strata.data.cleaning import describe_unused_data, partition_rows
from lithoflow.strata.data.columns import CONE_COLUMNS
from lithoflow.strata.data.site import Site
from lithoflow.strata.models.base import LayerClassifier, TrainingData
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.processing.layers import (
    extract_logged_layers,
    infer_allowed_transitions,
    order_strata,
)
from lithoflow.strata.processing.logs import HoleKind, HoleLog, build_logs, select_rows

_MIN_COLUMN_COVERAGE = 0.9  # a column that more holes than this have is expected in predictions


class StrataSource(NamedTuple):
    """A cleaned site with its provenance.

    Attributes:
        title: Names the data in notes. It is hashed, so changing it prevents runs from resuming.
        site: The cleaned site.
        paths: The files that it was read from.
    """

    title: str
    site: Site
    paths: Sequence[Path] = ()

    def describe_sources(self) -> list[dict[str, str]]:
        """Return the path and signature of each file."""
        return describe_source_files(self.paths)

    def compute_inputs_digest(self) -> str:
        """Return the ``inputs_digest`` of a training run, or the ``data_digest`` of evaluation."""
        return compute_digest([self.title, self.describe_sources()])


@dataclass(frozen=True)
class Stratigraphy:
    """The logged layers of a site, and its classes.

    Attributes:
        holes: The hole table of the site.
        layers: The logged layers.
        strata: The name of each class index.
        user_order: The strata from top to bottom, if the user specified it; otherwise empty.
    """

    holes: pd.DataFrame
    layers: pd.DataFrame
    strata: list[str]
    user_order: list[str]

    @classmethod
    def from_site(
        cls, site: Site, order: Sequence[str] = (), parent_strata: Sequence[str] = ()
    ) -> Self:
        """Extract the stratigraphy of a cleaned site. New classes follow ``parent_strata``.

        Raises:
            InputError: If the site has fewer than two strata, or ``order`` does not match them.
        """
        layers = extract_logged_layers(site)
        site_strata = order_strata(layers, order)
        if len(site_strata) < 2:
            message = (
                f"The files contain {len(site_strata)} strata; training requires at least 2. "
                "Specify the stratum column with label=, such as label=GEOL_LEG for AGS. Without "
                "labels, `lithoflow strata classify` gives soil behaviour types."
            )
            raise InputError(" ".join([message, *describe_unused_data(site)]))

        new_strata = [name for name in site_strata if name not in parent_strata]
        return cls(site.holes, layers, [*parent_strata, *new_strata], site_strata if order else [])

    def exclude_holes(self, hole_ids: Sequence[str]) -> Self:
        """Return a copy without the layers of ``hole_ids``."""
        return replace(self, layers=self.layers[~self.layers["hole_id"].isin(hole_ids)])

    def build_neighbour_index(self) -> NeighbourIndex:
        return NeighbourIndex.from_layers(self.holes, self.layers, self.strata)

    def compute_allowed_transitions(self) -> BoolArray:
        """Return whether each class (row) may lie directly above each other class (column)."""
        if not self.user_order:
            return infer_allowed_transitions(self.layers, self.strata)
        ranks = pd.Index(self.user_order).get_indexer(self.strata)  # -1 if only in the parent
        return (ranks[:, None] <= ranks) | (ranks < 0)


@dataclass(frozen=True)
class StrataDataset:
    """The labelled holes of one kind.

    Attributes:
        hole_kind: The kind of all holes.
        stratigraphy: The logged layers of the whole site.
        logs: The logs with all their labels, for scoring.
        training_logs: The same logs, without the labels of ``rejected_rows``.
        folds: The test fold of each log.
        rejected_rows: The rows that the classifier excludes from training, with the reasons.
        median_ranges: As in ``FittedClassifier``.
        parent_arrays: The arrays of the classifier to fine-tune, if any.
    """

    hole_kind: HoleKind
    stratigraphy: Stratigraphy
    logs: list[HoleLog]
    training_logs: list[HoleLog]
    folds: Int64Array
    rejected_rows: pd.DataFrame
    median_ranges: dict[str, list[float]]
    parent_arrays: Arrays | None = None

    @classmethod
    def from_logs(
        cls,
        logs: list[HoleLog],
        hole_kind: HoleKind,
        site: Site,
        stratigraphy: Stratigraphy,
        classifier: LayerClassifier,
        extra_features: Sequence[str],
        fold_count: int,
        parent_arrays: Arrays | None = None,
    ) -> Self:
        """Assign folds, and apply the row rejections of ``classifier``.

        ``site`` must contain exactly the holes of ``logs``.

        Raises:
            InputError: If fewer than two strata remain after the rejections.
        """
        rows = select_rows(site, hole_kind)
        rejections = classifier.list_rejections(rows.join(site.holes, on="hole_id"))
        accepted_rows, rejected_rows = partition_rows(rows, rejections)
        training_logs = logs
        if len(rejected_rows):
            if accepted_rows["label"].nunique() < 2:
                raise InputError(
                    f"Fewer than 2 strata remain after excluding incomplete {hole_kind} from "
                    f"training. Increase {hole_kind}.gaps."
                )
            training_site = replace(site, samples=rows.assign(label=accepted_rows["label"]))
            training_logs = build_logs(
                training_site, hole_kind, extra_features, stratigraphy.strata
            )

        return cls(
            hole_kind=hole_kind,
            stratigraphy=stratigraphy,
            logs=logs,
            training_logs=training_logs,
            folds=_assign_folds(rows, logs, fold_count),
            rejected_rows=rejected_rows,
            median_ranges=_compute_median_ranges(rows, extra_features),
            parent_arrays=parent_arrays,
        )

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def get_test_logs(self, fold: int | None) -> list[HoleLog]:
        """Return the logs of ``fold``. There are none for the fold None."""
        return [
            log for log, log_fold in zip(self.logs, self.folds, strict=True) if log_fold == fold
        ]

    def get_training_stratigraphy(self, test_fold: int | None) -> Stratigraphy:
        """Return the stratigraphy without the holes of ``test_fold``."""
        test_hole_ids = [log.hole_id for log in self.get_test_logs(test_fold)]
        return self.stratigraphy.exclude_holes(test_hole_ids)

    def fit(
        self,
        classifier: LayerClassifier,
        seed: int,
        train: TrainFunction = train_locally,
        test_fold: int | None = None,
    ) -> Arrays:
        """Fit ``classifier`` to all holes outside ``test_fold``, and return its arrays."""
        logs = [
            log
            for log, fold in zip(self.training_logs, self.folds, strict=True)
            if fold != test_fold and log.is_labelled.any()
        ]
        neighbours = self.get_training_stratigraphy(test_fold).build_neighbour_index()
        data = TrainingData(self.hole_kind, logs, neighbours, seed, self.parent_arrays)
        arrays, task = classifier.prepare_training(data)
        if task is None:
            return arrays
        return arrays | add_prefix("network", train(task))

    def predict_fold(self, classifier: LayerClassifier, seed: int, fold: int) -> Float32Array:
        """Fit to the other folds, and predict ``fold``.

        Returns:
            The probabilities of the concatenated test logs, with shape (step_count, class_count).
        """
        arrays = self.fit(classifier, seed, test_fold=fold)
        neighbours = self.get_training_stratigraphy(fold).build_neighbour_index()
        predict = classifier.load(arrays, neighbours, self.hole_kind)
        return np.vstack(predict(self.get_test_logs(fold)))


def _assign_folds(rows: pd.DataFrame, logs: list[HoleLog], fold_count: int) -> Int64Array:
    """Return the fold of each log, balancing the number of labelled rows."""
    row_holes, hole_ids = pd.factorize(rows["hole_id"][rows["label"].notna()], sort=True)
    hole_folds = np.zeros(len(hole_ids), int)
    hole_folds[row_holes] = assign_folds_by_group(row_holes, fold_count)
    return hole_folds[hole_ids.get_indexer([log.hole_id for log in logs])]


def _compute_median_ranges(
    rows: pd.DataFrame, extra_features: Sequence[str]
) -> dict[str, list[float]]:
    medians = rows.filter([*CONE_COLUMNS, *extra_features]).groupby(rows["hole_id"]).median()
    medians = medians.loc[:, medians.notna().mean() > _MIN_COLUMN_COVERAGE]
    return {name: [float(values.min()), float(values.max())] for name, values in medians.items()}
