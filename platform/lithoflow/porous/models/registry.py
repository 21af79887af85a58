"""The table of model kinds, and the model names that a recipe can list.

To add a model, write a module in ``classical/`` or ``networks/`` that defines ``KIND``, and add one
line to ``SEARCHED_KINDS`` or ``NETWORK_KINDS``. The key is stored in ``model.json`` as ``kind``.
"""

from typing import NamedTuple

from lithoflow.errors import InputError
from lithoflow.porous.models.base import ModelKind, NetworkKind, SearchedKind
from lithoflow.porous.models.classical import forest, knn, svr
from lithoflow.porous.models.networks import cnn3d, lstm, midplane, residual
from lithoflow.porous.processing.morphology import SEQUENCE_NAMES
from lithoflow.porous.processing.pore_network.estimator import TRAIT_NAMES

SEARCHED_KINDS: dict[str, SearchedKind] = {
    "knn": knn.KIND,
    "forest": forest.KIND,
    "svr": svr.KIND,
}

NETWORK_KINDS: dict[str, NetworkKind] = {
    "lstm": lstm.KIND,
    "cnn3d": cnn3d.KIND,
    "midplane": midplane.KIND,
    "residual": residual.KIND,
}

_KINDS: dict[str, ModelKind] = {**SEARCHED_KINDS, **NETWORK_KINDS}

SIZE_DEPENDENT_TRAIT = "concentration"
"""The trait that depends on the image size. No model reads it, so no model depends on the size."""


class ModelVariant(NamedTuple):
    """A model that a recipe can name: a kind, optionally restricted to one slice sequence."""

    kind_name: str
    sequence_name: str | None = None

    @property
    def channels(self) -> list[int]:
        """The indices of the inputs that the model reads, in SEQUENCE_NAMES or TRAIT_NAMES."""
        if self.sequence_name:
            return [SEQUENCE_NAMES.index(self.sequence_name)]

        match _KINDS[self.kind_name].input_type:
            case "sequences":
                return list(range(len(SEQUENCE_NAMES)))
            case "traits":
                return [
                    index for index, name in enumerate(TRAIT_NAMES) if name != SIZE_DEPENDENT_TRAIT
                ]
            case "voxels" | "midplanes":
                return []


def _list_variants() -> dict[str, ModelVariant]:
    """Name every kind, and every sequence model on each single sequence."""
    variants = {kind_name: ModelVariant(kind_name) for kind_name in _KINDS}
    for kind_name, kind in _KINDS.items():
        if kind.input_type == "sequences":
            for sequence_name in SEQUENCE_NAMES:
                variants[f"{kind_name}_{sequence_name}"] = ModelVariant(kind_name, sequence_name)
    return variants


MODEL_VARIANTS = _list_variants()
"""The values that the recipe key ``models`` accepts."""


def get_model_kind(kind_name: str) -> ModelKind:
    """Look up a kind, or raise an InputError if this release does not have it."""
    if kind_name not in _KINDS:
        raise InputError(
            f"The model has an unknown kind, {kind_name!r}; expected one of {', '.join(_KINDS)}. "
            "Upgrade lithoflow."
        )
    return _KINDS[kind_name]
