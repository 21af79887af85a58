"""The HTTP response of a fracture model."""

from pydantic import BaseModel, ConfigDict

from lithoflow.ml.field_spec import PredictionSchema


class StageInterval(BaseModel):
    """A run of consecutive frames with the same predicted stage."""

    model_config = ConfigDict(extra="forbid")

    stage: str
    start_s: float
    end_s: float


class FrameStage(BaseModel):
    """The predicted stage of one frame. The response also has its ``p_<stage>`` probabilities."""

    time_s: float
    stage: str
    in_view: bool


class StagePrediction(PredictionSchema):
    """The failure stages of one video."""

    stages: list[StageInterval]
    frames: list[FrameStage]
    notes: list[str]
