"""The arguments and the output of ``lithoflow seismic``."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lithoflow_jobs.cli.output import AsJson, format_key_values, format_table, print_result

app = typer.Typer(help="Inspect and generate post-stack seismic surveys.", no_args_is_help=True)

_HEADER_BYTE_HELP = "One-based byte position of the {} number in a SEG-Y trace header."


@app.command("info")
def show_info(
    path: Annotated[Path, Argument(help="SEG-Y, npy, an image, or a directory of sections.")],
    inline_byte: Annotated[
        int, Option("--inline-byte", min=1, max=237, help=_HEADER_BYTE_HELP.format("inline"))
    ] = 189,
    crossline_byte: Annotated[
        int, Option("--crossline-byte", min=1, max=237, help=_HEADER_BYTE_HELP.format("crossline"))
    ] = 193,
    as_json: AsJson = False,
) -> None:
    """Describe a survey's grid, time axis and amplitudes."""
    from lithoflow_jobs.seismic.commands import describe_sections, describe_survey, format_summary

    settings = {"inline_byte": inline_byte, "crossline_byte": crossline_byte}
    if path.is_dir():
        values = describe_sections(path, **settings)
        text = format_table([format_summary(section) for section in values["sections"]])
    else:
        values = describe_survey(path, **settings)
        text = format_key_values(format_summary(values))
    print_result(values, as_json, text)


@app.command("generate")
def generate_survey(
    output: Annotated[Path, Option("--output", "-o", help="A new directory.")],
    shape: Annotated[
        str,
        Option("--shape", metavar="INLINES,CROSSLINES,SAMPLES", help="Each from 24 to 4096."),
    ] = "96,128,128",
    seed: Annotated[int, Option("--seed", min=0, help="Seed of the layers and the noise.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Generate a faulted survey as survey.sgy, with the labels of six lines in labels/."""
    from lithoflow_jobs.seismic.commands import generate_example

    paths = generate_example(output, shape, seed)
    print_result(paths, as_json, format_key_values(paths))
