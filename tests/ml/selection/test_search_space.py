from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lithoflow.errors import InputError
from lithoflow.ml.selection.search_space import LogUniform, SearchSpace, expand_grid
from lithoflow.settings import Settings


class TreeConfig(Settings):
    kind: Literal["tree"] = "tree"
    depth: int = 1


class LinearConfig(Settings):
    kind: Literal["linear"] = "linear"


REGISTRY = {"tree": TreeConfig, "linear": LinearConfig}


@given(st.integers(0, 999))
def test_sample_draws_in_declared_order(seed):
    """Resumed runs look up trials by index, so a seed must always give the same settings."""
    space = SearchSpace(
        {"trees": [100], "leaf": LogUniform(2, 0, 3.5, is_integer=True), "weights": ["a", "b"]}
    )
    rng = np.random.default_rng(seed)
    expected = {
        "trees": 100,
        "leaf": round(2 ** rng.uniform(0, 3.5)),
        "weights": rng.choice(["a", "b"]),
    }
    assert space.sample(np.random.default_rng(seed)) == expected


def test_grid_gives_each_kind_only_its_keys():
    configs = expand_grid(REGISTRY, {"kind": "linear,tree", "depth": "2,3,2"})
    assert configs == [LinearConfig(), TreeConfig(depth=2), TreeConfig(depth=3)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "tre"}, "Did you mean tree"),
        ({"kind": "linear", "depth": 2}, "Unknown setting depth"),
        ({"depth": list(range(720))}, "720 parameter combinations; expected 1 to 500"),
    ],
)
def test_invalid_grid_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        expand_grid(REGISTRY, settings)
