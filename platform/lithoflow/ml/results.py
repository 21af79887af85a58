"""The values that every field's ``train_model`` and ``evaluate_model`` exchange with callers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lithoflow.ml.predictor import Predictor

if TYPE_CHECKING:
    from lithoflow.io.report import Section


@dataclass(frozen=True)
class ReferencedModel[FieldPredictor: Predictor]:
    """A registered model to fine-tune or evaluate, with the URI that messages name."""

    uri: str
    predictor: FieldPredictor


@dataclass(frozen=True)
class EvaluationResult:
    """The scores of a model.

    Attributes:
        metrics: Logged to the run, printed as ``metrics``, and returned as ``Model.scores``.
        score_rows: The table of scores for the model and its baselines, printed as ``scores``.
        notes: Sentences that state the data, the split and any caveat.
        build_sections: Builds the report. It is lazy so that ``learn()`` draws no figures.
        extra_values: Further keys of the command's JSON output.
    """

    metrics: Mapping[str, float]
    score_rows: Sequence[Mapping[str, Any]]
    notes: Sequence[str]
    build_sections: Callable[[], Sequence[Section]]
    extra_values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainingResult:
    """A trained model and its held-out scores. A field may subclass it to add its own values.

    Attributes:
        kind: The model type, stored as a tag of the registered version.
        data_digest: Digest of the data set that the model was trained on.
    """

    predictor: Predictor
    kind: str
    data_digest: str
    evaluation: EvaluationResult
