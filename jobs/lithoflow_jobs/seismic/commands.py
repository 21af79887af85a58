"""The work of ``lithoflow seismic info`` and ``lithoflow seismic generate``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lithoflow.io.atomic import check_output_unused, write_atomically
from lithoflow.seismic.data.reader import open_sections, open_survey

_AXIS_KEYS = ("inlines", "crosslines", "times_ms")


def describe_survey(path: Path, **settings: int) -> dict[str, Any]:
    """Return the summary of one file. The settings are those of ``open_survey``."""
    return open_survey(path, **settings).summary()


def describe_sections(directory: Path, **settings: int) -> dict[str, Any]:
    """Return the summary of each section in a directory, and their totals."""
    sections = [
        {"file": name, **survey.summary()}
        for name, survey in open_sections(directory, **settings).items()
    ]
    return {
        "shape": _compute_stacked_shape([section["shape"] for section in sections]),
        "amplitude_sum": sum(section["amplitude_sum"] for section in sections),
        "sections": sections,
    }


def format_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the shape and the axes in a survey's summary with text."""
    formatted = {**summary, "shape": "x".join(map(str, summary["shape"]))}
    for key in _AXIS_KEYS:
        axis = summary[key]
        if axis is None:
            continue
        formatted[key] = f"{axis['first']:.9g}"
        if axis["step"]:
            formatted[key] += f" to {axis['last']:.9g} by {axis['step']:g}"
    return formatted


def generate_example(output: Path, shape: str, seed: int) -> dict[str, str]:
    """Write a synthetic survey and its labels to a new directory, and return their paths.

    Raises:
        InputError: If ``shape`` is not three lengths from 24 to 4096, or ``output`` exists.
    """
    # Imported here so that ``info`` does not load numba.
    from lithoflow.seismic.synthetic import write_example
    from lithoflow_jobs.seismic.recipe import SeismicDataConfig

    config = SeismicDataConfig.parse({"generated": shape, "seed": seed})
    output = output.resolve()
    check_output_unused(output)
    with write_atomically(output) as temporary_path:
        write_example(temporary_path, config.generated or (), seed)
    return {"survey": str(output / "survey.sgy"), "labels": str(output / "labels")}


def _compute_stacked_shape(shapes: Sequence[list[int]]) -> list[int] | None:
    """Return the shape of the volume that parallel sections of one size form, or else None."""
    shape = list(shapes[0])
    if any(other != shape for other in shapes) or 1 not in shape[:2]:
        return None
    shape[shape.index(1)] = len(shapes)
    return shape
