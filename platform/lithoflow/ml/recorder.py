"""The interface through which a pipeline records its parameters, data and artifacts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RunRecorder(ABC):
    """Records one training or evaluation run.

    Attributes:
        notes: Notes on skipped samples, which the workflow adds to the report.
        counts: The count of skipped samples, which the workflow adds to the metrics.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.counts: dict[str, float] = {}

    @abstractmethod
    def log_params(self, params: Mapping[str, Any]) -> None:
        """Log parameters. Nested mappings get dotted keys."""

    @abstractmethod
    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        """Log metrics beyond those of the ``EvaluationResult``, which the workflow logs."""

    @abstractmethod
    def pin_inputs(self, digest: str) -> None:
        """Store the ``inputs_digest``, or raise an InputError if a resumed run had another."""

    @abstractmethod
    def record_dataset(self, digest: str, location: str, sources: list[dict[str, str]]) -> None:
        """Record the ``data_digest``, and the source files, each with at least a ``path``."""

    @abstractmethod
    def attach_file(self, name: str, text: str) -> None:
        """Store a text file as an artifact."""

    @abstractmethod
    def attach_figure(self, name: str, draw_figure: Callable[[], Figure]) -> None:
        """Store a figure as an artifact. It is drawn only if it will be stored."""

    @abstractmethod
    def load_ancestor_artifacts(self, name: str) -> list[Any]:
        """Load a JSON artifact from each run that trained the parent or the evaluated model.

        These are that model's run and the runs it was fine-tuned from. Missing files are omitted.
        """

    def format_paths(self, message: str) -> str:
        """Replace the local paths of staged inputs with the locations that the user gave."""
        return message

    def record_skipped_samples(self, reasons: Sequence[str]) -> None:
        """Count the skipped samples, and store the reason for each."""
        self.counts["set_aside_samples"] = len(reasons)
        self.log_metrics(self.counts)
        if reasons:
            messages = [self.format_paths(reason) for reason in reasons]
            self.attach_file("set_aside.txt", "\n".join(messages))
            self.notes.append(
                f"Invalid samples skipped: {len(messages)}, listed in set_aside.txt. {messages[0]}"
            )


class NullRecorder(RunRecorder):
    """The recorder behind ``learn()``, which stores nothing."""

    def log_params(self, params: Mapping[str, Any]) -> None:
        pass

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        pass

    def pin_inputs(self, digest: str) -> None:
        pass

    def record_dataset(self, digest: str, location: str, sources: list[dict[str, str]]) -> None:
        pass

    def attach_file(self, name: str, text: str) -> None:
        pass

    def attach_figure(self, name: str, draw_figure: Callable[[], Figure]) -> None:
        pass

    def load_ancestor_artifacts(self, name: str) -> list[Any]:
        return []
