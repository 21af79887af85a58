"""The list of fields, and the loading of a stored model of any field."""

from pathlib import Path

from lithoflow.errors import InputError
from lithoflow.ml.artifact import Artifact
from lithoflow.ml.field_spec import FieldSpec
from lithoflow.ml.predictor import Predictor

FIELD_NAMES = ("porous", "micrograph", "seismic", "strata", "fracture")


def get_field_spec(name: str) -> FieldSpec:
    """Return the declaration of a field, without importing any other field.

    Raises:
        InputError: If ``name`` is not in ``FIELD_NAMES``.
    """
    match name:
        case "porous":
            from lithoflow.porous.spec import SPEC
        case "micrograph":
            from lithoflow.micrograph.spec import SPEC
        case "seismic":
            from lithoflow.seismic.spec import SPEC
        case "strata":
            from lithoflow.strata.spec import SPEC
        case "fracture":
            from lithoflow.fracture.spec import SPEC
        case _:
            raise InputError(f"The model has the unknown field {name!r}. Upgrade lithoflow.")
    return SPEC


def list_field_specs() -> list[FieldSpec]:
    """Return the declarations of all fields."""
    return [get_field_spec(name) for name in FIELD_NAMES]


def build_predictor(artifact: Artifact) -> Predictor:
    """Build the predictor of a model of any field."""
    return get_field_spec(artifact.field).load_predictor(artifact)


def load_predictor(directory: Path) -> Predictor:
    """Load a stored model of any field, without running any code from it."""
    return build_predictor(Artifact.load(directory))
