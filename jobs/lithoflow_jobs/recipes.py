"""Finding, reading and validating recipes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lithoflow.errors import InputError, prefix_errors
from lithoflow.settings import suggest_name
from lithoflow_jobs.cli.arguments import apply_overrides, parse_yaml
from lithoflow_jobs.fields import get_field_jobs
from lithoflow_jobs.recipe import Recipe

MAX_RECIPE_BYTES = 2**20


def list_builtin_recipes() -> dict[str, Path]:
    """Return the file of each recipe in the package, by ``field/name``."""
    paths = sorted(Path(__file__).parent.glob("*/recipes/*.yaml"))
    return {f"{path.parts[-3]}/{path.stem}": path for path in paths}


def find_recipe_file(reference: str) -> Path:
    """Return the file of a built-in recipe's name, or ``reference`` itself as a path."""
    builtin_recipes = list_builtin_recipes()
    path = builtin_recipes.get(reference, Path(reference))
    if not path.is_file():
        suggestion = suggest_name(reference, list(builtin_recipes))
        raise InputError(f"{reference} is neither a file nor a built-in recipe. {suggestion}")
    return path


def load_recipe(reference: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe, apply the ``key=value`` overrides, and validate the result."""
    values = read_recipe_values(reference, overrides)
    with prefix_errors(reference):
        return validate_recipe(values)


def read_recipe_values(reference: str, overrides: Sequence[str]) -> dict[str, Any]:
    """Read a recipe and apply the overrides. The values remain unvalidated strings."""
    path = find_recipe_file(reference)
    with prefix_errors(reference):
        size_bytes = path.stat().st_size
        if size_bytes > MAX_RECIPE_BYTES:
            raise InputError(
                f"too large for a recipe ({size_bytes:,} bytes; at most {MAX_RECIPE_BYTES:,}). "
                "Print one to edit with `lithoflow recipes`."
            )
        return parse_recipe_values(path.read_bytes(), overrides)


def parse_recipe_values(text: str | bytes, overrides: Sequence[str]) -> dict[str, Any]:
    """Parse the YAML of a recipe and apply the overrides, without validating."""
    values = parse_yaml(text)
    return apply_overrides(overrides, values if isinstance(values, dict) else {})


def validate_recipe(values: Mapping[str, Any]) -> Recipe:
    """Validate values with the recipe class of their ``field``."""
    return get_field_jobs(values.get("field")).recipe_class.parse(values)
