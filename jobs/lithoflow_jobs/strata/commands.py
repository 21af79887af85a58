"""The implementation of ``lithoflow strata``. These commands always run locally.

Each function imports the heavy modules that only it needs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lithoflow.errors import InputError
from lithoflow.io.atomic import (
    WRITABLE_TABLE_SUFFIXES,
    check_output_file,
    check_output_unused,
    write_atomically,
)
from lithoflow.io.tables.writer import to_records, write_table
from lithoflow.strata.data.cleaning import (
    clean,
    describe_dropped_rows,
    describe_unused_columns,
    describe_unused_data,
)
from lithoflow.strata.data.layer_writer import LAYER_SUFFIXES, write_layers
from lithoflow.strata.data.reader import list_site_files, read_site
from lithoflow_jobs.cli.arguments import apply_overrides, split_paths_and_settings
from lithoflow_jobs.cli.output import format_key_values, format_prediction_tables, format_table
from lithoflow_jobs.commands.base import CommandResult


def summarise_site(
    arguments: Sequence[str], output: Path | None, apply_cleaning: bool
) -> CommandResult:
    """List the holes and the rows that cleaning drops, and write the rows to ``output`` if set."""
    files, settings = _parse_arguments(arguments)
    check_output_file(output, WRITABLE_TABLE_SUFFIXES, files)
    raw_site = read_site(*files, **settings)
    cleaned_site = clean(raw_site)
    site = cleaned_site if apply_cleaning else raw_site
    if output:
        write_table(output, site.to_table())

    notes = [f"{note} --json lists them." for note in describe_dropped_rows(cleaned_site.dropped)]
    notes += describe_unused_columns(site)
    if output and len(site.layers) and (len(site.readings) or len(site.samples)):
        notes.append(
            "Layers were written as a label on each row. `strata export` writes the layer table."
        )
    notes.append(f"CRS: {site.crs or 'not specified'}. Datum: {site.datum or 'not specified'}.")

    holes = site.summarise()
    values = {
        "holes": to_records(holes),
        "crs": site.crs,
        "datum": site.datum,
        "unused": list(site.unused_columns),
        "dropped": to_records(cleaned_site.dropped),
    }
    table = format_table(to_records(holes.dropna(axis=1, how="all")))
    return CommandResult(values, [table, "", *notes])


def classify_soundings(arguments: Sequence[str], output: Path | None) -> CommandResult:
    """Layer the soundings by soil behaviour type, and write the layers to ``output`` if set."""
    from lithoflow.strata.inference.export import LayeredSite, check_output
    from lithoflow.strata.inference.uncertainty import list_unlayered_holes
    from lithoflow.strata.processing.robertson import (
        BEHAVIOUR_TYPES,
        ClassificationOptions,
        classify,
    )
    from lithoflow.strata.spec import SPEC

    files, settings = _parse_arguments(arguments)
    check_output(output, files)
    options = {
        key: settings.pop(key) for key in ClassificationOptions.model_fields if key in settings
    }
    site = clean(read_site(*files, **settings))

    layers = classify(site, **options)
    review = list_unlayered_holes(site, layers, "no sleeve friction")
    result = LayeredSite(site, BEHAVIOUR_TYPES, layers, review)
    values = result.write(output) if output else result.to_prediction()
    if "water_table_m" not in options:
        values["notes"].append(
            "The water table was assumed to be at ground level. On land, set water_table_m=."
        )
    return CommandResult(values, format_prediction_tables(values, SPEC.printed_tables))


def export_layers(arguments: Sequence[str], output: Path) -> CommandResult:
    """Write the logged layers of the files to ``output``."""
    from lithoflow.strata.processing.layers import extract_logged_layers

    files, settings = _parse_arguments(arguments)
    check_output_file(output, LAYER_SUFFIXES, files)
    site = clean(read_site(*files, **settings))
    layers = extract_logged_layers(site)
    write_layers(output, site, layers)

    values = {"layers": len(layers), "holes": layers["hole_id"].nunique(), "path": str(output)}
    return CommandResult(values, [format_key_values(values), *describe_unused_data(site)])


def build_ground_model(
    layers: Path,
    arguments: Sequence[str],
    output: Path | None,
    column_locations: Sequence[str],
    section_locations: Sequence[str],
    log_hole_ids: Sequence[str],
    cell_size: float | None,
) -> CommandResult:
    """Fit a ground model, predict the requested columns, and write its files to ``output``.

    Args:
        layers: The file of predicted or corrected layers.
        arguments: Further files, and ``key=value`` settings.
        output: A new directory, or None to only predict columns.
        column_locations: The values of ``--at``.
        section_locations: The values of ``--section``.
        log_hole_ids: The values of ``--log``.
        cell_size: The value of ``--cell``.
    """
    from lithoflow.strata.processing.ground_model.surfaces import Framework
    from lithoflow.strata.reporting.ground_model import (
        describe_assumptions,
        predict_columns,
        write_ground_model,
    )

    if output:
        output = output.resolve()
        check_output_unused(output)
    elif section_locations or log_hole_ids or cell_size or not column_locations:
        raise InputError(
            "Pass -o DIRECTORY for the grids and the report, or only --at for columns."
        )
    if (layers / "review.csv").exists():
        raise InputError(f"{layers} contains its layers in several formats. Pass one of the files.")

    files, settings = _parse_arguments(arguments)
    order = _parse_order(settings.pop("order", ()))
    site = clean(read_site(*files, layers=[layers], **settings))
    framework = Framework.from_site(site, order=order)

    columns = predict_columns(framework, column_locations)
    notes = describe_assumptions(site, framework)
    values: dict[str, Any] = {
        "strata": framework.strata,
        "holes": len(framework.holes),
        "columns": columns,
        "notes": notes,
    }
    lines = []
    for column in columns:
        location = f"{column['easting']:.10g},{column['northing']:.10g}"
        lines.append(f"At {location}:\n{format_table(column['layers'])}\n")

    if output:
        with write_atomically(output) as directory:
            directory.mkdir()
            values |= write_ground_model(
                directory, site, framework, section_locations, log_hole_ids, cell_size
            )
        values["grids_path"] = str(output / "grids")
        values["report_path"] = str(output / "report.html")
        scores_table = format_table([values["scores"]])
        lines += ["Cross-validation:", scores_table, "", f"Report: {values['report_path']}"]
    return CommandResult(values, [*lines, *notes])


def generate_site(output: Path, overrides: Sequence[str]) -> CommandResult:
    """Write a synthetic site to the new directory ``output``."""
    from lithoflow.strata.synthetic import generated_site

    output = output.resolve()
    check_output_unused(output)
    with write_atomically(output) as directory:
        generated_site(**apply_overrides(overrides)).write(directory)

    values = {"data": str(output), "truth": str(output / "truth" / "layers.csv")}
    return CommandResult(values, [format_key_values(values)])


def _parse_arguments(arguments: Sequence[str]) -> tuple[list[Path], dict[str, Any]]:
    """Return the files that the paths expand to, and the ``key=value`` settings."""
    paths, settings = split_paths_and_settings(arguments)
    return list_site_files([str(Path(path)) for path in paths]), settings


def _parse_order(order: str | Sequence[object]) -> list[str]:
    """Parse ``order=a,b`` or ``order=[a, b]``."""
    if isinstance(order, str):
        return order.split(",")
    return [str(name) for name in order]
