"""The classifier class of each model kind."""

from collections.abc import Mapping
from typing import Any

from lithoflow.errors import prefix_errors
from lithoflow.ml.selection.search_space import expand_grid
from lithoflow.strata.models.base import LayerClassifier
from lithoflow.strata.models.sample_classifiers import (
    EstimatorClassifier,
    KnnClassifier,
    MlpClassifier,
)
from lithoflow.strata.models.sounding_classifiers import SequenceClassifier
from lithoflow.strata.models.tagger import Tagger
from lithoflow.strata.processing.logs import HoleKind

CLASSIFIERS: dict[HoleKind, dict[str, type[LayerClassifier]]] = {
    "soundings": {
        "tagger": Tagger,
        "rnn": SequenceClassifier,
        "lstm": SequenceClassifier,
        "gru": SequenceClassifier,
        "transformer": SequenceClassifier,
    },
    "samples": {
        "tagger": Tagger,
        "knn": KnnClassifier,
        "bayes": EstimatorClassifier,
        "tree": EstimatorClassifier,
        "forest": EstimatorClassifier,
        "svm": EstimatorClassifier,
        "mlp": MlpClassifier,
    },
}
"""The model kinds for each kind of hole. The first is the default."""


def expand_candidates(hole_kind: HoleKind, section: Mapping[str, Any]) -> list[LayerClassifier]:
    """Return every combination of the values in the recipe section for ``hole_kind``.

    >>> candidates = expand_candidates("samples", {"kind": "knn,bayes", "neighbours": [4, 5]})
    >>> [candidate.kind for candidate in candidates]
    ['knn', 'knn', 'bayes']

    Raises:
        InputError: If a kind, key or value is invalid.
    """
    with prefix_errors(hole_kind):
        return expand_grid(CLASSIFIERS[hole_kind], section)
