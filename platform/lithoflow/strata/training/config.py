"""The training settings of ``learn()`` and of the recipes."""

from typing import Any, Self

from pydantic import Field, model_validator

from lithoflow.settings import CommaSeparatedStrings, Seed, Settings
from lithoflow.strata.models.base import LayerClassifier
from lithoflow.strata.models.registry import expand_candidates
from lithoflow.strata.processing.logs import DEFAULT_MIN_THICKNESS_M, HOLE_KINDS, HoleKind


class StrataTrainingConfig(Settings):
    """How the classifiers of a site are selected and trained."""

    seed: Seed = 0
    """The random seed."""

    order: CommaSeparatedStrings = ()
    """The strata from top to bottom. By default, the allowed order is inferred from the logs."""

    thinnest_m: float = Field(DEFAULT_MIN_THICKNESS_M, ge=0, le=100)
    """The minimum thickness of a predicted layer, in metres."""

    folds: int = Field(5, ge=2, le=20)
    """The number of cross-validation folds. Each hole is in one fold."""

    soundings: dict[str, Any] = {}  # noqa: RUF012
    """The model ``kind`` for soundings, and its hyperparameters. Lists define a grid search."""

    samples: dict[str, Any] = {}  # noqa: RUF012
    """The model ``kind`` for borehole samples, and its hyperparameters, in the same form."""

    def list_candidates(self, hole_kind: HoleKind) -> list[LayerClassifier]:
        """Expand the section for ``hole_kind`` into its candidates."""
        section = self.soundings if hole_kind == "soundings" else self.samples
        return expand_candidates(hole_kind, section)

    @model_validator(mode="after")
    def _validate_candidates(self) -> Self:
        for hole_kind in HOLE_KINDS:
            self.list_candidates(hole_kind)
        return self
