"""``lithoflow predict`` and ``evaluate``."""

from typing import Annotated, Any

from typer import Argument, Option

from lithoflow.errors import InputError
from lithoflow_jobs.cli.dispatch import Address, run_command
from lithoflow_jobs.cli.models import ModelReference
from lithoflow_jobs.cli.output import AsJson, print_result


def predict_files(
    model: ModelReference,
    arguments: Annotated[
        list[str],
        Argument(
            metavar="INPUT... [KEY=VALUE]...",
            help="Paths or URIs, and settings such as pore=0 voxel_size=5um axis=2.",
        ),
    ],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            help="A path or URI: JSON for permeability, else an image, a table or a new directory.",
        ),
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Also run the flow solver.")] = False,
    follow: Annotated[
        bool,
        Option("--follow", help="Stream from a camera index or a growing directory of frames."),
    ] = False,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Apply a registered model to files."""
    from lithoflow_jobs.cli.arguments import split_paths_and_settings
    from lithoflow_jobs.commands.predict import PredictCommand

    inputs, settings = split_paths_and_settings(arguments)
    if not inputs:
        raise InputError("Give at least one input file after the model.")
    if follow:
        if output or address or verify or len(inputs) > 1:
            raise InputError("--follow takes one source, and no -o, --address or --verify.")
        _print_stream(model, inputs[0], settings, as_json)
        return
    command = PredictCommand(
        model=model, inputs=tuple(inputs), settings=settings, output=output, verify=verify
    )
    run_command(command, address, as_json)


def evaluate_model(
    model: ModelReference,
    settings: Annotated[
        list[str] | None,
        Argument(
            metavar="data=... [KEY=VALUE]...",
            help="The data, with the keys of the field's recipes.",
        ),
    ] = None,
    address: Address = None,
    as_json: AsJson = False,
) -> None:
    """Score a registered model on labelled data."""
    from lithoflow_jobs.cli.arguments import apply_overrides
    from lithoflow_jobs.commands.evaluate import EvaluateCommand

    command = EvaluateCommand(model=model, settings=apply_overrides(settings or []))
    run_command(command, address, as_json)


def _print_stream(reference: str, source: str, settings: dict[str, Any], as_json: bool) -> None:
    from lithoflow.runtime.tracking.model_cache import load_cached_model

    _, predictor = load_cached_model(reference)
    for frame in predictor.stream(source, settings):
        remark = "" if frame["in_view"] else " (the specimen is not in view)"
        print_result(frame, as_json, f"{frame['time_s']:8.1f} s  {frame['stage']}{remark}")
