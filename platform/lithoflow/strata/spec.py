"""The declaration of the strata field. Heavy modules are imported only when they are needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lithoflow.ml.field_spec import FieldSpec, PrimaryMetric
from lithoflow.strata.inference.schemas import LayersPrediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lithoflow.ml.artifact import Artifact
    from lithoflow.ml.predictor import Prediction
    from lithoflow.strata.inference.predictor import StrataPredictor
    from lithoflow.strata.inference.request import PredictionOptions

_ACCURACY_METRICS = ("soundings_accuracy", "samples_accuracy")
_PRINTED_LAYER_COLUMNS = ("hole_id", "top_m", "base_m", "label", "confidence")


def _load_predictor(artifact: Artifact) -> StrataPredictor:
    from lithoflow.strata.inference.predictor import StrataPredictor

    return StrataPredictor.from_artifact(artifact)


def _render_preview(
    predictor: StrataPredictor, path: Path, settings: Mapping[str, Any]
) -> tuple[Prediction, Figure]:
    from lithoflow.strata.reporting.preview import render_preview

    return render_preview(predictor, path, settings)


def _write_sample_input(predictor: StrataPredictor, directory: Path) -> tuple[Path, dict[str, str]]:
    from lithoflow.strata.reporting.preview import write_sample_input

    return write_sample_input(predictor, directory)


def _load_request_schema() -> type[PredictionOptions]:
    from lithoflow.strata.inference.request import PredictionOptions

    return PredictionOptions


SPEC = FieldSpec(
    name="strata",
    load_predictor=_load_predictor,
    render_preview=_render_preview,
    write_sample_input=_write_sample_input,
    load_request_schema=_load_request_schema,
    prediction_schema=LayersPrediction,
    primary_metrics=tuple(PrimaryMetric(name, "max") for name in _ACCURACY_METRICS),
    listed_metrics=_ACCURACY_METRICS,
    split_keys=("seed", "folds"),
    printed_tables={
        "layers": (*_PRINTED_LAYER_COLUMNS, "share"),
        "review": (*_PRINTED_LAYER_COLUMNS, "reason"),
    },
)
