"""The MLflow pyfunc flavour of a predictor, which ``mlflow.pyfunc.load_model`` loads.

Do not move this module or rename ``_load_pyfunc``: the ``MLmodel`` file of every stored model names
this module, and MLflow calls that function.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec
from numpy.typing import NDArray

from lithoflow.fields import load_predictor
from lithoflow.ml.predictor import Predictor

# MLflow's schemas have no 16-bit types.
_WIDER_DTYPES = {"float16": "float32", "int16": "int32"}
_VARIABLE_SIZE = -1


@dataclass(frozen=True)
class PyfuncAdapter:
    """Adapts a predictor to MLflow's pyfunc interface."""

    predictor: Predictor

    def predict(self, batch: NDArray[Any], params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Predict for each input of a batch.

        Args:
            batch: The inputs, stacked along the first axis.
            params: The settings of the prediction.

        Returns:
            One row for each input. Columns that are null in every row are omitted.
        """
        rows = []
        for array in batch:
            prediction = self.predictor.predict(array, params or {})
            rows.append({key: _widen_dtype(value) for key, value in prediction.items()})
        return pd.DataFrame(rows).dropna(axis="columns", how="all")


def build_signature(predictor: Predictor) -> ModelSignature:
    """Return the signature: a batch of inputs of any size, the settings and the output columns."""
    example, params = predictor.make_input_example()
    example_output = PyfuncAdapter(predictor).predict(example[np.newaxis], params)
    inferred = infer_signature(None, example_output, params)
    batch_shape = (_VARIABLE_SIZE,) * (example.ndim + 1)
    inputs = Schema([TensorSpec(example.dtype, batch_shape)])
    return ModelSignature(inputs, inferred.outputs, inferred.params)


def _widen_dtype(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and str(value.dtype) in _WIDER_DTYPES:
        return value.astype(_WIDER_DTYPES[str(value.dtype)])
    return value


def _load_pyfunc(data_path: str) -> PyfuncAdapter:
    """MLflow's entry point. ``data_path`` is the directory ``data/lithoflow`` of the model."""
    return PyfuncAdapter(load_predictor(Path(data_path)))
