"""The scores and lineage of a model version, without the paths of the server's files."""

from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from lithoflow.runtime.tracking.client import is_server_uri, tracking_uri
from lithoflow.runtime.tracking.lineage import load_lineage, load_run_artifact
from lithoflow.runtime.tracking.registry import ModelVersion, Registry

_SCORES_FILE = "scores.json"
_LOCAL_MLFLOW_URL = "http://127.0.0.1:5000"  # the default address of `lithoflow ui`


def load_model_details(registry: Registry, reference: str) -> dict[str, Any]:
    """Return the response of ``GET /v1/models/NAME``, with the keys of ``schemas.ModelDetails``.

    Raises:
        InputError: If there is no such version, or it was not created by a lithoflow run.
    """
    version = registry.find_version(reference)
    run = registry.get_run(version)
    lineage = load_lineage(run.client, run.id)

    evaluation = load_run_artifact(run.client, run.id, _SCORES_FILE)
    if evaluation is None:
        scores = [{"score": name, "value": value} for name, value in version.metrics.items()]
        evaluation = {"scores": scores, "notes": []}

    sources = [
        {"name": PurePath(source["path"]).name, "sha256": source.get("sha256")}
        for source in lineage["sources"]
    ]
    return asdict(version) | {
        "scores": evaluation["scores"],
        "notes": [note for note in evaluation["notes"] if not _has_absolute_path(note)],
        "lineage": {
            "code_version": lineage["code_version"],
            "parent": lineage["parent"],
            "data_digest": lineage["dataset"]["digest"],
            "sources": sources,
        },
        "mlflow_url": _build_mlflow_url(version),
    }


def _has_absolute_path(note: str) -> bool:
    """Detect a note that would disclose a path of the server.

    >>> [_has_absolute_path(note) for note in ("/a/b.tif: skipped", "In /a.", "models:/rock/1")]
    [True, True, False]
    """
    return note.startswith("/") or " /" in note


def _build_mlflow_url(version: ModelVersion) -> str:
    uri = tracking_uri()
    base_url = uri.rstrip("/") if is_server_uri(uri) else _LOCAL_MLFLOW_URL
    return f"{base_url}/#/models/{version.name}/versions/{version.version}"
