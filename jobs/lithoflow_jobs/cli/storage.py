"""``lithoflow clean``."""

from typing import Annotated

from typer import Option

from lithoflow_jobs.cli.output import AsJson, format_table, print_result


def clean_storage(
    remove: Annotated[bool, Option("--remove", help="Delete the listed paths.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the stored data sets and checkpoints that no run or model refers to."""
    from lithoflow.runtime.cleanup import find_unreferenced_paths

    entries = list(find_unreferenced_paths())
    if remove:
        for entry in entries:
            entry.path.remove()

    rows = [
        {"path": str(entry.path), "bytes": entry.size_bytes, "reason": entry.reason}
        for entry in entries
    ]
    total_bytes = sum(entry.size_bytes for entry in entries)
    status = "removed." if remove else "unreferenced. Pass --remove to delete them."
    lines = [format_table(rows), f"{total_bytes / 1e6:,.1f} MB {status}"]
    if not rows:
        lines = ["No unreferenced files."]
    print_result({"unused": rows, "bytes": total_bytes, "removed": remove}, as_json, *lines)
