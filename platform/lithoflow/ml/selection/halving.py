"""Synchronous successive halving with two rungs.

ASHA and Optuna's pruners depend on the order in which trials finish, and a resumed run must equal
an uninterrupted one. This schedule therefore promotes a group only after its whole first rung.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lithoflow.arithmetic import ceil_div

MIN_GROUP_SIZE = 4


class TrialStep(NamedTuple):
    """One rung of one candidate."""

    candidate_index: int
    is_first_rung: bool


class HalvingSchedule:
    """Decides which steps to run, from the ``errors`` that the caller has recorded so far.

    All candidates of a group run the first rung, and the better half runs the second. Candidates
    without a group, or in one smaller than ``MIN_GROUP_SIZE``, run only the second.

    >>> schedule = HalvingSchedule(["a"] * 4)
    >>> schedule.errors |= zip(schedule.list_pending_steps(), [3.0, 1.0, 4.0, 2.0])
    >>> [step.candidate_index for step in schedule.list_pending_steps()]
    [1, 3]
    """

    def __init__(self, halving_groups: Sequence[str | None]) -> None:
        self.errors: dict[TrialStep, float] = {}
        self._members = defaultdict[str | None, list[int]](list)
        for index, group in enumerate(halving_groups):
            is_halved = halving_groups.count(group) >= MIN_GROUP_SIZE
            self._members[group if is_halved else None].append(index)

    def list_pending_steps(self) -> list[TrialStep]:
        """List the steps that can run now and have no recorded error."""
        steps: list[TrialStep] = []
        for group, members in self._members.items():
            if group is not None:
                steps += [TrialStep(index, is_first_rung=True) for index in members]
        for group in self._members:
            steps += [TrialStep(index, is_first_rung=False) for index in self._promote(group)]
        return [step for step in steps if step not in self.errors]

    def list_final_steps(self) -> list[TrialStep]:
        """List the last step of each candidate whose outcome is known, by candidate index.

        The last step of a candidate that was stopped early is its first rung.
        """
        steps: list[TrialStep] = []
        for group, members in self._members.items():
            promoted = self._promote(group)
            if promoted:
                steps += [TrialStep(index, index not in promoted) for index in members]
        return sorted(step for step in steps if step in self.errors)

    def _promote(self, group: str | None) -> list[int]:
        """Return the members that run the second rung, or none while the first is incomplete."""
        members = self._members[group]
        if group is None:
            return members
        if any(TrialStep(index, True) not in self.errors for index in members):
            return []
        ranked = sorted(members, key=lambda index: self.errors[TrialStep(index, True)])
        return ranked[: ceil_div(len(members), 2)]
