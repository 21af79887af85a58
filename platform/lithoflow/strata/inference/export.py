"""Converts a site's layers and review list to a JSON result, or writes them as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lithoflow.io.atomic import check_output_file, check_output_unused, write_atomically
from lithoflow.io.report import Section, render_report
from lithoflow.io.tables.writer import to_records, write_table
from lithoflow.strata.data.cleaning import describe_unused_data
from lithoflow.strata.data.layer_writer import (
    LAYER_SUFFIXES,
    add_elevations,
    write_all_formats,
    write_layers,
)
from lithoflow.strata.data.site import Site
from lithoflow.strata.reporting.plots import CONFIDENCE_CAPTION, plot_logs

_MAX_REPORTED_LOGS = 18
_MAX_REPORTED_REVIEW_ROWS = 50


def check_output(output: Path | None, inputs: Sequence[Path]) -> None:
    """Raise an InputError unless ``output`` is None, a valid layer file or a new directory."""
    if output is None:
        return
    if _is_file_output(output):
        check_output_file(output, LAYER_SUFFIXES, inputs)
    else:
        check_output_unused(output)


class LayeredSite(NamedTuple):
    """A site with its predicted layers.

    Attributes:
        site: The cleaned site.
        strata: The class names, which determine the colours in plots.
        layers: The layers of its holes.
        review: The holes and depth ranges to check, with ``REVIEW_COLUMNS``.
    """

    site: Site
    strata: Sequence[str]
    layers: pd.DataFrame
    review: pd.DataFrame

    def to_prediction(self) -> dict[str, Any]:
        """Return ``layers``, ``review``, ``holes`` and ``notes`` as JSON-compatible values."""
        layers = add_elevations(self.site, self.layers)
        return {
            "layers": to_records(layers.drop(columns=["crs", "datum"], errors="ignore")),
            "review": to_records(self.review),
            **self._summarise(),
        }

    def write(self, output: Path) -> dict[str, Any]:
        """Write the layers to one file or, if ``output`` has no suffix, all files to a directory.

        Returns:
            The paths of the main files, ``holes`` and ``notes``.
        """
        if _is_file_output(output):
            write_layers(output, self.site, self.layers)
            return {"layers_path": str(output.resolve()), **self._summarise()}

        output = output.resolve()
        with write_atomically(output) as directory:
            directory.mkdir()
            format_notes = write_all_formats(directory, self.site, self.layers)
            write_table(directory / "review.csv", self.review)
            write_table(directory / "dropped.csv", self.site.dropped)
            (directory / "report.html").write_text(self._render_report(), "utf-8")
        return {
            "layers_path": str(output / "layers.csv"),
            "review_path": str(output / "review.csv"),
            "report_path": str(output / "report.html"),
            **self._summarise(format_notes),
        }

    def _summarise(self, extra_notes: Sequence[str] = ()) -> dict[str, Any]:
        hole_count = self.layers["hole_id"].nunique()
        summary = (
            f"{len(self.layers)} layers in {hole_count} of {len(self.site.holes)} holes. To "
            f"review: {len(self.review)} items in {self.review['hole_id'].nunique()} holes."
        )
        notes = [summary, *describe_unused_data(self.site), *extra_notes]
        return {"holes": hole_count, "notes": notes}

    def _render_report(self) -> str:
        layered_holes = self.layers["hole_id"].drop_duplicates()
        sampled_holes = layered_holes[:: len(layered_holes) // _MAX_REPORTED_LOGS or 1]
        uncertain_holes = self.review["hole_id"][self.review["label"].notna()]
        hole_ids = list(pd.concat([uncertain_holes, sampled_holes]).unique()[:_MAX_REPORTED_LOGS])

        strata_rows = [
            {"No.": number, "stratum": name} for number, name in enumerate(self.strata, 1)
        ]
        sections = [
            Section("Strata", " ".join(self._summarise()["notes"]), strata_rows),
            Section(
                "Logs",
                f"Holes to review are shown first. {CONFIDENCE_CAPTION}",
                figure=plot_logs(self.site, hole_ids, self.strata, self.layers),
            ),
            Section(
                "To review",
                "review.csv contains the full list.",
                to_records(self.review[:_MAX_REPORTED_REVIEW_ROWS]),
            ),
        ]
        return render_report("Soil layers", sections)


def _is_file_output(output: Path) -> bool:
    return bool(output.suffix) and not output.is_dir()
