"""``lithoflow models``."""

from dataclasses import asdict
from typing import Annotated, Any

import typer
from typer import Argument, Option

from lithoflow_jobs.cli.output import AsJson, format_key_values, format_table, print_result

app = typer.Typer(
    help="List, inspect and promote the registered models.", invoke_without_command=True
)

ModelReference = Annotated[str, Argument(help="NAME (its champion), NAME/VERSION or NAME@ALIAS.")]


@app.callback()
def list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_models(as_json)


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """List every version with its test scores."""
    from lithoflow.fields import list_field_specs
    from lithoflow.runtime.tracking.registry import Registry

    versions = Registry().list_versions()
    logged_metrics = {key for version in versions for key in version.metrics}
    listed_metrics = [
        key for spec in list_field_specs() for key in spec.listed_metrics if key in logged_metrics
    ]
    rows = [
        {"model": version.uri, "aliases": version.aliases}
        | {key: version.metrics.get(key) for key in listed_metrics}
        for version in versions
    ]
    text = format_table(rows) or "No model is registered yet. Try `lithoflow run porous/quick`."
    print_result({"models": [asdict(version) for version in versions]}, as_json, text)


@app.command("show")
def show_model(model: ModelReference, as_json: AsJson = False) -> None:
    """Show a version's run, recipe, code version, parent model, data set and source files."""
    from lithoflow.runtime.tracking.lineage import load_lineage
    from lithoflow.runtime.tracking.registry import Registry

    registry = Registry()
    version = registry.find_version(model)
    provenance = registry.get_provenance(version)
    lineage = load_lineage(registry.client, version.run_id) if version.run_id else {}
    summary = {
        "model": version.uri,
        "aliases": version.aliases,
        "run_id": version.run_id,
        "data_location": lineage.get("dataset", {}).get("location"),
    }
    lines = [format_key_values(summary | provenance | version.metrics)]
    source_rows = [
        {"source": source["path"], "sha256": source.get("sha256", source.get("digest"))}
        for source in lineage.get("sources", [])
    ]
    if source_rows:
        lines += ["", format_table(source_rows)]
    print_result(asdict(version) | {"run": provenance, "lineage": lineage}, as_json, *lines)


@app.command("promote")
def promote_model(
    model: Annotated[str, Argument(help="NAME/VERSION or NAME@ALIAS.")],
    force: Annotated[bool, Option("--force", help="Promote it even if it scores worse.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a version the champion, unless it scores worse on the same test data."""
    from lithoflow.runtime.tracking.promotion import promote_version

    _print_promotion(promote_version(model, force), as_json)


@app.command("rollback")
def rollback_model(
    name: Annotated[str, Argument(help="The name of a registered model.")], as_json: AsJson = False
) -> None:
    """Restore the champion from before the last promotion."""
    from lithoflow.runtime.tracking.promotion import PREVIOUS_ALIAS, promote_version

    _print_promotion(promote_version(f"{name}@{PREVIOUS_ALIAS}", force=True), as_json)


def _print_promotion(promotion: dict[str, Any], as_json: bool) -> None:
    lines = [format_table(promotion["compared"])] if promotion["compared"] else []
    lines += [*promotion["notes"], f"{promotion['model']} is the champion."]
    print_result(promotion, as_json, *lines)
