"""The training settings that ``learn()`` and the recipes have in common."""

from typing import Any, Self

from pydantic import Field, model_validator

from lithoflow.errors import InputError, prefix_errors
from lithoflow.fracture.models.base import StageClassifier
from lithoflow.fracture.models.model import StageModel
from lithoflow.fracture.models.registry import CLASSIFIERS
from lithoflow.ml.selection.search_space import expand_grid
from lithoflow.settings import Seed, Settings


class FractureTrainingConfig(Settings):
    """How to sample the videos, and which classifiers to cross-validate."""

    seed: Seed = 0
    """The random seed for initialisation and augmentation."""

    folds: int = Field(6, ge=2, le=100)
    """The number of cross-validation folds of whole videos; at most one fold per video is used."""

    every_s: float = Field(1, ge=0.001, le=3600)
    """The sampling interval in seconds. The model stores it and predicts at the same interval."""

    model: dict[str, Any] = {}  # noqa: RUF012
    """The classifier's ``kind`` (joint or lstm) and hyperparameters. Lists define a grid search."""

    @model_validator(mode="after")
    def _validate_model(self) -> Self:
        self.list_candidates()
        return self

    def list_candidates(self, parent: StageModel | None = None) -> list[StageClassifier]:
        """Expand ``model`` into candidates. When fine-tuning, they take the parent's architecture.

        Raises:
            InputError: If ``model`` is invalid, or its kind differs from the parent's.
        """
        with prefix_errors("model"):
            candidates = expand_grid(CLASSIFIERS, self.model)
        if parent is None:
            return candidates

        parent_kind = parent.classifier.kind
        if any(candidate.kind != parent_kind for candidate in candidates):
            raise InputError(
                f"init= is of the kind {parent_kind}. Set model.kind={parent_kind} to fine-tune it."
            )
        architecture = parent.classifier.model_dump(
            include=set(parent.classifier.architecture_keys)
        )
        adapted = [candidate.model_copy(update=architecture) for candidate in candidates]
        return list(dict.fromkeys(adapted))
