"""The HTTP response of a micrograph model."""

from typing import Any

from pydantic import Field

from lithoflow.ml.field_spec import PredictionSchema


class MicrographPrediction(PredictionSchema):
    """A super-resolved image or volume."""

    image: list[Any] | None = Field(
        None, description="The pixels, as nested lists. Omitted if a picture is requested."
    )
    shape: list[int] = Field(description="The shape of the super-resolved image.")
    pixel_um: float | None = Field(description="Its pixel size in micrometres, if known.")
    bar_rows: int = Field(description="Rows of an information bar cropped from the input.")
