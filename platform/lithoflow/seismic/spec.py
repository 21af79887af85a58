"""The declaration of the seismic field. Its functions import their dependencies when called."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric
from lithoflow.seismic.inference.schemas import FaciesPrediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.ml.artifact import Artifact
    from lithoflow.ml.predictor import Prediction
    from lithoflow.seismic.inference.predictor import SeismicPredictor
    from lithoflow.seismic.inference.request import SeismicRequest


def _load_predictor(artifact: Artifact) -> SeismicPredictor:
    from lithoflow.seismic.inference.predictor import SeismicPredictor

    return SeismicPredictor.from_artifact(artifact)


def _render_preview(
    predictor: SeismicPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    from lithoflow.seismic.reporting.preview import render_preview

    return render_preview(predictor, path, settings)


def _write_sample_input(
    predictor: SeismicPredictor, directory: Path
) -> tuple[Path, dict[str, str]]:
    from lithoflow.seismic.reporting.preview import write_sample_input

    return write_sample_input(predictor, directory)


def _load_request_schema() -> type[SeismicRequest]:
    from lithoflow.seismic.inference.request import SeismicRequest

    return SeismicRequest


SPEC = FieldSpec(
    name="seismic",
    load_predictor=_load_predictor,
    render_preview=_render_preview,
    write_sample_input=_write_sample_input,
    load_request_schema=_load_request_schema,
    prediction_schema=FaciesPrediction,
    primary_metrics=(
        PrimaryMetric("accuracy", "max"),
        PrimaryMetric("miou", "max"),
        PrimaryMetric("test_miou", "max"),
        PrimaryMetric("test1_miou", "max"),
        PrimaryMetric("test2_miou", "max"),
        PrimaryMetric("validation_miou", "max", is_fallback=True),
    ),
    listed_metrics=("test_miou", "validation_miou"),
    split_keys=("seed", "test", "inlines", "crosslines", "times", "top", "base"),
)
