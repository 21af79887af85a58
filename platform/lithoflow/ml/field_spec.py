"""The declaration of a field, from which the runtime, the commands and the server work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from lithoflow.ml.artifact import Artifact
from lithoflow.ml.predictor import Prediction, Predictor
from lithoflow.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PredictionSchema(BaseModel):
    """The keys that the HTTP response of every field has."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    model: str = Field(description="URI of the model version.", examples=["models:/my-rock/2"])
    picture: str | None = Field(None, description="Base64-encoded PNG preview, if requested.")


class PrimaryMetric(NamedTuple):
    """A metric that decides promotion.

    Attributes:
        name: The metric's key in a run.
        direction: Whether the minimum or the maximum is best.
        is_fallback: Whether it decides only when two versions have no other metric in common.
    """

    name: str
    direction: Literal["min", "max"]
    is_fallback: bool = False


@dataclass(frozen=True)
class FieldSpec:
    """Everything that code outside a field needs to know about it.

    A field's ``spec.py`` imports no heavy library, so its functions import when they are called.

    Attributes:
        name: The field's name in recipes and stored models.
        load_predictor: Builds the predictor of a stored model.
        render_preview: Returns a prediction and a figure, given ``(predictor, path, settings)``.
        write_sample_input: Writes a synthetic input, given ``(predictor, directory)``, and returns
            its path and its settings.
        load_request_schema: Returns the class that validates the settings of a prediction.
        prediction_schema: The HTTP response.
        primary_metrics: The metrics that promotion compares.
        listed_metrics: The metrics that ``lithoflow models list`` shows.
        split_keys: The recipe keys that, with the data set, determine the test samples. A section
            includes all its nested keys.
        printed_tables: The columns that ``lithoflow predict`` prints of each list of rows.
        max_small_request_bytes: HTTP bodies below this size go to the low-latency deployment.
        list_sidecar_files: Given a table, returns the files that it refers to, as written in it.
    """

    name: str
    load_predictor: Callable[[Artifact], Predictor]
    render_preview: Callable[[Any, Path, Mapping[str, Any]], tuple[Prediction, Figure]]
    write_sample_input: Callable[[Any, Path], tuple[Path, dict[str, str]]]
    load_request_schema: Callable[[], type[Settings]]
    prediction_schema: type[PredictionSchema]
    primary_metrics: tuple[PrimaryMetric, ...]
    listed_metrics: tuple[str, ...]
    split_keys: tuple[str, ...]
    printed_tables: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_small_request_bytes: int = 2**18
    list_sidecar_files: Callable[[Path], list[str]] | None = None
