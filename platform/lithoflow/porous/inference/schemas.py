"""The HTTP response of a permeability model."""

from pydantic import Field

from lithoflow.ml.field_spec import PredictionSchema


class PermeabilityPrediction(PredictionSchema):
    """The predicted permeability of one image, with its 90% prediction interval."""

    k_voxel2: float
    k_md: float | None
    interval_voxel2: tuple[float, float]
    in_training_range: bool
    sealed: bool
    axis: int | None
    label: str
    solver: dict[str, str] | None = Field(
        None, description="With a picture: the solver settings that verify the prediction."
    )
