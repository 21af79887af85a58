"""The declaration of the fracture field. Its functions import heavy modules when called."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.fracture.inference.schemas import StagePrediction
from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.fracture.inference.predictor import FracturePredictor
    from lithoflow.ml.artifact import Artifact
    from lithoflow.ml.predictor import Prediction
    from lithoflow.settings import Settings


def _load_predictor(artifact: Artifact) -> FracturePredictor:
    from lithoflow.fracture.inference.predictor import FracturePredictor

    return FracturePredictor.from_artifact(artifact)


def _render_preview(
    predictor: FracturePredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    return predictor.predict_with_figure(path, settings)


def _write_sample_input(
    predictor: FracturePredictor, directory: Path
) -> tuple[Path, dict[str, str]]:
    from lithoflow.fracture.reporting.preview import write_sample_video

    return write_sample_video(directory)


def _load_request_schema() -> type[Settings]:
    from lithoflow.fracture.inference.request import StageRequest

    return StageRequest


SPEC = FieldSpec(
    name="fracture",
    load_predictor=_load_predictor,
    render_preview=_render_preview,
    write_sample_input=_write_sample_input,
    load_request_schema=_load_request_schema,
    prediction_schema=StagePrediction,
    primary_metrics=(PrimaryMetric("accuracy", "max"),),
    listed_metrics=("accuracy",),
    split_keys=("seed", "folds"),
    printed_tables={"stages": ("video", "stage", "start_s", "end_s")},
    max_small_request_bytes=0,  # even a small video takes seconds to measure
)
