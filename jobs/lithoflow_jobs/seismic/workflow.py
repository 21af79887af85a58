"""Opens and checks the data of a seismic run, and passes it to the field's pipeline."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.progress import ProgressFactory
from lithoflow.seismic.training.sources import SeismicSource
from lithoflow_jobs.field_jobs import EvaluationJob, FieldJobs, TrainingJob
from lithoflow_jobs.seismic.recipe import SeismicDataConfig, SeismicRecipe

if TYPE_CHECKING:
    from lithoflow.seismic.inference.predictor import SeismicPredictor


def open_source(config: SeismicDataConfig) -> SeismicSource:
    """Open or generate the surveys that the settings describe."""
    if config.generated:
        return SeismicSource.from_synthetic(config.generated, config.seed, config)
    return SeismicSource.from_path(config.data or "", config)


def prepare_training(
    recipe: SeismicRecipe,
    parent: ReferencedModel[SeismicPredictor] | None,
    progress: ProgressFactory,
) -> TrainingJob[TrainingResult]:
    """Open and check a recipe's data and its output path."""
    from lithoflow.seismic.inference.export import PredictionWriter
    from lithoflow.seismic.training.pipeline import split_and_check_inputs, train_model

    progress("Reading the survey and its labels", None)
    source = open_source(recipe)
    split_and_check_inputs(source, recipe, parent)

    # The pipeline writes the output itself, so that the survey is predicted only once.
    output = Path(recipe.output) if recipe.output else None
    writer = PredictionWriter(source.surveys, recipe, output, source.is_section_directory)
    train = partial(train_model, source, recipe, parent=parent, writer=writer)
    return TrainingJob(recipe.to_absolute_config(), train)


def prepare_evaluation(
    model: ReferencedModel[SeismicPredictor], settings: dict[str, Any]
) -> EvaluationJob:
    """Open the data of ``lithoflow evaluate``, and check it against the model."""
    from lithoflow.seismic.training.evaluation import check_evaluation_inputs, evaluate_model

    config = SeismicDataConfig.parse(settings)
    source = open_source(config)
    check_evaluation_inputs(model.predictor.model, source)
    evaluate = partial(evaluate_model, model, source)
    return EvaluationJob(config.to_absolute_config(), evaluate, data_title=source.title)


JOBS = FieldJobs(SeismicRecipe, SeismicDataConfig, prepare_training, prepare_evaluation)
