"""The HTTP response of a strata model."""

from typing import Any

from pydantic import BaseModel

from lithoflow.ml.field_spec import PredictionSchema


class PredictedLayer(BaseModel):
    """One layer, with depths in metres below ground."""

    hole_id: str
    top_m: float
    base_m: float
    label: str
    confidence: float


class LayersPrediction(PredictionSchema):
    """The layers of all holes, and the items that an engineer should review."""

    layers: list[PredictedLayer]
    review: list[dict[str, Any]]
    holes: int
    notes: list[str]
