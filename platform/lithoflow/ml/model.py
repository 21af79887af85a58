"""The trained model that ``learn``, ``Model.open`` and ``lithoflow.load`` return."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from lithoflow.errors import InputError, prefix_errors
from lithoflow.io.atomic import check_output_unused, write_atomically
from lithoflow.ml.predictor import Prediction, Predictor

_SCORES_FILE = "scores.json"


@dataclass(frozen=True)
class Model:
    """A trained model of any field.

    Attributes:
        predictor: The field's predictor.
        scores: Metrics on held-out data, with the keys that a recipe's run logs.
    """

    predictor: Predictor = field(repr=False)
    scores: Mapping[str, float]

    def predict(self, data: Any, output: str | Path | None = None, **settings: Any) -> Prediction:
        """Predict for one input.

        Args:
            data: A path, an array, a table, or the value that the field's ``read`` returns.
            output: Where to write the prediction as files. It requires a path as ``data``.
            **settings: The ``key=value`` settings of ``lithoflow predict``.

        Returns:
            The keys of ``lithoflow predict --json``. With ``output``, paths replace the arrays.

        Raises:
            InputError: If the input or a setting is invalid, or ``output`` cannot be written.
        """
        if not isinstance(data, str | Path):
            if output is not None:
                raise InputError(f"output= requires a path as data, not {type(data).__name__}.")
            return self.predictor.predict(data, settings)

        path = Path(data).expanduser()
        if output is None:
            return self.predictor.predict_file(path, settings)
        return self.predictor.export(path, settings, Path(output).expanduser())

    def save(self, folder: str | Path) -> None:
        """Write the model and its scores atomically.

        Args:
            folder: A directory that is empty or does not exist.

        Raises:
            InputError: If ``folder`` has contents or cannot be written.
        """
        directory = Path(folder).expanduser().resolve()
        check_output_unused(directory)
        with write_atomically(directory) as temporary_path:
            temporary_path.mkdir()
            self.predictor.to_artifact().save(temporary_path)
            (temporary_path / _SCORES_FILE).write_text(json.dumps(dict(self.scores), indent=2))

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Load a saved model, without running any code from it.

        Args:
            folder: A directory that ``save`` wrote.

        Returns:
            The model.

        Raises:
            InputError: If the files are missing, corrupt or of a newer format.
        """
        # The one upward import: every field returns a Model, and a Model opens every field.
        from lithoflow.fields import load_predictor

        directory = Path(folder).expanduser()
        with prefix_errors(folder):
            predictor = load_predictor(directory)
        scores_path = directory / _SCORES_FILE
        scores = json.loads(scores_path.read_bytes()) if scores_path.exists() else {}
        return cls(predictor, scores)
