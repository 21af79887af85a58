"""Opens and checks the data of ``lithoflow run`` and ``lithoflow evaluate`` for strata."""

from functools import partial
from typing import TYPE_CHECKING, Any

from lithoflow.io.paths import make_absolute
from lithoflow.ml.results import ReferencedModel
from lithoflow.progress import ProgressFactory
from lithoflow.strata.data.cleaning import describe_unused_data
from lithoflow.strata.training.model_selection import ModelSelection
from lithoflow_jobs.field_jobs import EvaluationJob, FieldJobs, TrainingJob
from lithoflow_jobs.strata.recipe import StrataDataConfig, StrataRecipe

if TYPE_CHECKING:
    from lithoflow.strata.inference.predictor import StrataPredictor
    from lithoflow.strata.training.pipeline import StrataTrainingResult


def prepare_training(
    recipe: StrataRecipe, parent: ReferencedModel[StrataPredictor] | None, progress: ProgressFactory
) -> TrainingJob[StrataTrainingResult]:
    """Read the recipe's site, and check that it can be trained on and that ``output`` is free."""
    from lithoflow.strata.inference.export import check_output
    from lithoflow.strata.training.pipeline import train_model

    progress("Reading the site", None)
    parent_model = parent.predictor.model if parent else None
    source = recipe.open_source(parent_model.extra_features if parent_model else ())
    ModelSelection.from_site(source.site, recipe, parent_model)  # fails before Ray starts
    output = make_absolute(recipe.output) if recipe.output else None
    check_output(output, source.paths)

    def write_output(result: StrataTrainingResult, values: dict[str, Any]) -> dict[str, Any]:
        if output is None:
            return values
        progress("Predicting the layers of the site", None)
        summary = result.predict_training_site(recipe.review).write(output)
        data_notes = describe_unused_data(result.site)  # which the training notes already cover
        output_notes = [note for note in summary["notes"] if note not in data_notes]
        return values | summary | {"notes": [*values["notes"], *output_notes, f"Layers: {output}"]}

    train = partial(train_model, source, recipe, parent=parent)
    return TrainingJob(recipe.to_absolute_config(), train, write_output)


def prepare_evaluation(
    model: ReferencedModel[StrataPredictor], settings: dict[str, Any]
) -> EvaluationJob:
    """Read the site, and check that it has labelled holes that the model can predict."""
    from lithoflow.strata.training.evaluation import evaluate_model, prepare_evaluation_site

    data_source = StrataDataConfig.parse(settings)
    source = data_source.open_source(model.predictor.model.extra_features)
    prepare_evaluation_site(model.predictor.model, source.site)  # fails before a run exists
    evaluate = partial(evaluate_model, model, source)
    return EvaluationJob(data_source.to_absolute_config(), evaluate, source.title)


JOBS = FieldJobs(StrataRecipe, StrataDataConfig, prepare_training, prepare_evaluation)
