"""The report of a run, and its model card in MLflow."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from lithoflow.io.report import Section, render_report
from lithoflow.ml.recorder import RunRecorder
from lithoflow.ml.results import EvaluationResult
from lithoflow.runtime.tracking.lineage import load_lineage
from lithoflow.runtime.tracking.registry import CARD_TAG
from lithoflow.runtime.tracking.run import Run
from lithoflow_jobs.cli.output import format_table

_MAX_CARD_LENGTH = 5000  # MLflow's limit for the description of a version.
_MAX_LISTED_SOURCES = 5
_MAX_PLOT_NAME_LENGTH = 60
_LINKED_ARTIFACTS = ("report.html", "plots", "recipe.yaml", "data.json")


def log_report(
    run: Run, recorder: RunRecorder, title: str, result: EvaluationResult
) -> dict[str, Any]:
    """Log a run's metrics, report, plots and model card, and return the values to print."""
    run.log(metrics=result.metrics)
    notes = [*result.notes, *recorder.notes]
    sections = [*result.build_sections()]
    sections += [Section("Skipped samples", note) for note in recorder.notes]

    _log_plots(run, sections)
    report_url = run.attach_file("report.html", render_report(title, sections))
    scores_json = to_json(
        {"scores": result.score_rows, "notes": notes},
        inf_nan_mode="null",
        fallback=lambda numpy_scalar: numpy_scalar.item(),
    )
    run.attach_file("scores.json", scores_json.decode())
    run.client.set_tag(run.id, CARD_TAG, _render_card(run, title, result.score_rows, notes))
    return {
        "metrics": {**result.metrics, **recorder.counts},
        "report": report_url,
        "scores": result.score_rows,
        "notes": notes,
        **result.extra_values,
    }


def _log_plots(run: Run, sections: Sequence[Section]) -> None:
    plotted_sections = [section for section in sections if section.png]
    with TemporaryDirectory() as directory:
        for number, section in enumerate(plotted_sections, 1):
            name = re.sub(r"\W+", "-", section.title.lower())[:_MAX_PLOT_NAME_LENGTH]
            Path(directory, f"{number}-{name}.png").write_bytes(section.png)
        run.client.log_artifacts(run.id, directory, "plots")


def _render_card(
    run: Run, title: str, score_rows: Sequence[Mapping[str, Any]], notes: Sequence[str]
) -> str:
    """Render Markdown, in which all user-supplied text is escaped or indented as code."""
    artifacts_url = f"#/experiments/{run.experiment_id}/runs/{run.id}/artifacts"
    paragraphs = [
        f"### {_escape_markdown(title)}",
        " | ".join(f"[{name}]({artifacts_url}/{name})" for name in _LINKED_ARTIFACTS),
        "\n".join(f"    {line}" for line in format_table(score_rows).splitlines()),
        "**Lineage**",
        "\n".join(f"- {line}" for line in _describe_lineage(load_lineage(run.client, run.id))),
        *map(_escape_markdown, notes),
    ]
    while len("\n\n".join(paragraphs)) > _MAX_CARD_LENGTH:
        paragraphs.pop()
    return "\n\n".join(paragraphs)


def _describe_lineage(lineage: Mapping[str, Any]) -> list[str]:
    lines = [
        f"Code: {_escape_markdown(lineage['code_version'])}",
        f"Data set: {lineage['dataset']['digest']}",
    ]
    if parent_uri := lineage["parent"]:
        name, version = parent_uri.split("/")[1:]
        link = f"[{_escape_markdown(parent_uri)}](#/models/{name}/versions/{version})"
        lines.append(f"Fine-tuned from {link}")

    sources = [source for source in lineage["sources"] if "sha256" in source]
    for source in sources[:_MAX_LISTED_SOURCES]:
        lines.append(f"{_escape_markdown(source['path'])}: {source['sha256']}")
    if len(sources) > _MAX_LISTED_SOURCES:
        lines.append(f"data.json lists all {len(sources)} files.")
    return lines


def _escape_markdown(text: str) -> str:
    return re.sub(r"[<>&\[\]*_`\\!#|~$:@\n]", lambda match: f"&#{ord(match[0])};", text)
