"""Console output: results on standard output, and progress and errors on standard error."""

import json
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from lithoflow.progress import ProgressCallback, ProgressFactory

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_PROGRESS_LINE_INTERVAL_S = 10


def print_result(values: Mapping[str, Any], as_json: bool, *lines: str) -> None:
    """Print ``values`` as JSON if ``as_json``, and otherwise ``lines``."""
    print(format_json(values) if as_json else "\n".join(lines), flush=True)


def format_json(value: Any) -> str:
    """Serialise a value as JSON, with null for NaN and infinity."""
    return json.dumps(_replace_non_finite(value))


def format_error(error: BaseException) -> str:
    """Return an exception's message, followed by its notes."""
    return "\n".join(filter(None, [str(error), *getattr(error, "__notes__", [])]))


def format_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Align rows in columns, under the keys of the first."""
    if not rows:
        return ""
    cells = [list(rows[0])]
    cells += [[_format_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def format_key_values(values: Mapping[str, Any]) -> str:
    """Format a mapping as a table with one key and value on each line."""
    return format_table([{"key": key, "value": value} for key, value in values.items()])


def format_prediction_tables(
    prediction: Mapping[str, Any], columns_by_table: Mapping[str, Sequence[str]]
) -> list[str]:
    """Format the tables of a prediction, its notes, and the paths of its files."""
    lines = []
    for table_name, columns in columns_by_table.items():
        rows = prediction.get(table_name, [])
        if rows:
            printed_rows = [{key: row[key] for key in columns if key in row} for row in rows]
            lines.append(format_table(printed_rows) + "\n")
    lines += prediction["notes"]
    for key, value in prediction.items():
        if key.endswith("_path"):
            lines.append(f"{key.removesuffix('_path').title()}: {value}")
    return lines


@contextmanager
def open_progress_display(stream: TextIO | None = None) -> Iterator[ProgressFactory]:
    """Show progress as bars on a terminal, and otherwise as a line every few seconds."""
    stream = stream or sys.stderr
    if not stream.isatty():
        yield lambda title, total: _start_line_progress(stream, title, total)
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[message]}", markup=False),
        console=Console(file=stream),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bars:

        def start_stage(title: str, total: float | None) -> ProgressCallback:
            for earlier_task in bars.tasks:
                if earlier_task.total is None:
                    bars.update(earlier_task.id, total=1, completed=1)
            task = bars.add_task(title, total=total, message="")
            return lambda completed, message: bars.update(
                task, completed=completed, message=message
            )

        yield start_stage


@contextmanager
def redirect_output_to_log(log_name: str) -> Iterator[tuple[TextIO, TextIO]]:
    """Send what libraries and child processes print to a log file.

    Yields:
        The original standard output and standard error.
    """
    from lithoflow.runtime.storage.path import get_home_directory

    timestamp = time.strftime("%Y%m%d-%H%M%S")
    log_path = get_home_directory() / "logs" / f"{timestamp}-{log_name}-{os.getpid()}.log"
    log_path.parent.mkdir(exist_ok=True)
    print(f"Log: {log_path}", file=sys.stderr)
    with (
        _redirect_stream(sys.stdout, log_path) as stdout,
        _redirect_stream(sys.stderr, log_path) as stderr,
    ):
        yield stdout, stderr


@contextmanager
def open_logged_progress(log_name: str) -> Iterator[ProgressFactory]:
    """Redirect all output to a log file, except for the progress display."""
    with redirect_output_to_log(log_name) as (_, stderr), open_progress_display(stderr) as progress:
        yield progress


@contextmanager
def _redirect_stream(stream: TextIO, log_path: Path) -> Iterator[TextIO]:
    stream.flush()
    with (
        log_path.open("ab") as log_file,
        os.fdopen(os.dup(stream.fileno()), "w", buffering=1) as original_stream,
    ):
        os.dup2(log_file.fileno(), stream.fileno())
        try:
            yield original_stream
        finally:
            with suppress(OSError):  # A full disk must not hide the original error.
                stream.flush()
            os.dup2(original_stream.fileno(), stream.fileno())


def _start_line_progress(stream: TextIO, title: str, total: float | None) -> ProgressCallback:
    print(title, file=stream)
    last_print_time = time.monotonic()

    def report_progress(completed: float, message: str) -> None:
        nonlocal last_print_time
        if time.monotonic() - last_print_time > _PROGRESS_LINE_INTERVAL_S:
            last_print_time = time.monotonic()
            print(f"  {completed:g} of {total:g}" if total else " ", message, file=stream)

    return report_progress


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e8 else f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(_format_cell, value))
    return "-" if value is None else str(value)


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
