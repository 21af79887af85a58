"""Self-contained HTML reports."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

_FIGURE_DPI = 110


@dataclass(frozen=True)
class Section:
    """A heading, with an optional paragraph, table (one mapping for each row) and figure."""

    title: str
    text: str = ""
    rows: Sequence[Mapping[str, object]] = ()
    figure: Figure | None = None

    @cached_property
    def png(self) -> bytes:
        """The rendered figure, or no bytes if there is none."""
        return render_png(self.figure) if self.figure else b""


def render_png(figure: Figure) -> bytes:
    """Render a figure as a PNG image."""
    # Axes with a fixed aspect can push labels outside the figure. A tight bounding box corrects
    # that, but costs a second draw.
    has_fixed_aspect = any(panel.get_aspect() != "auto" for panel in figure.axes)
    buffer = io.BytesIO()
    figure.savefig(
        buffer, format="png", dpi=_FIGURE_DPI, bbox_inches="tight" if has_fixed_aspect else None
    )
    return buffer.getvalue()


def render_report(title: str, sections: Sequence[Section]) -> str:
    """Render a report as one HTML page, in which all text is escaped."""
    environment = Environment(loader=PackageLoader("lithoflow.io", ""), autoescape=True)
    return environment.get_template("report.html").render(
        title=title, sections=sections, encode_base64=lambda png: base64.b64encode(png).decode()
    )
