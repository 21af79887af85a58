"""The lineage of a run: its recipe, code version, data set and fine-tuning ancestors."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.artifacts import load_text
from mlflow.exceptions import MlflowException

# The tags and artifacts of a run. Existing runs store these names.
CODE_VERSION_TAG = "code_version"
RESUMED_CODE_VERSION_TAG = "resumed_code_version"
DATA_DIGEST_TAG = "data_digest"
INPUTS_DIGEST_TAG = "inputs_digest"
PARENT_RUN_TAG = "init_run_id"  # the run of the model that was fine-tuned
RECIPE_FILE = "recipe.yaml"
DATA_FILE = "data.json"

EVALUATION_TAG_PREFIX = "evaluation."
"""A model version has the tag ``evaluation.<run id>`` for each run that evaluated it."""


def load_lineage(client: MlflowClient, run_id: str) -> dict[str, Any]:
    """Return the ``lineage`` object of ``lithoflow models show`` and of the model card."""
    tags = client.get_run(run_id).data.tags
    recipe = load_run_artifact(client, run_id, RECIPE_FILE) or {}
    data = load_run_artifact(client, run_id, DATA_FILE) or {}
    return {
        "run_id": run_id,
        "recipe": recipe,
        "code_version": tags.get(CODE_VERSION_TAG),
        "resumed_code_version": tags.get(RESUMED_CODE_VERSION_TAG),
        "parent": recipe.get("init"),
        "dataset": {"digest": data.get("digest"), "location": data.get("location")},
        "sources": data.get("sources", []),
    }


def iterate_ancestor_ids(client: MlflowClient, run_id: str | None) -> Iterator[str]:
    """Yield ``run_id``, then the runs that it was fine-tuned from, up to the first deleted one."""
    visited_ids = set()
    with suppress(MlflowException):
        while run_id and run_id not in visited_ids:
            visited_ids.add(run_id)
            yield run_id
            run_id = client.get_run(run_id).data.tags.get(PARENT_RUN_TAG)


def load_run_artifact(client: MlflowClient, run_id: str, name: str) -> Any:
    """Parse a JSON or YAML artifact, or return None if it or its run no longer exists."""
    with suppress(MlflowException, OSError):
        text = load_text(f"{client.get_run(run_id).info.artifact_uri}/{name}")
        return json.loads(text) if name.endswith(".json") else yaml.safe_load(text)
    return None


def list_evaluation_run_ids(version_tags: Mapping[str, str]) -> list[str]:
    """List the runs that evaluated a model version, given the version's tags."""
    return [
        key.removeprefix(EVALUATION_TAG_PREFIX)
        for key in version_tags
        if key.startswith(EVALUATION_TAG_PREFIX)
    ]
