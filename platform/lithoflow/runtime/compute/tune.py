"""Ray Tune: a resumable search over given candidates, with successive halving.

Tune's own ASHA and Optuna searchers are not used. Their results depend on the order in which trials
finish, and a resumed run must equal an uninterrupted one. The candidates are therefore sampled from
the seed beforehand, and ``HalvingSchedule`` decides which of them continue.

Each step stores its error as ``<candidate index>.json`` and its state as ``<index>.safetensors``.
The names of the first rung have the suffix ``-brief``.
"""

import json
from collections.abc import Callable, Sequence
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import safetensors.numpy
from ray import tune
from ray.tune.search import Searcher

from lithoflow.ml.artifact import Arrays
from lithoflow.ml.executor import Candidate, ScoreFunction, TrialConfig
from lithoflow.ml.selection.halving import HalvingSchedule, TrialStep
from lithoflow.runtime.compute.messaging import SendMessage, forward_errors, open_message_channel
from lithoflow.runtime.storage.path import StoragePath
from lithoflow.runtime.storage.staging import StagedInput, download_inputs
from lithoflow.threads import limit_threads

_MAX_RESTARTS = 3
_FIRST_RUNG_SUFFIX = "-brief"


class TrialOutcome(NamedTuple):
    """The last step of a candidate. If it was stopped early, that is the first rung."""

    candidate_index: int
    error: float
    is_stopped_early: bool
    directory: StoragePath

    def load_state(self) -> Arrays:
        """Load the arrays that the scoring function returned."""
        return _load_state(self.directory, TrialStep(self.candidate_index, self.is_stopped_early))


class _SearchContext(NamedTuple):
    """The arguments that all trials of a search have in common."""

    score: ScoreFunction[Any]
    candidates: Sequence[Candidate]
    data: Any
    staged_inputs: list[StagedInput]
    directory: StoragePath
    send_message: SendMessage


def search_candidates[Data](
    score: ScoreFunction[Data],
    candidates: Sequence[Candidate],
    data: Data,
    directory: StoragePath,
    on_trial: Callable[[TrialOutcome], None],
    gpus_per_trial: int = 0,
    staged_inputs: Sequence[StagedInput] = (),
) -> list[TrialOutcome]:
    """Run the steps of a search that ``directory`` does not contain yet.

    Args:
        score: Scores one step of one candidate.
        candidates: The settings to score.
        data: Passed to every call of ``score``.
        directory: Where the error and the state of each step are stored.
        on_trial: Called in the driver, at least once for each candidate.
        gpus_per_trial: The GPUs that each trial reserves.
        staged_inputs: Downloaded on the node of each trial.

    Returns:
        The outcome of every candidate, in order.
    """
    schedule = _restore_schedule(candidates, directory)
    for outcome in _list_outcomes(schedule, directory):
        on_trial(outcome)

    if schedule.list_pending_steps():
        with open_message_channel(on_trial) as send_message:
            context = _SearchContext(
                score, candidates, data, list(staged_inputs), directory, send_message
            )
            _run_tuner(schedule, context, gpus_per_trial)

    outcomes = _list_outcomes(schedule, directory)
    for outcome in outcomes:
        on_trial(outcome)
    return outcomes


def _run_tuner(schedule: HalvingSchedule, context: _SearchContext, gpus_per_trial: int) -> None:
    """Run all remaining steps, and record their errors in ``schedule``."""
    trainable = tune.with_parameters(_StepTrainable, context=context)
    # Tune pickles its own state, including the storage credentials. Resuming does not need that
    # state, so it goes to a temporary directory.
    with TemporaryDirectory(ignore_cleanup_errors=True) as state_directory:
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1, "gpu": gpus_per_trial}),
            tune_config=tune.TuneConfig(
                search_alg=_HalvingSearcher(schedule), num_samples=-1, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                name="ray",
                storage_path=state_directory,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=_MAX_RESTARTS),
                verbose=0,
            ),
        ).fit()
        if results.errors:
            raise results.errors[0]


def _restore_schedule(candidates: Sequence[Candidate], directory: StoragePath) -> HalvingSchedule:
    """Create the schedule, with the errors of the steps that ``directory`` contains."""
    schedule = HalvingSchedule([candidate.halving_group for candidate in candidates])
    stored_names = {file.name for file in directory.list_entries()}
    for index in range(len(candidates)):
        for is_first_rung in (True, False):
            step = TrialStep(index, is_first_rung)
            file = _get_step_file(directory, step, ".json")
            if file.name in stored_names:
                schedule.errors[step] = json.loads(file.read())
    return schedule


def _list_outcomes(schedule: HalvingSchedule, directory: StoragePath) -> list[TrialOutcome]:
    return [
        TrialOutcome(step.candidate_index, schedule.errors[step], step.is_first_rung, directory)
        for step in schedule.list_final_steps()
    ]


def _get_step_file(directory: StoragePath, step: TrialStep, extension: str) -> StoragePath:
    suffix = _FIRST_RUNG_SUFFIX if step.is_first_rung else ""
    return directory / f"{step.candidate_index}{suffix}{extension}"


def _load_state(directory: StoragePath, step: TrialStep) -> Arrays:
    return safetensors.numpy.load(_get_step_file(directory, step, ".safetensors").read())


class _HalvingSearcher(Searcher):
    """Suggests each step to Tune as soon as the schedule allows it."""

    def __init__(self, schedule: HalvingSchedule) -> None:
        super().__init__(metric="error", mode="min")
        self.schedule = schedule
        self.running_steps: dict[str, TrialStep] = {}
        self.has_failed = False

    def suggest(self, trial_id: str) -> Any:
        """Return a step's config, ``FINISHED``, or None to wait for the running steps."""
        pending_steps = self.schedule.list_pending_steps()
        if self.has_failed or not pending_steps:
            return Searcher.FINISHED
        for step in pending_steps:
            if step not in self.running_steps.values():
                self.running_steps[trial_id] = step
                return step._asdict()
        return None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        step = self.running_steps.pop(trial_id)
        if error:
            self.has_failed = True
        else:
            self.schedule.errors[step] = result["error"]


class _StepTrainable(tune.Trainable):
    """Scores one step, and stores its result."""

    def setup(self, config: dict[str, Any], context: Any = None) -> None:
        self.context: _SearchContext = context

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True  # allows the next trial to reuse this process

    def step(self) -> dict[str, Any]:
        score, candidates, data, staged_inputs, directory, send_message = self.context
        index = self.config["candidate_index"]
        step = TrialStep(index, self.config["is_first_rung"])
        first_rung = TrialStep(index, is_first_rung=True)

        with forward_errors(send_message), limit_threads(1):
            download_inputs(staged_inputs)
            state = {}
            if not step.is_first_rung and _get_step_file(directory, first_rung, ".json").exists():
                state = _load_state(directory, first_rung)
            error, state = score(TrialConfig(candidates[index], step.is_first_rung, state), data)
        error = float(error)

        # The error file is written last, and marks the step as complete.
        _get_step_file(directory, step, ".safetensors").write(safetensors.numpy.save(state))
        _get_step_file(directory, step, ".json").write(json.dumps(error).encode())
        if not step.is_first_rung:
            send_message(TrialOutcome(index, error, is_stopped_early=False, directory=directory))
        return {"error": error, "done": True}
