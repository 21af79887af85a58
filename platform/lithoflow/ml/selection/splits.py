"""Data splits that keep each group of related samples together."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from lithoflow.array_types import Int64Array
from lithoflow.errors import InputError
from lithoflow.settings import Settings

SPLIT_NAMES = ("train", "validation", "test")
MIN_GROUPS = 6
_MIN_TRAINING_GROUPS = 2  # For cross-validation.
_MAX_HELD_OUT_FRACTION = 0.8


class SplitFractions(Settings):
    """The fractions of the groups that are held out. The rest are for training."""

    validation: float = Field(0.15, gt=0, le=0.4)
    """Fraction of the groups that select the model and calibrate its interval."""

    test: float = Field(0.3, gt=0)
    """Fraction of the groups that give the test scores. With ``validation``, at most 0.8."""

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        total = self.validation + self.test
        if total > _MAX_HELD_OUT_FRACTION + 1e-9:
            raise ValueError(
                f"split.validation and split.test may add up to {_MAX_HELD_OUT_FRACTION} at most, "
                f"not {total:g}."
            )
        return self


def check_group_count(group_count: int) -> None:
    """Raise an InputError if there are too few groups to split."""
    if group_count < MIN_GROUPS:
        raise InputError(
            f"The samples form {group_count} independent groups, and a split needs {MIN_GROUPS}. "
            "Give more data."
        )


def split_by_group(groups: NDArray[Any], fractions: SplitFractions, seed: int) -> NDArray[np.str_]:
    """Return each sample's split name. A group is never divided, and no split is empty.

    >>> splits = split_by_group(np.arange(20), SplitFractions(), seed=0)
    >>> [int((splits == name).sum()) for name in SPLIT_NAMES]
    [11, 3, 6]

    Raises:
        InputError: If there are fewer than ``MIN_GROUPS`` groups.
    """
    group_names, group_indices = np.unique(groups, return_inverse=True)
    group_count = len(group_names)
    check_group_count(group_count)

    validation_count = max(round(fractions.validation * group_count), 1)
    test_count = max(round(fractions.test * group_count), 1)
    test_count = min(test_count, group_count - validation_count - _MIN_TRAINING_GROUPS)
    train_count = group_count - validation_count - test_count
    splits = np.repeat(SPLIT_NAMES, [train_count, validation_count, test_count])
    return np.random.default_rng(seed).permutation(splits)[group_indices]


def assign_folds_by_group(groups: ArrayLike, fold_count: int) -> Int64Array:
    """Return each sample's fold. The folds are balanced, and at most as many as the groups.

    >>> assign_folds_by_group(list("aaabcd"), 2).tolist()
    [0, 0, 0, 1, 1, 1]
    """
    from sklearn.model_selection import GroupKFold

    group_names, group_indices = np.unique(np.asarray(groups), return_inverse=True)
    splitter = GroupKFold(min(fold_count, len(group_names)))
    folds = np.empty_like(group_indices)
    for fold, (_, test_rows) in enumerate(splitter.split(group_indices, groups=group_indices)):
        folds[test_rows] = fold
    return folds
