"""The ``lithoflow micrograph`` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from lithoflow.errors import prefix_errors
from lithoflow_jobs.cli.dispatch import Address, run_command
from lithoflow_jobs.cli.output import AsJson, format_key_values, format_table, print_result

app = typer.Typer(
    help="Simulate, compare and measure grey images and volumes of rock.", no_args_is_help=True
)

_IMAGE_HELP = "A grey image, such as TIFF or PNG, or a volume."

ImageArgument = Annotated[Path, Argument(help=_IMAGE_HELP)]
DatasetOption = Annotated[
    str | None, Option(help="The array to read from a file that contains several.")
]
BarOption = Annotated[
    str, Option(metavar="auto|ROWS", help="Rows of an information bar to crop from the bottom.")
]


@app.command("simulate")
def simulate_images(
    image: Annotated[str, Argument(help=_IMAGE_HELP)],
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A TIFF, PNG or npy file. With --count, a new directory.",
        ),
    ],
    seed: Annotated[int, Option(min=0, help="Random seed of the first realisation.")] = 0,
    shape: Annotated[
        str | None,
        Option(metavar="A,B[,C]", help="Output shape. By default that of --known or the image."),
    ] = None,
    count: Annotated[
        int | None,
        Option(min=1, max=100_000, help="Number of realisations, with consecutive seeds."),
    ] = None,
    known: Annotated[
        str | None,
        Option(metavar="PATH", help="Conditioning data: an image whose pixels are preserved."),
    ] = None,
    unknown: Annotated[
        float | None, Option(help="The value that marks unknown pixels in --known, besides NaN.")
    ] = None,
    block: Annotated[
        int | None, Option(help="Block size. By default 80 pixels or 32 voxels.")
    ] = None,
    overlap: Annotated[
        int | None, Option(help="Overlap of blocks, in pixels. By default a fifth of --block.")
    ] = None,
    candidates: Annotated[
        int, Option(help="Number of best-matching patches from which each block is drawn.")
    ] = 8,
    categorical: Annotated[
        bool | None,
        Option(
            "--categorical/--grey",
            help="Treat values as categories. By default, if there are at most 8.",
        ),
    ] = None,
    figure: Annotated[
        str | None,
        Option(metavar="PATH", help="A PNG that compares the first realisation with the image."),
    ] = None,
    bar: BarOption = "auto",
    dataset: DatasetOption = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Simulate images with the texture of a source, by cross-correlation simulation (CCSIM)."""
    from lithoflow_jobs.micrograph.commands import SimulateCommand

    command = SimulateCommand(
        image=image,
        output=output,
        seed=seed,
        shape=shape,
        count=count,
        known=known,
        unknown=unknown,
        block=block,
        overlap=overlap,
        candidates=candidates,
        categorical=categorical,
        figure=figure,
        bar=bar,
        dataset=dataset,
    )
    run_command(command, address, as_json)


@app.command("compare")
def compare_images(
    image: ImageArgument,
    reference: Annotated[Path, Argument(help="The ground truth, with the same shape.")],
    bar: BarOption = "auto",
    dataset: DatasetOption = None,
    as_json: AsJson = False,
) -> None:
    """Score an image against a reference by PSNR, SSIM, histogram distance and porosity."""
    from lithoflow.micrograph import compare, read_micrograph

    pixels = read_micrograph(image, bar=bar, dataset=dataset).pixels
    reference_pixels = read_micrograph(reference, bar=bar, dataset=dataset).pixels
    with prefix_errors(f"{image} and {reference}"):
        scores = compare(pixels, reference_pixels)
    print_result(scores, as_json, format_key_values(scores))


@app.command("measure")
def measure_pores(
    image: ImageArgument,
    pixel_size: Annotated[
        str | None, Option(help="Pixel size with its unit, such as 12nm. By default the file's.")
    ] = None,
    threshold: Annotated[
        str, Option(help="A grey level, or a method: otsu, isodata, yen or minimum.")
    ] = "otsu",
    sigma: Annotated[
        float, Option(help="Gaussian smoothing before thresholding, in pixels.")
    ] = 1.0,
    pores: Annotated[
        Literal["dark", "bright"], Option(help="Whether pores are darker or brighter than solid.")
    ] = "dark",
    bar: BarOption = "auto",
    dataset: DatasetOption = None,
    as_json: AsJson = False,
) -> None:
    """Measure the porosity and the pore-size distribution of an image."""
    from lithoflow.micrograph import measure, read_micrograph

    micrograph = read_micrograph(image, pixel_size=pixel_size, bar=bar, dataset=dataset)
    with prefix_errors(image):
        result = measure(micrograph, threshold, sigma, dark_pores=pores == "dark")

    summary = {key: value for key, value in result.items() if key != "sizes"}
    print_result(result, as_json, format_key_values(summary), "", format_table(result["sizes"]))
