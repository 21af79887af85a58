"""The only module of these tests that imports internal names. Update it when they move."""

from typing import Any


def get_cli_app() -> Any:
    """Return the root ``typer.Typer`` application."""
    from lithoflow_jobs.cli.main import app

    return app


def build_http_app() -> Any:
    """Return the FastAPI application, without a token and without Ray Serve."""
    from lithoflow_serving.http.routes import build_api

    return build_api(None)


def load_recipe(reference: str, overrides: list[str]) -> Any:
    """Return the pydantic model of a shipped recipe or YAML file, with ``key=value`` overrides."""
    from lithoflow_jobs import recipes

    return recipes.load_recipe(reference, overrides)


def compute_inputs_digest(reference: str, overrides: list[str]) -> str:
    """Return the ``inputs_digest`` tag that a run of the recipe would set, without starting Ray.

    The value must come from the code that the run uses. Do not reimplement the digest here.
    """
    recipe = load_recipe(reference, overrides)
    match recipe.field:
        case "porous":
            from lithoflow.porous.training.sources import plan_samples

            return plan_samples(recipe).inputs_digest
        case "seismic":
            from lithoflow_jobs.seismic.workflow import open_source

            return open_source(recipe).compute_inputs_digest()
        case "strata" | "fracture":
            return recipe.open_source().compute_inputs_digest()
    from lithoflow.micrograph.training import dataset

    return dataset.compute_inputs_digest(recipe.open_source())
