"""Training and evaluation runs of every field: start Ray, open the run, report and register."""

from typing import Any

from lithoflow.errors import InputError
from lithoflow.ml.results import ReferencedModel
from lithoflow.progress import ProgressFactory, ignore_progress
from lithoflow.runtime.compute.executor import RayExecutor, WorkerOptions
from lithoflow.runtime.storage.staging import Staging
from lithoflow.runtime.tracking.recorder import MlflowRecorder
from lithoflow.runtime.tracking.registry import ModelVersion, Registry
from lithoflow.runtime.tracking.run import open_run
from lithoflow_jobs.fields import get_field_jobs
from lithoflow_jobs.model_card import log_report
from lithoflow_jobs.recipe import Recipe


def run_training(
    recipe: Recipe,
    progress: ProgressFactory = ignore_progress,
    resume: str | None = None,
    staging: Staging | None = None,
) -> dict[str, Any]:
    """Train a model on Ray, and register it in MLflow.

    Args:
        recipe: The validated recipe.
        progress: The progress display.
        resume: The id of an unfinished run of this recipe.
        staging: The local copies of the recipe's remote files.

    Returns:
        The JSON output of ``lithoflow run``.
    """
    staging = staging or Staging()
    parent_version, parent = _load_parent(recipe)
    job = get_field_jobs(recipe.field).prepare_training(recipe, parent, progress)
    config = {**job.config, "init": parent.uri if parent else None}
    options = WorkerOptions(
        recipe.workers, recipe.cpus_per_worker, recipe.gpus_per_worker, recipe.stop_early
    )

    with RayExecutor(progress, staging.inputs, options=options) as executor:
        executor.start()
        with open_run(recipe.field, recipe.name, config, resume, staging) as run:
            progress(f"Run {run.id}", None)
            executor.run = run
            ancestor_run_id = parent_version.run_id if parent_version else None
            recorder = MlflowRecorder(run, staging, ancestor_run_id)
            result = job.train(executor, recorder)

            progress("Registering the model (MLflow)", None)
            title = f"{recipe.field.title()} model {recipe.name}"
            report = log_report(run, recorder, title, result.evaluation)
            tags = {"kind": result.kind, "data_digest": result.data_digest}
            version = Registry(run.client).register_version(
                result.predictor, recipe.name, run, tags, parent_version
            )

    values = {"run_id": run.id, "model": version.uri, "aliases": version.aliases, **report}
    if job.write_output:
        return job.write_output(result, values)
    return values


def run_evaluation(
    reference: str,
    settings: dict[str, Any],
    progress: ProgressFactory = ignore_progress,
    staging: Staging | None = None,
) -> dict[str, Any]:
    """Score a registered model on labelled data, in a run that is linked to its version.

    Args:
        reference: The model, as NAME, NAME/VERSION or NAME@ALIAS.
        settings: The data, with the keys of the field's recipes.
        progress: The progress display.
        staging: The local copies of remote files.

    Returns:
        The JSON output of ``lithoflow evaluate``.
    """
    staging = staging or Staging()
    version, model = _load_model(reference)
    field_name = model.predictor.field_name
    job = get_field_jobs(field_name).prepare_evaluation(model, settings)

    run_name = f"evaluate {version.name}/{version.version}"
    with open_run(field_name, run_name, job.config, staging=staging) as run:
        recorder = MlflowRecorder(run, staging, version.run_id)
        with RayExecutor(progress, staging.inputs, run) as executor:
            result = job.evaluate(executor, recorder)
        report = log_report(run, recorder, f"{version.uri} on {job.data_title}", result)
        Registry(run.client).link_evaluation(version, run)
    return {"run_id": run.id, "model": version.uri, **report}


def _load_model(reference: str) -> tuple[ModelVersion, ReferencedModel[Any]]:
    registry = Registry()
    version = registry.find_version(reference)
    return version, ReferencedModel(version.uri, registry.load_predictor(version))


def _load_parent(recipe: Recipe) -> tuple[ModelVersion, ReferencedModel[Any]] | tuple[None, None]:
    if not recipe.init:
        return None, None
    version, model = _load_model(recipe.init)
    if model.predictor.field_name != recipe.field:
        raise InputError(
            f"init={recipe.init} is a {model.predictor.field_name} model; expected a "
            f"{recipe.field} model."
        )
    return version, model
