"""The interface through which long operations report progress to any display."""

from collections.abc import Callable

ProgressCallback = Callable[[float, str], None]
"""Takes the completed amount of a stage, and a short status message."""

ProgressFactory = Callable[[str, float | None], ProgressCallback]
"""Starts a stage, given its title and its total amount if that is known."""


def ignore_progress(title: str, total: float | None) -> ProgressCallback:
    """Start a stage whose progress is not displayed."""
    return lambda completed, message: None
