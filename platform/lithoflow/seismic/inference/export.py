"""Atomic export of a block-wise prediction to class, entropy and horizon files."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from lithoflow.errors import InputError
from lithoflow.io.atomic import check_output_unused, write_directory_atomically
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey, collect_classes
from lithoflow.seismic.data.segy import read_coordinates
from lithoflow.seismic.inference.blockwise import BlockPrediction
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.inference.uncertainty import UncertaintyAccumulator, UncertaintySummary
from lithoflow.seismic.inference.writers import OutputPaths, SurveyWriter, plan_output_paths


class ExportResult(NamedTuple):
    """The outcome of an export.

    Attributes:
        output: The requested output, or None if nothing was written.
        paths: The written paths, keyed by ``classes_path``, ``entropy_path`` and ``horizons_path``.
        uncertainty: The uncertainty of the prediction.
    """

    output: Path | None
    paths: dict[str, str]
    uncertainty: UncertaintySummary

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the JSON result."""
        return self.paths | self.uncertainty._asdict()


class PredictionWriter:
    """Writes the prediction of a survey or of a directory of sections."""

    def __init__(
        self,
        surveys: Sequence[LabelledSurvey],
        request: SeismicRequest,
        output: Path | None,
        is_section_directory: bool,
    ) -> None:
        """Check that the outputs can be written, so that errors occur before any computation.

        Args:
            surveys: The surveys, and the labels that replace the prediction.
            request: Provides the horizon format and the review threshold.
            output: As for ``plan_output_paths``. If None, only the summary is computed.
            is_section_directory: Whether the input is a directory of sections.

        Raises:
            InputError: If an output exists, or its format does not suit the input.
        """
        self._surveys = surveys
        self._request = request
        self._output = output.expanduser().resolve() if output else None
        self._output_paths: list[OutputPaths] = []
        if self._output is None:
            return

        inputs = [survey for survey, _ in surveys]
        self._output_paths = plan_output_paths(self._output, inputs, is_section_directory)
        for top_level_name in {path.parts[0] for path in self._output_paths[0]}:
            check_output_unused(self._output.with_name(top_level_name))
        if request.horizon_format != "lines":
            self._check_coordinates()

    def write(
        self, predictions: Iterable[BlockPrediction], model_classes: Sequence[int]
    ) -> ExportResult:
        """Write all outputs, or none if an error interrupts the predictions.

        Args:
            predictions: The predicted blocks, grouped by survey.
            model_classes: The class values of the model.
        """
        uncertainty = UncertaintyAccumulator(self._surveys, self._request.review)
        if self._output is None:
            for prediction in predictions:
                facies = prediction.merge_labels()
                uncertainty.add_block(prediction.survey_index, prediction.block, facies)
            return ExportResult(None, {}, uncertainty.summarise())

        classes = sorted(collect_classes(self._surveys).union(model_classes))
        with write_directory_atomically(self._output) as temporary_directory:
            for index, blocks in groupby(predictions, lambda block: block.survey_index):
                survey = self._surveys[index].survey
                paths = self._output_paths[index]
                writer = SurveyWriter(survey, temporary_directory, paths, classes)
                for prediction in blocks:
                    facies = prediction.merge_labels()
                    uncertainty.add_block(index, prediction.block, facies)
                    writer.write_block(prediction.block, facies)
                writer.write_horizons(self._request.horizon_format)
        written_paths = self._describe_outputs(self._output.parent)
        return ExportResult(self._output, written_paths, uncertainty.summarise())

    def _check_coordinates(self) -> None:
        for survey, _ in self._surveys:
            if read_coordinates(survey) is None:
                raise InputError(
                    f"{survey.path}: has no coordinates, which horizon_format="
                    f"{self._request.horizon_format} requires. Use horizon_format=lines."
                )

    def _describe_outputs(self, parent_directory: Path) -> dict[str, str]:
        # For a directory of sections, two components name the subdirectory of each output type.
        return {
            f"{output_type}_path": str(parent_directory.joinpath(*path.parts[:2]))
            for output_type, path in self._output_paths[0]._asdict().items()
        }
