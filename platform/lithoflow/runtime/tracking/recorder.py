"""The recorder behind recipes and ``lithoflow evaluate``, which writes to an MLflow run."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlflow.entities import Dataset, DatasetInput

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_content_digest
from lithoflow.ml.recorder import RunRecorder
from lithoflow.runtime.storage.staging import Staging
from lithoflow.runtime.tracking.lineage import (
    DATA_DIGEST_TAG,
    DATA_FILE,
    INPUTS_DIGEST_TAG,
    iterate_ancestor_ids,
    load_run_artifact,
)
from lithoflow.runtime.tracking.run import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DATASET_DIGEST_LENGTH = 32  # MLflow rejects a full SHA-256


class MlflowRecorder(RunRecorder):
    """Records a pipeline in an MLflow run.

    Args:
        run: The open run.
        staging: Maps the paths of staged inputs to the locations that the user gave.
        ancestor_run_id: The run of the model that is fine-tuned or evaluated, if any.
    """

    def __init__(
        self, run: Run, staging: Staging | None = None, ancestor_run_id: str | None = None
    ) -> None:
        super().__init__()
        self.run = run
        self._staging = staging or Staging()
        self._ancestor_run_id = ancestor_run_id

    def log_params(self, params: Mapping[str, Any]) -> None:
        self.run.log(params=params)

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        self.run.log(metrics=metrics)

    def pin_inputs(self, digest: str) -> None:
        client = self.run.client
        pinned_digest = client.get_run(self.run.id).data.tags.get(INPUTS_DIGEST_TAG, digest)
        if pinned_digest != digest:
            raise InputError(
                f"The input data have changed since run {self.run.id} started, or it started on "
                "another machine. Restore the data, resume on that machine, or start a new run."
            )
        client.set_tag(self.run.id, INPUTS_DIGEST_TAG, digest)

    def record_dataset(self, digest: str, location: str, sources: list[dict[str, str]]) -> None:
        client = self.run.client
        described_sources = [self._describe_source(source) for source in sources]
        client.set_tag(self.run.id, DATA_DIGEST_TAG, digest)
        record = {"digest": digest, "location": location, "sources": described_sources}
        client.log_dict(self.run.id, record, DATA_FILE)

        dataset = Dataset(
            name="samples",
            digest=digest[:_DATASET_DIGEST_LENGTH],
            source_type="http",
            source=json.dumps({"url": location}),
        )
        client.log_inputs(self.run.id, [DatasetInput(dataset)])

    def attach_file(self, name: str, text: str) -> None:
        self.run.attach_file(name, text)

    def attach_figure(self, name: str, draw_figure: Callable[[], Figure]) -> None:
        self.run.client.log_figure(self.run.id, draw_figure(), name)

    def load_ancestor_artifacts(self, name: str) -> list[Any]:
        client = self.run.client
        artifacts = [
            load_run_artifact(client, run_id, name)
            for run_id in iterate_ancestor_ids(client, self._ancestor_run_id)
        ]
        return [artifact for artifact in artifacts if artifact is not None]

    def format_paths(self, message: str) -> str:
        return self._staging.to_user_paths(message)

    def _describe_source(self, source: dict[str, str]) -> dict[str, str]:
        """Add the SHA-256 of a source that is a readable file, and restore its original path."""
        path = Path(source["path"])
        if not path.is_absolute() or not os.access(path, os.R_OK):
            return source
        user_path = self.format_paths(source["path"])
        return source | {"path": user_path, "sha256": compute_content_digest(path)}
