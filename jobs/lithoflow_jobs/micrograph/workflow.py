"""Connects the micrograph recipes to the field's training and evaluation pipelines.

The pipelines import torch, so they are imported only when a job is prepared.
"""

from functools import partial
from typing import Any

from lithoflow.micrograph.training.sources import assign_splits
from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.progress import ProgressFactory
from lithoflow_jobs.field_jobs import EvaluationJob, FieldJobs, TrainingJob
from lithoflow_jobs.micrograph.recipe import MicrographDataConfig, MicrographRecipe


def prepare_training(
    recipe: MicrographRecipe, parent: ReferencedModel[Any] | None, progress: ProgressFactory
) -> TrainingJob[TrainingResult]:
    """Check the files, the test split and the scale factor of a recipe, and define its job."""
    source = assign_splits(recipe.open_source(), recipe.test)

    from lithoflow.micrograph.training.pipeline import resolve_scale, train_model

    config = recipe.to_absolute_config() | {"scale": resolve_scale(recipe, parent)}
    return TrainingJob(config, partial(train_model, source, recipe, parent=parent))


def prepare_evaluation(model: ReferencedModel[Any], settings: dict[str, Any]) -> EvaluationJob:
    """Check the settings and the files of an evaluation, and define its job."""
    data_config = MicrographDataConfig.parse(settings)
    source = data_config.open_source()

    from lithoflow.micrograph.training.evaluation import evaluate_model

    return EvaluationJob(data_config.to_absolute_config(), partial(evaluate_model, model, source))


JOBS = FieldJobs(MicrographRecipe, MicrographDataConfig, prepare_training, prepare_evaluation)
