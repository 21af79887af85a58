"""Connects the fracture recipes to the field's training and evaluation pipelines."""

from functools import partial
from typing import TYPE_CHECKING, Any

from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.progress import ProgressFactory
from lithoflow_jobs.field_jobs import EvaluationJob, FieldJobs, TrainingJob
from lithoflow_jobs.fracture.recipe import FractureDataConfig, FractureRecipe

if TYPE_CHECKING:
    from lithoflow.fracture.inference.predictor import FracturePredictor


def prepare_training(
    recipe: FractureRecipe,
    parent: ReferencedModel[FracturePredictor] | None,
    progress: ProgressFactory,
) -> TrainingJob[TrainingResult]:
    """Check the recipe's tables, its video count and the kind of ``parent``."""
    from lithoflow.fracture.training.model_selection import check_video_count
    from lithoflow.fracture.training.pipeline import train_model

    source = recipe.open_source()
    if parent:
        recipe.list_candidates(parent.predictor.model)  # raises if the kinds differ
    check_video_count(len(source.experiments))

    train = partial(train_model, source, recipe, parent=parent)
    return TrainingJob(recipe.to_absolute_config(), train)


def prepare_evaluation(
    model: ReferencedModel[FracturePredictor], settings: dict[str, Any]
) -> EvaluationJob:
    """Check that each video has its stages. ``minerals`` defaults to those of the model."""
    from lithoflow.fracture.training.evaluation import evaluate_model

    config = FractureDataConfig.parse({"minerals": model.predictor.model.minerals} | settings)
    source = config.open_source()
    evaluate = partial(evaluate_model, model, source)
    return EvaluationJob(config.to_absolute_config(), evaluate, source.title)


JOBS = FieldJobs(FractureRecipe, FractureDataConfig, prepare_training, prepare_evaluation)
