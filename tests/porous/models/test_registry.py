"""The table of model kinds."""

import subprocess
import sys

import pytest

from lithoflow.errors import InputError
from lithoflow.porous.models.registry import SEARCHED_KINDS, get_model_kind


def test_registry_imports_neither_torch_nor_scikit_learn():
    code = (
        "import sys, lithoflow.porous.models.registry\n"
        "print([name for name in ('torch', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_searched_kinds_have_unique_seed_indices():
    assert len({kind.seed_index for kind in SEARCHED_KINDS.values()}) == len(SEARCHED_KINDS)


def test_get_model_kind_rejects_unknown_kind():
    with pytest.raises(InputError, match=r"unknown kind, 'gnn'.*Upgrade lithoflow"):
        get_model_kind("gnn")
