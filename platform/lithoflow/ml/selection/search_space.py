"""Hyperparameter search spaces: grids of listed values, and seeded draws from ranges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from lithoflow.errors import InputError
from lithoflow.settings import Settings, suggest_name

MAX_CANDIDATES = 500


class LogUniform(NamedTuple):
    """The range of ``base ** exponent``, with a uniformly distributed exponent."""

    base: int
    min_exponent: float
    max_exponent: float
    is_integer: bool = False

    def sample(self, rng: np.random.Generator) -> float:
        value = self.base ** rng.uniform(self.min_exponent, self.max_exponent)
        return round(value) if self.is_integer else value


@dataclass(frozen=True)
class SearchSpace:
    """The values of each hyperparameter, as a list of choices or a range.

    >>> SearchSpace.from_settings({"width": "8,16", "depth": 2}).expand_grid()
    [{'width': '8', 'depth': 2}, {'width': '16', 'depth': 2}]
    """

    dimensions: Mapping[str, list[Any] | LogUniform]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Parse a recipe section, whose values are scalars, lists or comma-separated text."""
        return cls({key: _parse_choices(value) for key, value in settings.items()})

    def sample(self, rng: np.random.Generator) -> dict[str, Any]:
        """Draw one setting. The dimensions are drawn in order, and a constant uses no draw."""
        setting = {}
        for key, dimension in self.dimensions.items():
            if isinstance(dimension, LogUniform):
                setting[key] = dimension.sample(rng)
            else:
                setting[key] = dimension[rng.choice(len(dimension))]
        return setting

    def expand_grid(self) -> list[dict[str, Any]]:
        """Return every combination of the listed values. The last dimension varies fastest."""
        combinations = product(*self.dimensions.values())
        return [dict(zip(self.dimensions, values, strict=True)) for values in combinations]


def expand_grid[Config: Settings](
    registry: Mapping[str, type[Config]], settings: Mapping[str, Any]
) -> list[Config]:
    """Expand a recipe section into the distinct model configurations that it lists.

    Args:
        registry: The configuration class of each model kind. The first is the default.
        settings: The values of ``kind`` and of the hyperparameters. Each kind takes only the keys
            that its class defines.

    Raises:
        InputError: If a kind or a key is unknown, or the grid is empty or too large.
    """
    section = {"kind": next(iter(registry)), **settings}
    choices = {key: _parse_choices(value) for key, value in section.items()}
    _check_grid(registry, choices)

    configs: list[Config] = []
    for kind in choices["kind"]:
        config_class = registry[kind]
        dimensions = {key: choices[key] for key in config_class.model_fields if key in choices}
        for values in SearchSpace(dimensions | {"kind": [kind]}).expand_grid():
            config = config_class.parse(values)
            if config not in configs:
                configs.append(config)
    return configs


def _check_grid(registry: Mapping[str, type[Settings]], choices: Mapping[str, list[Any]]) -> None:
    combination_count = prod(map(len, choices.values()))
    if not 0 < combination_count <= MAX_CANDIDATES:
        raise InputError(
            f"defines {combination_count} parameter combinations; expected 1 to {MAX_CANDIDATES}."
        )
    valid_keys: dict[str, Any] = {}
    for kind in map(str, choices["kind"]):
        if kind not in registry:
            raise InputError(f"Unknown model kind {kind}. {suggest_name(kind, list(registry))}")
        valid_keys |= registry[kind].model_fields
    for key in choices:
        if key not in valid_keys:
            raise InputError(f"Unknown setting {key}. {suggest_name(key, list(valid_keys))}")


def _parse_choices(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = value.split(",")
    choices: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    return [None if choice == "none" else choice for choice in choices]
