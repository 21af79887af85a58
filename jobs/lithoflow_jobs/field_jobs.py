"""What a field contributes to ``lithoflow run`` and ``lithoflow evaluate``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lithoflow.ml.executor import Executor
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult, ReferencedModel, TrainingResult
from lithoflow.progress import ProgressFactory
from lithoflow.settings import Settings
from lithoflow_jobs.recipe import Recipe


@dataclass(frozen=True)
class TrainingJob[Result: TrainingResult]:
    """A recipe whose data have been opened and checked.

    Attributes:
        config: The settings that the run records, with absolute paths.
        train: Calls the field's ``train_model``.
        write_output: Writes the recipe's ``output`` after the model is registered. It receives the
            result and the values that the command will print, and returns the updated values.
    """

    config: Mapping[str, Any]
    train: Callable[[Executor, RunRecorder], Result]
    write_output: Callable[[Result, dict[str, Any]], dict[str, Any]] | None = None


@dataclass(frozen=True)
class EvaluationJob:
    """Evaluation data that have been opened and checked.

    Attributes:
        config: The settings that the run records, with absolute paths.
        evaluate: Calls the field's ``evaluate_model``.
        data_title: Names the data in the report's title.
    """

    config: Mapping[str, Any]
    evaluate: Callable[[Executor, RunRecorder], EvaluationResult]
    data_title: str = "new data"


@dataclass(frozen=True)
class FieldJobs:
    """The recipe and the workflow of a field.

    Both functions run before Ray starts and before a run exists, so that invalid input fails fast.

    Attributes:
        recipe_class: Validates the field's recipes.
        data_class: Validates the settings of ``lithoflow evaluate``.
        prepare_training: Takes the recipe, the model to fine-tune if any, and the progress display.
        prepare_evaluation: Takes the model and the unvalidated settings.
    """

    recipe_class: type[Recipe]
    data_class: type[Settings]
    prepare_training: Callable[
        [Any, ReferencedModel[Any] | None, ProgressFactory], TrainingJob[Any]
    ]
    prepare_evaluation: Callable[[ReferencedModel[Any], dict[str, Any]], EvaluationJob]
