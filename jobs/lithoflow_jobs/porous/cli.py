"""The options of `lithoflow porous`. Each function imports its command, to keep `--help` fast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from lithoflow_jobs.cli.dispatch import Address, print_command_result, run_command
from lithoflow_jobs.cli.output import AsJson

if TYPE_CHECKING:
    from lithoflow.porous.data.scans import ImageSettings

app = typer.Typer(help="Permeability and features of 3-D pore images.", no_args_is_help=True)

_INPUT_PANEL = "Input options"
_OUTPUT_PANEL = "Additional outputs"

ImageArgument = Annotated[Path, Argument(help="A scan: a file, or a directory of slices.")]
VolumeOutputOption = Annotated[
    Path, Option("--output", "-o", help="The npy, npz or TIFF file to write.")
]
AxisOption = Annotated[int, Option(min=0, max=2, help="The array axis normal to the slices.")]
PoreOption = Annotated[
    str | None,
    Option(
        help="The voxel value (0), labels (1,2) or range (0..120) of the pores.",
        rich_help_panel=_INPUT_PANEL,
    ),
]
ShapeOption = Annotated[
    str | None,
    Option(
        metavar="A,B,C",
        help="The shape of a raw file: slices, rows, columns.",
        rich_help_panel=_INPUT_PANEL,
    ),
]
DtypeOption = Annotated[
    str | None,
    Option(help="The data type of a raw file, if it is not uint8.", rich_help_panel=_INPUT_PANEL),
]
DatasetOption = Annotated[
    str | None,
    Option(help="The array to read from a file that has several.", rich_help_panel=_INPUT_PANEL),
]
RegionOption = Annotated[
    str | None,
    Option(help="Read only this sub-volume, such as 0:200,:,50:.", rich_help_panel=_INPUT_PANEL),
]
PlugOption = Annotated[
    str | None,
    Option(
        help="Mask a cylinder along --axis: auto, DIAMETER[,ROW,COLUMN] or none.",
        rich_help_panel=_INPUT_PANEL,
    ),
]


@app.command("permeability")
def solve_permeability(
    images: Annotated[
        list[str], Argument(help="Segmented scans: files, or directories of slices.")
    ],
    axis: Annotated[
        Literal["0", "1", "2", "all"], Option(help="The array axis of the flow.")
    ] = "0",
    voxel_size: Annotated[
        str | None, Option(help="The voxel size with its unit, such as 5.345um.")
    ] = None,
    sides: Annotated[
        Literal["wall", "mirror", "periodic"] | None,
        Option(help="The lateral boundary condition. Default: wall, or mirror with --blocks."),
    ] = None,
    ends: Annotated[
        Literal["open", "periodic"],
        Option(help="The boundary condition on the end faces. open fixes their pressure."),
    ] = "open",
    blocks: Annotated[
        int | None,
        Option(metavar="SIZE", help="Estimate k by upscaling blocks of at most SIZE voxels."),
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="The device that runs the solver.")
    ] = "auto",
    tolerance: Annotated[
        float, Option(min=1e-6, max=0.1, help="Stop at this estimated relative error.")
    ] = 0.005,
    max_steps: Annotated[
        int, Option(min=1, help="Fail if the solver has not converged after this many steps.")
    ] = 50_000,
    pore: PoreOption = None,
    shape: ShapeOption = None,
    dtype: DtypeOption = None,
    dataset: DatasetOption = None,
    region: RegionOption = None,
    plug: PlugOption = None,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            help="Write a .csv, .xlsx or .parquet table.",
            rich_help_panel=_OUTPUT_PANEL,
        ),
    ] = None,
    report: Annotated[
        str | None,
        Option(help="Write an HTML page with all results.", rich_help_panel=_OUTPUT_PANEL),
    ] = None,
    vtk: Annotated[
        str | None,
        Option(help="Write velocity and pressure to a .vti file.", rich_help_panel=_OUTPUT_PANEL),
    ] = None,
    pore_sizes: Annotated[
        bool,
        Option(
            "--pore-sizes",
            help="Compute the pore-size distribution.",
            rich_help_panel=_OUTPUT_PANEL,
        ),
    ] = False,
    size_study: Annotated[
        bool,
        Option(
            "--size-study",
            help="Compute k for sub-volumes of several sizes.",
            rich_help_panel=_OUTPUT_PANEL,
        ),
    ] = False,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Simulate flow through a scan, and print its permeability. Several scans run on Ray."""
    from lithoflow_jobs.porous.commands import PermeabilityCommand

    image_settings = _parse_image_settings(
        pore=pore, voxel_size=voxel_size, shape=shape, dtype=dtype, dataset=dataset, region=region
    )
    command = PermeabilityCommand.parse(
        {
            "images": images,
            "image_settings": image_settings,
            "axis": axis,
            "sides": sides,
            "ends": ends,
            "blocks": blocks,
            "device": device,
            "tolerance": tolerance,
            "max_steps": max_steps,
            "plug": plug,
            "output": output,
            "report": report,
            "vtk": vtk,
            "pore_sizes": pore_sizes,
            "size_study": size_study,
        }
    )
    run_command(command, address, as_json)


@app.command("features")
def print_features(
    image: ImageArgument,
    axis: AxisOption = 0,
    pore: PoreOption = None,
    shape: ShapeOption = None,
    dtype: DtypeOption = None,
    dataset: DatasetOption = None,
    region: RegionOption = None,
    plug: PlugOption = None,
    as_json: AsJson = False,
) -> None:
    """Print the porosity, specific surface and Euler number of each slice."""
    from lithoflow_jobs.porous.commands import compute_scan_features

    image_settings = _parse_image_settings(
        pore=pore, shape=shape, dtype=dtype, dataset=dataset, region=region
    )
    print_command_result(compute_scan_features(image, image_settings, axis, plug), as_json)


@app.command("segment")
def segment_image(
    image: ImageArgument,
    output: VolumeOutputOption,
    smoothing: Annotated[
        Literal["gaussian", "median", "none"], Option("--filter", help="The denoising filter.")
    ] = "gaussian",
    sigma: Annotated[
        float, Option(help="The standard deviation of the Gaussian filter, in voxels.")
    ] = 1.0,
    threshold: Annotated[
        str, Option(help="A grey level, or the method otsu, isodata, yen or minimum.")
    ] = "otsu",
    pores: Annotated[
        Literal["dark", "bright"], Option(help="Whether pores are darker or brighter than solid.")
    ] = "dark",
    figure: Annotated[
        Path | None,
        Option(help="The PNG with the histogram and a slice. Default: --output plus .png."),
    ] = None,
    axis: AxisOption = 0,
    shape: ShapeOption = None,
    dtype: DtypeOption = None,
    dataset: DatasetOption = None,
    region: RegionOption = None,
    plug: PlugOption = None,
    as_json: AsJson = False,
) -> None:
    """Segment a grey scan into pore (True) and solid, and plot the histogram and a slice."""
    from lithoflow_jobs.porous.commands import segment_scan

    image_settings = _parse_image_settings(shape=shape, dtype=dtype, dataset=dataset, region=region)
    result = segment_scan(
        image,
        image_settings,
        output,
        figure,
        axis,
        smoothing=smoothing,
        sigma=sigma,
        threshold=threshold,
        dark_pores=pores == "dark",
        plug=plug,
    )
    print_command_result(result, as_json)


@app.command("pack")
def write_pack(
    output: VolumeOutputOption,
    shape: Annotated[
        str, Option(metavar="A,B,C", help="The size in voxels. Axis 0 is vertical.")
    ] = "400,128,128",
    seed: Annotated[int, Option(min=0, help="The random seed.")] = 0,
    diameter: Annotated[
        float | None,
        Option(help="The mean diameter in voxels. Default: a fifth of the width, from 8 to 25."),
    ] = None,
    enlarged_fraction: Annotated[
        float, Option("--enlarged-share", help="The fraction of spheres enlarged by 10%.")
    ] = 0.5,
    as_json: AsJson = False,
) -> None:
    """Generate a sphere pack by sedimentation. True is pore."""
    from lithoflow_jobs.porous.commands import generate_pack

    print_command_result(generate_pack(output, shape, seed, diameter, enlarged_fraction), as_json)


def _parse_image_settings(**values: str | None) -> ImageSettings:
    from lithoflow.porous.data.scans import ImageSettings

    return ImageSettings.parse(values)
