"""The declaration of the porous field. Its functions import their modules when they are called."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric
from lithoflow.porous.inference.schemas import PermeabilityPrediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.ml.artifact import Artifact
    from lithoflow.ml.predictor import Prediction
    from lithoflow.porous.data.scans import PermeabilityRequest
    from lithoflow.porous.inference.predictor import PorousPredictor


def _load_predictor(artifact: Artifact) -> PorousPredictor:
    from lithoflow.porous.inference.predictor import PorousPredictor

    return PorousPredictor.from_artifact(artifact)


def _render_preview(
    predictor: PorousPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    from lithoflow.porous.reporting.preview import render_preview

    return render_preview(predictor, path, settings)


def _write_sample_input(predictor: PorousPredictor, directory: Path) -> tuple[Path, dict[str, str]]:
    from lithoflow.porous.reporting.preview import write_sample_input

    return write_sample_input(predictor, directory)


def _load_request_schema() -> type[PermeabilityRequest]:
    from lithoflow.porous.data.scans import PermeabilityRequest

    return PermeabilityRequest


def _list_sidecar_files(table_path: Path) -> list[str]:
    from lithoflow.porous.data.measurements import list_table_images

    return list_table_images(table_path)


SPEC = FieldSpec(
    name="porous",
    load_predictor=_load_predictor,
    render_preview=_render_preview,
    write_sample_input=_write_sample_input,
    load_request_schema=_load_request_schema,
    prediction_schema=PermeabilityPrediction,
    # A training run logs test_rmse, and an evaluation logs rmse.
    primary_metrics=(PrimaryMetric("test_rmse", "min"), PrimaryMetric("rmse", "min")),
    listed_metrics=("test_r2", "test_rmse"),
    split_keys=("seed", "split"),
    max_small_request_bytes=2**22,
    list_sidecar_files=_list_sidecar_files,
)
