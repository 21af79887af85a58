"""Evaluation of a strata model on logged holes, and the report that training also uses."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_digest
from lithoflow.io.report import Section
from lithoflow.ml.evaluation.leakage import describe_training_overlap
from lithoflow.ml.evaluation.plots import plot_confusion_matrix
from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel
from lithoflow.ml.selection.cross_validation import build_ranking_section
from lithoflow.strata.data.cleaning import describe_dropped_rows, drop_predicted_layers
from lithoflow.strata.data.site import Site
from lithoflow.strata.inference.predictor import StrataPredictor
from lithoflow.strata.models.base import LayerClassifier
from lithoflow.strata.models.model import StrataModel
from lithoflow.strata.processing.layers import extract_logged_layers
from lithoflow.strata.processing.logs import HOLE_KINDS, HoleKind, select_rows
from lithoflow.strata.reporting import plots
from lithoflow.strata.training.dataset import StrataSource
from lithoflow.strata.training.metrics import LayerScores

type _Rankings = Mapping[HoleKind, Sequence[tuple[LayerClassifier, float]]]

_FINGERPRINT_LENGTH = 16
_SCORES_CAPTION = (
    "accuracy is over readings or samples, with a 95% bootstrap interval over holes. majority is "
    "the accuracy of always predicting the most frequent stratum. boundary_error_m is the median "
    "distance from a logged boundary to the nearest predicted one."
)
_LOGS_CAPTION = (
    "Predicted layers are behind the measurements, and logged layers are at the right. "
    f"{plots.CONFIDENCE_CAPTION}"
)


def evaluate_model(
    model: ReferencedModel[StrataPredictor],
    source: StrataSource,
    executor: Executor,
    recorder: RunRecorder,
) -> EvaluationResult:
    """Predict the holes of a site, and score the layers against its logs.

    Args:
        model: The model to evaluate.
        source: The site.
        executor: Runs the prediction.
        recorder: Records the data, and supplies the holes that the model was trained on.

    Returns:
        The metrics, with keys that start with ``soundings_`` or ``samples_``.

    Raises:
        InputError: As ``prepare_evaluation_site`` does.
    """
    strata_model = model.predictor.model
    site = prepare_evaluation_site(strata_model, source.site)
    recorder.record_dataset(source.compute_inputs_digest(), source.title, source.describe_sources())

    predicted = strata_model.predict_layers(site)
    logged = extract_logged_layers(site)
    scores = {
        hole_kind: LayerScores.from_layers(
            select_rows(site, hole_kind), logged, predicted, strata_model.strata
        )
        for hole_kind in _list_labelled_kinds(strata_model, site)
    }

    notes = [
        f"{source.title}.",
        *describe_dropped_rows(site.dropped),
        *describe_hole_overlap(recorder, model.uri, site),
    ]
    if unknown_strata := sorted(set(logged["label"]) - set(strata_model.strata)):
        notes.append(f"The model was not trained on the strata {', '.join(unknown_strata)}.")
    return build_evaluation_result(site, predicted, scores, notes, rankings={})


def prepare_evaluation_site(model: StrataModel, site: Site) -> Site:
    """Return a cleaned site with the model's spelling of labels, and without predicted layers.

    Raises:
        InputError: If the site has another CRS or datum, or no labelled hole of a trained kind.
    """
    site = drop_predicted_layers(model.normalise_labels(site))
    model.check_reference_systems(site)
    if not _list_labelled_kinds(model, site):
        raise InputError(
            f"No {' or '.join(model.classifiers)} have labels. Provide them with layers= or label=."
        )
    return site


def compute_hole_fingerprints(site: Site) -> dict[str, str]:
    """Return the ID of each labelled hole by its fingerprint. Runs store this as ``holes.json``.

    The fingerprint includes the labelled depth, to distinguish equal IDs at different sites.
    """
    fingerprints = {}
    for hole_kind in HOLE_KINDS:
        labelled_rows = select_rows(site, hole_kind).dropna(subset="label")
        for hole_id, depth in labelled_rows.groupby("hole_id")["depth_m"].max().items():
            fingerprint = compute_digest([hole_id, round(depth, 1)])[:_FINGERPRINT_LENGTH]
            fingerprints[fingerprint] = hole_id
    return fingerprints


def describe_hole_overlap(recorder: RunRecorder, model_uri: str, site: Site) -> list[str]:
    """Return a warning if the model or an ancestor was trained on any labelled hole of ``site``."""
    fingerprints = compute_hole_fingerprints(site)
    warning = describe_training_overlap(recorder, model_uri, "holes", fingerprints.items())
    return [warning] if warning else []


def build_evaluation_result(
    site: Site,
    predicted: pd.DataFrame,
    scores: Mapping[HoleKind, LayerScores],
    notes: Sequence[str],
    rankings: _Rankings,
) -> EvaluationResult:
    """Collect the metrics and the report of predicted layers.

    Args:
        site: The cleaned site with its labels.
        predicted: The layers that were scored.
        scores: Their scores, for each kind of hole.
        notes: Sentences on the data.
        rankings: The candidates with their cross-validated accuracies, if there was a search.
    """
    metrics: dict[str, float] = {}
    for hole_kind, kind_scores in scores.items():
        metrics |= {f"{hole_kind}_{key}": value for key, value in kind_scores.metrics.items()}
    build_sections = partial(_build_sections, site, predicted, scores, notes, rankings)
    return EvaluationResult(metrics, _build_score_rows(scores), notes, build_sections)


def _list_labelled_kinds(model: StrataModel, site: Site) -> list[HoleKind]:
    return [kind for kind in model.classifiers if select_rows(site, kind)["label"].notna().any()]


def _build_score_rows(scores: Mapping[HoleKind, LayerScores]) -> list[dict[str, Any]]:
    rows = []
    for hole_kind, kind_scores in scores.items():
        metrics = kind_scores.metrics
        layer_counts = "{layers_per_hole:.1f}, logged {logged_layers_per_hole:.1f}"
        rows.append(
            {
                "kind": hole_kind,
                "holes": int(metrics["holes"]),
                "accuracy": metrics["accuracy"],
                "interval": f"{metrics['accuracy_low']:.3f} to {metrics['accuracy_high']:.3f}",
                "majority": metrics["majority_accuracy"],
                "layers_per_hole": layer_counts.format(**metrics),
                "boundary_error_m": round(metrics["boundary_error_m"], 2),
            }
        )
    return rows


def _build_sections(
    site: Site,
    predicted: pd.DataFrame,
    scores: Mapping[HoleKind, LayerScores],
    notes: Sequence[str],
    rankings: _Rankings,
) -> list[Section]:
    sections = [
        Section("Data", " ".join(notes)),
        Section("Scores", _SCORES_CAPTION, _build_score_rows(scores)),
    ]
    for hole_kind, ranking in rankings.items():
        if len(ranking) > 1:
            sections.append(build_ranking_section(f"Candidates for {hole_kind}", ranking))

    logged = extract_logged_layers(site)
    for hole_kind, kind_scores in scores.items():
        labels = plots.format_plot_labels(kind_scores.strata)
        matrix_figure = plot_confusion_matrix(kind_scores.confusion_matrix, labels)

        labelled_ids = select_rows(site, hole_kind).dropna(subset="label")["hole_id"].unique()
        strata = list(dict.fromkeys([*kind_scores.strata, *logged["label"].unique()]))
        logs_figure = plots.plot_logs(
            site, plots.sample_plotted_holes(labelled_ids), strata, predicted, logged
        )
        sections += [
            Section(f"Strata in {hole_kind}", "", kind_scores.summarise_strata(), matrix_figure),
            Section(f"Logs of {hole_kind}", _LOGS_CAPTION, figure=logs_figure),
        ]
    return sections
