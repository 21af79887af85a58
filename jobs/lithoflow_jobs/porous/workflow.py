"""The porous field's part of ``lithoflow run`` and ``lithoflow evaluate``."""

from functools import partial
from typing import TYPE_CHECKING, Any

from lithoflow.ml.results import ReferencedModel, TrainingResult
from lithoflow.porous.training.config import PorousDataConfig
from lithoflow.progress import ProgressFactory
from lithoflow_jobs.field_jobs import EvaluationJob, FieldJobs, TrainingJob
from lithoflow_jobs.porous.recipe import PorousRecipe

if TYPE_CHECKING:
    from lithoflow.porous.inference.predictor import PorousPredictor
    from lithoflow.porous.training.sources import SampleManifest


def prepare_training(
    recipe: PorousRecipe, parent: ReferencedModel[PorousPredictor] | None, progress: ProgressFactory
) -> TrainingJob[TrainingResult]:
    """Choose the recipe's samples, and check that its models can be trained on them."""
    from lithoflow.porous.training.pipeline import check_training_inputs, train_model
    from lithoflow.porous.training.sources import plan_samples

    manifest = plan_samples(recipe)
    check_training_inputs(manifest, recipe, parent)
    return TrainingJob(
        config=_build_recorded_config(recipe, manifest),
        train=partial(train_model, manifest, recipe, parent=parent),
    )


def prepare_evaluation(
    model: ReferencedModel[PorousPredictor], settings: dict[str, Any]
) -> EvaluationJob:
    """Choose the samples. By default, they are simulated with the ``sides`` of training."""
    from lithoflow.porous.training.evaluation import check_evaluation_inputs, evaluate_model
    from lithoflow.porous.training.sources import plan_samples

    default_sides = "periodic" if "study" in settings else model.predictor.domain.sides
    source = PorousDataConfig.parse({"sides": default_sides, **settings})
    manifest = plan_samples(source)
    check_evaluation_inputs(model, manifest)
    return EvaluationJob(
        config=_build_recorded_config(source, manifest),
        evaluate=partial(evaluate_model, model, manifest),
    )


def _build_recorded_config(source: PorousDataConfig, manifest: SampleManifest) -> dict[str, Any]:
    """Return the settings with absolute paths, so that they work from any directory."""
    return source.to_absolute_config([file["path"] for file in manifest.sources])


JOBS = FieldJobs(PorousRecipe, PorousDataConfig, prepare_training, prepare_evaluation)
