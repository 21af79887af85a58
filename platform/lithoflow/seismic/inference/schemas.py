"""The HTTP response of a facies prediction."""

from typing import Any

from pydantic import Field

from lithoflow.ml.field_spec import PredictionSchema


class FaciesPrediction(PredictionSchema):
    """Seismic facies and their uncertainty."""

    classes: list[Any] | None = Field(
        None, description="Class of each sample, in the input's shape. Omitted with a preview."
    )
    entropy: list[Any] | None = Field(
        None, description="Entropy of each sample, in bits. Omitted with a preview."
    )
    classified_samples: int = Field(description="Number of samples that have a class.")
    review_share: float = Field(description="Fraction of them above the review threshold.")
    label_next: list[str] = Field(description="The lines whose labels are likely to help most.")
    shown: str | None = Field(None, description="The line in the preview.")
