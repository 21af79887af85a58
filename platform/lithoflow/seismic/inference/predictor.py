"""The facies predictor behind Python, the command line and HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lithoflow.errors import prefix_errors
from lithoflow.memory import require_memory
from lithoflow.ml.artifact import Arrays, Artifact
from lithoflow.ml.executor import MapBatches, map_batches_serially
from lithoflow.ml.predictor import Prediction, Predictor, check_list_size
from lithoflow.seismic.data.label_reader import list_label_files, open_labels
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey, open_labelled_surveys
from lithoflow.seismic.data.reader import open_survey
from lithoflow.seismic.data.survey import Survey
from lithoflow.seismic.inference.blockwise import predict_blocks
from lithoflow.seismic.inference.export import PredictionWriter
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.inference.uncertainty import UncertaintyAccumulator
from lithoflow.seismic.models.model import Facies, FaciesModel

_IN_MEMORY_BYTES_PER_SAMPLE = 16


@dataclass(frozen=True)
class SeismicPredictor(Predictor):
    """Predicts facies and their entropy. Its settings are the keys of ``SeismicRequest``."""

    field_name: ClassVar[str] = "seismic"

    model: FaciesModel

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        return cls(FaciesModel.from_artifact(artifact))

    def to_artifact(self) -> Artifact:
        return self.model.to_artifact()

    def make_input_example(self) -> tuple[NDArray[Any], dict[str, Any]]:
        section = np.random.default_rng(0).random((self.model.metadata.samples, 2), np.float32)
        return section, {"review": SeismicRequest().review}

    def predict(self, data: Any, settings: Mapping[str, Any]) -> Prediction:
        """Predict in memory.

        Args:
            data: A volume (inline, crossline, sample), a section (sample, trace), a ``Survey``,
                or a ``LabelledSurvey``, whose labels are ignored.
            settings: The keys of ``SeismicRequest``.

        Returns:
            ``classes`` (int16) and ``entropy`` (float32, in bits) with the shape of the input, and
            the keys of ``UncertaintySummary``.

        Raises:
            InputError: If the input or a setting is invalid, or the result does not fit in memory.
        """
        return self._predict_survey(_to_survey(data), SeismicRequest.parse(settings))

    def predict_file(self, path: Path, settings: Mapping[str, Any]) -> Prediction:
        """Predict one file in memory, with the result of ``predict``."""
        request = SeismicRequest.parse(settings)
        survey = open_survey(path, **request.survey_settings)
        with prefix_errors(path):
            check_list_size(prod(survey.shape))
        return self._predict_survey(survey, request)

    def export(
        self,
        path: Path,
        settings: Mapping[str, Any],
        output: Path,
        map_batches: MapBatches = map_batches_serially,
    ) -> Prediction:
        """Predict a survey or a directory of sections of any size, and write the result.

        Returns:
            ``classes_path``, ``entropy_path``, ``horizons_path`` and the keys of
            ``UncertaintySummary``.

        Raises:
            InputError: If the input or a setting is invalid, or an output already exists.
        """
        request = SeismicRequest.parse(settings)
        surveys = open_labelled_surveys(path, list_label_files(request.labels), request)
        writer = PredictionWriter(surveys, request, output, is_section_directory=path.is_dir())
        predictions = predict_blocks(self.model, surveys, request, map_batches)
        return writer.write(predictions, self.model.classes).to_dict()

    def _predict_survey(self, survey: Survey, request: SeismicRequest) -> Prediction:
        labels = open_labels(survey, list_label_files(request.labels), request)
        surveys = [LabelledSurvey(survey, labels)]
        required_bytes = _IN_MEMORY_BYTES_PER_SAMPLE * prod(survey.shape)
        require_memory(required_bytes, "Storing the prediction", "Write it to files with output=.")

        facies = Facies.create_empty(*survey.shape)
        for prediction in predict_blocks(self.model, surveys, request):
            block_facies = prediction.merge_labels()
            facies.classes[prediction.block.slices] = block_facies.classes
            facies.entropy[prediction.block.slices] = block_facies.entropy
        uncertainty = UncertaintyAccumulator(surveys, request.review)
        uncertainty.add_block(0, survey.full_block, facies)

        arrays: Arrays = {"classes": facies.classes, "entropy": facies.entropy.astype(np.float32)}
        if survey.is_2d_array:
            arrays = {
                key: array.reshape(-1, survey.sample_count).T for key, array in arrays.items()
            }
        return arrays | uncertainty.summarise()._asdict()


def _to_survey(data: Any) -> Survey:
    match data:
        case LabelledSurvey():
            return data.survey
        case Survey():
            return data
        case _:
            with prefix_errors("The array"):
                return Survey.from_array(data)
