"""The interface between a field's training pipeline and the processes that do its work.

A pipeline describes each stage to an ``Executor``. ``LocalExecutor`` runs the stages in this
process, and ``lithoflow.runtime.compute.executor.RayExecutor`` on Ray Data, Tune and Train.
This module imports no heavy library, because every prediction imports it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from lithoflow.ml.artifact import Arrays
from lithoflow.progress import ProgressFactory

if TYPE_CHECKING:
    from lithoflow.ml.dataset import Dataset
    from lithoflow.ml.nn.trainer import TrainingTask

type MakeRow[Item, Shared] = Callable[[Item, Shared, int], dict[str, Any]]
"""Computes one row from ``(item, shared, thread_count)``."""


class TaskResources(NamedTuple):
    """The resources that the task for one item requires.

    Attributes:
        memory_bytes: Peak memory of the task.
        gpus: GPUs to reserve.
        is_short_task: Whether the task is too short to wait for more than one CPU.
    """

    memory_bytes: int = 0
    gpus: int = 0
    is_short_task: bool = False


class BatchJob(NamedTuple):
    """Batch inference: ``compute(item, shared)`` returns the arrays of each item.

    Attributes:
        digest: Cache key. It must change with everything that changes the arrays.
        is_large: Whether the job takes longer than starting Ray.
        memory_bytes: Peak memory for one item.
        prefers_gpu: Whether a GPU makes the job faster.
        title: Progress title.
    """

    compute: Callable[[Any, Any], Arrays]
    items: Sequence[Any]
    shared: Any
    digest: str
    is_large: bool
    memory_bytes: int
    prefers_gpu: bool = False
    title: str = "Predicting"


MapBatches = Callable[[BatchJob], Iterator[Arrays]]
"""Runs a batch job, and yields the arrays of its items in order."""


def map_batches_serially(job: BatchJob) -> Iterator[Arrays]:
    """Run a batch job in this process, one item at a time."""
    return (job.compute(item, job.shared) for item in job.items)


class MetricSpec(NamedTuple):
    """How the error that a search or a training run minimises is logged.

    Attributes:
        key: Name of the logged metric.
        title: Name of the metric in progress messages.
        from_error: Converts the error to the metric's value.
    """

    key: str
    title: str
    from_error: Callable[[float], float] = float


TRAINING_LOSS = MetricSpec("training_loss", "training loss")


class Candidate(NamedTuple):
    """One hyperparameter setting of a search.

    Attributes:
        name: Name of the trial's child run.
        params: Hyperparameters, which are logged.
        halving_group: Candidates of one group compete in successive halving. None disables it.
        key: Identifies the candidate to the scoring function, if ``params`` does not.
    """

    name: str
    params: dict[str, Any]
    halving_group: str | None = None
    key: Any = None


class TrialConfig(NamedTuple):
    """One call of a scoring function.

    Attributes:
        is_first_rung: Whether to score with the reduced budget of successive halving.
        state: The arrays that the first rung returned, if there was one; otherwise empty.
    """

    candidate: Candidate
    is_first_rung: bool
    state: Arrays


type ScoreFunction[Data] = Callable[[TrialConfig, Data], tuple[float, Arrays]]
"""Returns the error of a trial, and the state to store."""


class TrialResult(NamedTuple):
    """The outcome of a candidate that was scored with the full budget."""

    candidate_index: int
    error: float
    load_state: Callable[[], Arrays]


class Executor(Protocol):
    """Runs the stages of a pipeline. Functions and arguments must be picklable by cloudpickle.

    Attributes:
        progress: Starts a progress stage.
        gpus_per_worker: GPUs that the recipe reserves for each training worker.
    """

    progress: ProgressFactory
    gpus_per_worker: int

    def count_gpus(self) -> int:
        """Return the number of GPUs that tasks can reserve."""

    def build_dataset[Item, Shared](
        self,
        title: str,
        name: str,
        make_row: MakeRow[Item, Shared],
        items: Sequence[Item],
        shared: Shared,
        resources: TaskResources,
        max_bad_fraction: float = 0,
    ) -> Dataset:
        """Compute a table with one row for each item, whose index is in the column ``id``.

        Args:
            title: Progress title.
            name: Directory of the data set in the run's storage. A resumed run reuses its rows.
            make_row: Computes a row. An item for which it raises ``LithoflowError`` is skipped.
            items: The inputs of the rows.
            shared: Passed to every call of ``make_row``.
            resources: Requirements of one item.
            max_bad_fraction: Largest fraction of the items that may be skipped. ``LocalExecutor``
                skips none.

        Raises:
            InputError: If more than ``max_bad_fraction`` of the items are skipped.
        """

    def map_items[Item, Shared](
        self,
        title: str,
        make_row: MakeRow[Item, Shared],
        items: Sequence[Item],
        shared: Shared,
        resources: TaskResources,
    ) -> list[dict[str, Any]]:
        """Return one small JSON-serialisable row for each item, without storing it."""

    def map_batches(self, job: BatchJob) -> Iterator[Arrays]:
        """Run a batch job, and yield the arrays of its items in order."""

    def search[Data](
        self,
        title: str,
        score: ScoreFunction[Data],
        candidates: Sequence[Candidate],
        data: Data,
        metric: MetricSpec,
        use_gpu: bool = False,
    ) -> list[TrialResult]:
        """Score candidates with successive halving. A run has at most one search.

        Args:
            title: Progress title.
            score: Scores one trial.
            candidates: The settings to score.
            data: Passed to every call of ``score``.
            metric: How the errors are logged.
            use_gpu: Whether each trial reserves ``gpus_per_worker`` GPUs.

        Returns:
            The trials that were not stopped early, in the order of ``candidates``.
        """

    def train(
        self,
        name: str,
        params: Mapping[str, Any],
        task: TrainingTask,
        metric: MetricSpec,
        max_cpus: int | None = 1,
    ) -> Arrays:
        """Train a network, and return the weights with the lowest validation error.

        Args:
            name: Name of the child run, and directory of the checkpoint in the run's storage.
            params: Hyperparameters to log.
            task: What to train.
            metric: How the validation error is logged.
            max_cpus: Most CPUs that one worker can use well, or None for no limit. The recipe's
                ``cpus_per_worker`` overrides it.
        """
