"""The declaration of the micrograph field. Its functions defer their heavy imports."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.micrograph.inference.schemas import MicrographPrediction
from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.micrograph.inference.predictor import MicrographPredictor
    from lithoflow.ml.artifact import Artifact
    from lithoflow.ml.predictor import Prediction
    from lithoflow.settings import Settings


def _load_predictor(artifact: Artifact) -> MicrographPredictor:
    from lithoflow.micrograph.inference.predictor import MicrographPredictor

    return MicrographPredictor.from_artifact(artifact)


def _render_preview(
    predictor: MicrographPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    from lithoflow.micrograph.reporting.preview import render_preview

    return render_preview(predictor, path, settings)


def _write_sample_input(
    predictor: MicrographPredictor, directory: Path
) -> tuple[Path, dict[str, str]]:
    from lithoflow.micrograph.reporting.preview import write_sample_input

    return write_sample_input(predictor, directory)


def _load_request_schema() -> type[Settings]:
    from lithoflow.micrograph.data.images import ImageReadOptions

    return ImageReadOptions


SPEC = FieldSpec(
    name="micrograph",
    load_predictor=_load_predictor,
    render_preview=_render_preview,
    write_sample_input=_write_sample_input,
    load_request_schema=_load_request_schema,
    prediction_schema=MicrographPrediction,
    primary_metrics=(PrimaryMetric("test_psnr_db", "max"), PrimaryMetric("psnr_db", "max")),
    listed_metrics=("test_gain_db",),
    split_keys=("seed", "test", "scale"),
)
