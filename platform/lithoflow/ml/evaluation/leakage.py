"""Detection of evaluation data that a model, or one of its ancestors, was trained on."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from lithoflow.ml.recorder import RunRecorder

FingerprintExtractors = Mapping[str, Callable[[Any], Iterable[Hashable]]]
"""For each JSON artifact of a training run, a function that yields the training fingerprints."""


def describe_training_overlap(
    recorder: RunRecorder,
    model_uri: str,
    item_type: str,
    evaluated_items: Iterable[tuple[Hashable, str]],
    extractors: FingerprintExtractors | None = None,
) -> str | None:
    """Check evaluation data for leakage from the training data of a model and its ancestors.

    Args:
        recorder: The recorder of the current run.
        model_uri: The parent model or the evaluated model.
        item_type: Plural noun for the items, such as "holes".
        evaluated_items: The fingerprint and the name of each evaluated item.
        extractors: Where training runs store their fingerprints. The default is the keys of
            ``<item_type>.json``.

    Returns:
        A warning, or None if no evaluated item was used in training.
    """
    training_fingerprints: set[Hashable] = set()
    for artifact_name, extract in (extractors or {f"{item_type}.json": iter}).items():
        for artifact in recorder.load_ancestor_artifacts(artifact_name):
            training_fingerprints.update(extract(artifact))

    items = list(evaluated_items)
    overlapping_names = [name for key, name in items if key in training_fingerprints]
    if not overlapping_names:
        return None
    return (
        f"{len(overlapping_names)} of {len(items)} evaluated {item_type}, including "
        f"{overlapping_names[0]}, were in the training data of {model_uri}. "
        "The metrics are optimistic."
    )
