"""The arguments of ``lithoflow strata``. ``commands`` is imported only when a command runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lithoflow_jobs.cli.output import AsJson, print_result

app = typer.Typer(help="Cone soundings, boreholes and soil layers.", no_args_is_help=True)

SiteArguments = Annotated[
    list[str],
    Argument(
        metavar="FILE... [KEY=VALUE]...",
        help="GEF, BRO-XML, AGS, CSV, xlsx or Parquet files, or directories. "
        "Settings: crs= label= columns.X=",
    ),
]
_LAYER_FILE_HELP = "The layer file to write: .csv, .xlsx, .parquet, .ags or .geojson"


@app.command("read")
def read_site(
    arguments: SiteArguments,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the readings and samples: .csv, .xlsx or .parquet."),
    ] = None,
    apply_cleaning: Annotated[
        bool, Option("--clean", help="Omit the rows that cleaning drops.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the holes in the files, and each row that cleaning drops, with the reason."""
    from lithoflow_jobs.strata import commands

    result = commands.summarise_site(arguments, output, apply_cleaning)
    print_result(result.values, as_json, *result.lines)


@app.command("classify")
def classify_soundings(
    arguments: SiteArguments,
    output: Annotated[
        Path | None, Option("--output", "-o", help=f"{_LAYER_FILE_HELP}; or a new directory.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Layer soundings by Robertson's soil behaviour type. Settings: water_table_m= area_ratio=."""
    from lithoflow_jobs.strata import commands

    result = commands.classify_soundings(arguments, output)
    print_result(result.values, as_json, *result.lines)


@app.command("export")
def export_layers(
    arguments: SiteArguments,
    output: Annotated[Path, Option("--output", "-o", help=f"{_LAYER_FILE_HELP}.")],
    as_json: AsJson = False,
) -> None:
    """Convert the layers in the files to another format."""
    from lithoflow_jobs.strata import commands

    result = commands.export_layers(arguments, output)
    print_result(result.values, as_json, *result.lines)


@app.command("model")
def build_ground_model(
    layers: Annotated[Path, Argument(help="A file of predicted or corrected layers.")],
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE]... [KEY=VALUE]...",
            help="Files of holes, soundings and samples. Settings: crs= order=",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A new directory for the grids, statistics and report."),
    ] = None,
    column_locations: Annotated[
        list[str] | None,
        Option("--at", metavar="EASTING,NORTHING", help="Print the strata at this point or hole."),
    ] = None,
    section_locations: Annotated[
        list[str] | None,
        Option(
            "--section",
            metavar="E,N,E,N...|HOLE,HOLE...",
            help="Plot a cross-section along this polyline.",
        ),
    ] = None,
    log_hole_ids: Annotated[
        list[str] | None, Option("--log", metavar="HOLE", help="Plot the log of this hole.")
    ] = None,
    cell_size: Annotated[
        float | None,
        Option("--cell", min=0.01, max=1e6, help="The grid cell size, in the unit of the CRS."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Interpolate the layers of many holes into surfaces, and predict the strata at any point."""
    from lithoflow_jobs.strata import commands

    result = commands.build_ground_model(
        layers,
        arguments or [],
        output,
        column_locations or [],
        section_locations or [],
        log_hole_ids or [],
        cell_size,
    )
    print_result(result.values, as_json, *result.lines)


@app.command("generate")
def generate_site(
    output: Annotated[Path, Option("--output", "-o", help="A new directory.")],
    settings: Annotated[
        list[str] | None,
        Argument(
            metavar="[KEY=VALUE]...", help="strata= soundings= boreholes= depth_m= logged= seed="
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Generate a synthetic site with some logged holes. truth/ has the layers of all holes."""
    from lithoflow_jobs.strata import commands

    result = commands.generate_site(output, settings or [])
    print_result(result.values, as_json, *result.lines)
