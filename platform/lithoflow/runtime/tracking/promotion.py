"""Promotion of a version to ``champion``, after comparing both versions on the same test data."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict

from mlflow.exceptions import MlflowException

from lithoflow.errors import InputError, UnknownModelError
from lithoflow.fields import get_field_spec
from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric
from lithoflow.runtime.tracking.lineage import DATA_DIGEST_TAG, list_evaluation_run_ids
from lithoflow.runtime.tracking.registry import CHAMPION_ALIAS, ModelVersion, Registry

PREVIOUS_ALIAS = "previous"
"""The alias of the champion before the last promotion."""

_RELATIVE_TOLERANCE = 1e-9
_DISPLAYED_DIGEST_LENGTH = 12


class MetricComparison(TypedDict):
    """One row of ``compared``: the metric ``score`` of both versions on the data set ``data``."""

    data: str
    score: str
    candidate: float
    champion: float
    worse: bool


class _TestSet(NamedTuple):
    """Identifies the samples that a run was scored on. Only equal test sets are comparable."""

    data_digest: str
    is_training_run: bool
    split_params: tuple[tuple[str, str], ...]


def promote_version(reference: str, force: bool) -> dict[str, Any]:
    """Make a version the champion of its model, and give the old champion the alias ``previous``.

    Args:
        reference: The version to promote, as for ``Registry.find_version``.
        force: Whether to promote a version that is worse than the champion, or of another field.

    Returns:
        The output of ``lithoflow models promote --json``: the URIs ``model`` and ``previous``,
        the ``MetricComparison`` rows ``compared``, and ``notes``.

    Raises:
        InputError: If the version cannot be loaded or, without ``force``, fails the comparison.
    """
    registry = Registry()
    candidate = registry.find_version(reference)
    predictor = registry.load_predictor(candidate)  # An unloadable version must not be promoted.
    champion = None
    with suppress(UnknownModelError):
        champion = registry.find_version(candidate.name)

    comparisons = []
    notes = []
    if champion and champion != candidate:
        if not force:
            _check_same_field(candidate, champion)
        spec = get_field_spec(predictor.field_name)
        comparisons = _compare_versions(registry, spec, candidate, champion)
        if not force:
            _check_no_regression(candidate, champion, comparisons)
        if not comparisons:
            notes.append(
                f"{candidate.uri} and {champion.uri} have no test data in common, so they were not "
                "compared. Score both on the same data with `lithoflow evaluate`."
            )
        registry.set_alias(champion, PREVIOUS_ALIAS)
    registry.set_alias(candidate, CHAMPION_ALIAS)
    return {
        "model": candidate.uri,
        "previous": champion.uri if champion else None,
        "compared": comparisons,
        "notes": notes,
    }


def _check_same_field(candidate: ModelVersion, champion: ModelVersion) -> None:
    if candidate.field != champion.field:
        raise InputError(
            f"{candidate.uri} is a {candidate.field} model, but the champion is a {champion.field} "
            "model, so its clients would fail. Pass --force to promote it anyway."
        )


def _check_no_regression(
    candidate: ModelVersion, champion: ModelVersion, comparisons: list[MetricComparison]
) -> None:
    regression = next((row for row in comparisons if row["worse"]), None)
    if regression:
        raise InputError(
            f"{candidate.uri} is worse than {champion.uri} on the same test data: its "
            f"{regression['score']} is {regression['candidate']:.4g} against "
            f"{regression['champion']:.4g}. Pass --force to promote it anyway."
        )


def _compare_versions(
    registry: Registry, spec: FieldSpec, candidate: ModelVersion, champion: ModelVersion
) -> list[MetricComparison]:
    """Compare the primary metrics on every test set that both versions were scored on."""
    candidate_results = _collect_metrics(registry, spec, candidate)
    champion_results = _collect_metrics(registry, spec, champion)
    comparisons = []
    for test_set, candidate_metrics in candidate_results.items():
        champion_metrics = champion_results.get(test_set, {})
        common_names = candidate_metrics.keys() & champion_metrics.keys()
        for metric in _select_metrics(spec, common_names):
            candidate_value = candidate_metrics[metric.name]
            champion_value = champion_metrics[metric.name]
            comparison = MetricComparison(
                data=test_set.data_digest[:_DISPLAYED_DIGEST_LENGTH],
                score=metric.name,
                candidate=candidate_value,
                champion=champion_value,
                worse=_is_worse(metric, candidate_value, champion_value),
            )
            comparisons.append(comparison)
    return comparisons


def _select_metrics(spec: FieldSpec, available_names: set[str]) -> list[PrimaryMetric]:
    """Return the available primary metrics by name. Fallbacks count only if there is no other."""
    metrics = sorted(metric for metric in spec.primary_metrics if metric.name in available_names)
    return [metric for metric in metrics if not metric.is_fallback] or metrics


def _is_worse(metric: PrimaryMetric, candidate_value: float, champion_value: float) -> bool:
    if metric.direction == "min":
        regression = candidate_value - champion_value
    else:
        regression = champion_value - candidate_value
    # The negated comparison makes NaN count as worse.
    return not regression <= _RELATIVE_TOLERANCE * abs(champion_value)


def _collect_metrics(
    registry: Registry, spec: FieldSpec, version: ModelVersion
) -> dict[_TestSet, dict[str, float]]:
    """Return the metrics of a version's training run and of its evaluations, by test set."""
    version_tags = registry.client.get_model_version(version.name, str(version.version)).tags
    run_ids = [version.run_id] if version.run_id else []
    run_ids += list_evaluation_run_ids(version_tags)

    metrics_by_test_set = defaultdict[_TestSet, dict[str, float]](dict)
    for run_id in run_ids:
        with suppress(MlflowException, KeyError):  # The run is deleted, or is not lithoflow's.
            run_data = registry.client.get_run(run_id).data
            test_set = _TestSet(
                data_digest=run_data.tags[DATA_DIGEST_TAG],
                is_training_run=run_id == version.run_id,
                split_params=_select_split_params(spec, run_data.params),
            )
            metrics_by_test_set[test_set] |= run_data.metrics
    return metrics_by_test_set


def _select_split_params(spec: FieldSpec, params: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Return the parameters that are split keys of the field, or nested in one."""
    section_prefixes = tuple(f"{key}." for key in spec.split_keys)
    return tuple(
        (key, value)
        for key, value in sorted(params.items())
        if key in spec.split_keys or key.startswith(section_prefixes)
    )
