"""The settings of labelling and training, which recipes and ``learn`` share."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from lithoflow.errors import InputError
from lithoflow.ml.selection.splits import SplitFractions
from lithoflow.porous.data.pack_study import STUDY_SIZE
from lithoflow.porous.data.sampling import PackRanges, SamplingConfig
from lithoflow.porous.data.scans import ImageSettings
from lithoflow.porous.models.base import NetworkConfig
from lithoflow.porous.models.networks.cnn3d import Cnn3dConfig
from lithoflow.porous.models.networks.lstm import LstmConfig
from lithoflow.porous.models.networks.midplane import MidplaneConfig
from lithoflow.porous.models.networks.residual import ResidualConfig
from lithoflow.porous.models.registry import MODEL_VARIANTS, NETWORK_KINDS
from lithoflow.porous.processing.lbm.devices import Device
from lithoflow.settings import (
    CommaSeparated,
    InputPaths,
    MaxBadFraction,
    Seed,
    Settings,
    suggest_name,
)

FILE_KEYS = frozenset({"group", "cut", "axis", "pore", "shape", "dtype", "dataset", "region"})
"""The keys that apply only to samples from files."""


def _expand_all_axes(value: object) -> object:
    if value == "all":
        return [0, 1, 2]
    return [value] if isinstance(value, Integral) else value


Axis = Annotated[int, Field(ge=0, le=2)]
AxisList = Annotated[list[Axis], CommaSeparated, BeforeValidator(_expand_all_axes)]
ModelNames = Annotated[list[str], CommaSeparated, Field(min_length=1)]


class LabellingConfig(SamplingConfig):
    """How samples are drawn and simulated."""

    axis: AxisList = Field([0, 1, 2], min_length=1)
    """The flow axes of the cubes: ``all``, ``0`` or ``0,1``. For a table, the default axis."""
    device: Device = "auto"
    """Where the solver runs: ``auto``, ``cpu`` or ``cuda``."""
    max_steps: PositiveInt = 20_000
    """The solver's step limit. A sample that has not converged by then is skipped."""
    max_bad_share: MaxBadFraction = 0.05
    """The largest fraction of unreadable or unconverged samples that may be skipped."""

    def resolve_measured_axis(self) -> int:
        """Return the one axis of measured samples. ``all``, the default, stands for axis 0."""
        if len(set(self.axis)) == 2:
            raise InputError(
                f"axis={','.join(map(str, self.axis))}: a measured sample has one axis. Give one "
                "axis or, in a table, a column named axis."
            )
        return min(self.axis)


class PorousDataConfig(LabellingConfig, ImageSettings):
    """Labelled samples: the files in ``data``, generated ``packs``, or the pack ``study``."""

    data: InputPaths = ()
    """Scans (paths or glob patterns), one table of measurements, or one DeePore file."""
    group: str | None = None
    """The table column whose groups a split keeps together. The default column is ``group``."""
    packs: PackRanges | None = None
    """The ranges from which sphere packs are generated."""
    study: Literal["shipped", "simulated"] | None = None
    """Use the pack study, with its ``shipped`` labels or with newly ``simulated`` ones."""

    def check_keys_unset(self, keys: Collection[str], source_name: str) -> None:
        """Raise an InputError if one of ``keys``, which the source ignores, is not the default."""
        values = dict(self)
        for key in sorted(keys):
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            if values[key] != default:
                raise InputError(f"{key} does not apply to {source_name}. Omit it.")

    def to_absolute_config(self, paths: Sequence[str]) -> dict[str, Any]:
        """Return the settings with ``data`` expanded to ``paths``, for use from any directory."""
        unused_keys = set() if paths else {"data", *FILE_KEYS}
        expanded = self.model_copy(update={"data": tuple(paths)})
        return expanded.model_dump(mode="json", exclude=unused_keys)

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        is_generated = bool(self.packs or self.study)
        if not self.data and not is_generated:
            raise ValueError(
                "No labelled data. Give data=SCAN, data=[SCAN,SCAN] or data=TABLE.csv."
            )
        if self.data and is_generated:
            raise ValueError(
                "data cannot be combined with packs or study, which generate packs. For scans, "
                "run porous/default."
            )
        if is_generated:
            self.check_keys_unset(FILE_KEYS, "generated packs")
        if self.study and (self.packs or self.sides != "periodic" or self.samples > STUDY_SIZE):
            raise ValueError(
                f"study={self.study} is a fixed set of packs; expected sides=periodic, samples of "
                f"at most {STUDY_SIZE} and no packs section. Run porous/packs for the study, or "
                "porous/quick for other packs."
            )
        return self


class PorousTrainingConfig(Settings):
    """Which models are fitted, and with which hyperparameters."""

    seed: Seed = 0
    """Seeds the samples, the split, the search and the training."""
    models: ModelNames = Field(["residual", "knn", "forest", "svr", "lstm"])
    """The models to fit. The one with the lowest validation RMSE is selected."""
    split: SplitFractions = SplitFractions()
    """The fractions of the groups that are held out."""
    sequence_steps: PositiveInt = 32
    """The length to which each slice sequence is averaged."""
    trials: PositiveInt = 12
    """The number of hyperparameter candidates for each KNN, forest and SVR model."""
    residual: ResidualConfig = ResidualConfig()
    """The settings of the ``residual`` network."""
    lstm: LstmConfig = LstmConfig()
    """The settings of the ``lstm`` networks."""
    cnn3d: Cnn3dConfig = Cnn3dConfig()
    """The settings of the ``cnn3d`` network."""
    midplane: MidplaneConfig = MidplaneConfig()
    """The settings of the ``midplane`` network."""

    def get_network_config(self, kind_name: str) -> NetworkConfig:
        """Return the section named after a network kind, or its defaults if it has no section."""
        return dict(self).get(kind_name, NETWORK_KINDS[kind_name].default_config)

    @model_validator(mode="after")
    def _check_model_names(self) -> Self:
        for name in self.models:
            if name not in MODEL_VARIANTS:
                suggestion = suggest_name(name, list(MODEL_VARIANTS))
                raise ValueError(f"Unknown model {name} in models. {suggestion}")
        return self


class ArrayTrainingConfig(PorousTrainingConfig, LabellingConfig):
    """The settings of ``learn``: those of a recipe, without the keys that name or read files."""
