"""The ``lithoflow fracture`` commands: argument parsing only."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from lithoflow_jobs.cli.dispatch import Address, print_command_result, run_command
from lithoflow_jobs.cli.output import AsJson

app = typer.Typer(help="Load curves and videos of compression tests.", no_args_is_help=True)

_PLOT_HELP = "Write a figure to this .png, .svg or .pdf file."


@app.command("curve")
def divide_curve(
    file: Annotated[Path, Argument(help="The testing machine's log, as CSV or xlsx.")],
    settings: Annotated[
        list[str] | None,
        Argument(
            metavar="[KEY=VALUE]...", help="Map unrecognised headers, as in columns.load_kn=Kraft."
        ),
    ] = None,
    diameter: Annotated[
        str | None, Option(metavar="50mm", help="Diameter of a cylindrical specimen.")
    ] = None,
    width: Annotated[
        str | None, Option(metavar="50mm", help="Width of a prismatic specimen.")
    ] = None,
    depth: Annotated[
        str | None, Option(metavar="50mm", help="Depth of a prismatic specimen.")
    ] = None,
    length: Annotated[
        str | None, Option(metavar="50mm", help="Length of the specimen along the loading axis.")
    ] = None,
    boundaries: Annotated[
        str | None,
        Option(metavar="120s,14MPa,auto", help="Override the starts of stages II, III and IV."),
    ] = None,
    offset_s: Annotated[
        float | None, Option(help="The video's time when the machine's clock reads 0.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the stages to this .csv, .xlsx or .parquet file."),
    ] = None,
    plot: Annotated[Path | None, Option(help=_PLOT_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Find a load curve's peak stress, modulus and four stages."""
    from lithoflow_jobs.cli.arguments import apply_overrides
    from lithoflow_jobs.fracture.commands import analyse_curve

    options = _drop_unset(
        diameter=diameter,
        width=width,
        depth=depth,
        length=length,
        boundaries=boundaries,
        offset_s=offset_s,
    )
    result = analyse_curve(file, apply_overrides(settings or []) | options, output, plot)
    print_command_result(result, as_json)


@app.command("areas")
def measure_areas(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="VIDEO... [KEY=VALUE]...",
            help="MOV, MP4, AVI or MKV files, or directories of frames.",
        ),
    ],
    output: Annotated[
        str, Option("--output", "-o", help="Write the areas to this .csv, .xlsx or .parquet file.")
    ],
    size: Annotated[
        str | None, Option(metavar="50x100mm", help="Width by height of the specimen's face.")
    ] = None,
    picks: Annotated[
        str | None, Option(help="Table of labelled points: component,x,y,time_s.")
    ] = None,
    corners: Annotated[
        str | None,
        Option(
            metavar="X,Y,X,Y,X,Y,X,Y", help="Corners of the face in the first frame, in pixels."
        ),
    ] = None,
    minerals: Annotated[
        str | None, Option(help="Mineral names from dark to light, if there are no picks.")
    ] = None,
    fps: Annotated[float | None, Option(help="Frame rate of a directory of frames.")] = None,
    every_s: Annotated[
        float, Option(min=0.001, max=3600, help="Sampling interval in seconds.")
    ] = 1,
    plot: Annotated[str | None, Option(help=_PLOT_HELP)] = None,
    overlay: Annotated[
        str | None, Option(help="Write an .mp4 that shows how each pixel was classified.")
    ] = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Measure the area of each mineral and of the cracks, and the crack length, over time."""
    from lithoflow_jobs.cli.arguments import split_paths_and_settings
    from lithoflow_jobs.fracture.commands import AreasCommand

    videos, settings = split_paths_and_settings(inputs)
    settings |= _drop_unset(size=size, picks=picks, corners=corners, minerals=minerals, fps=fps)
    arguments = {
        "inputs": videos,
        "settings": settings,
        "output": output,
        "every_s": every_s,
        "plot": plot,
        "overlay": overlay,
    }
    run_command(AreasCommand.parse(arguments), address, as_json)


@app.command("generate")
def generate_videos(
    output: Annotated[Path, Option("--output", "-o", help="A new or empty directory.")],
    settings: Annotated[
        list[str] | None,
        Argument(metavar="[KEY=VALUE]...", help="The keys videos, seconds, height, fps and seed."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Generate videos of granite under load, each with its picks, stage times and load curve."""
    from lithoflow_jobs.cli.arguments import apply_overrides
    from lithoflow_jobs.fracture.commands import write_synthetic_videos

    print_command_result(write_synthetic_videos(output, apply_overrides(settings or [])), as_json)


def _drop_unset(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
