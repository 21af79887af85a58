"""The life cycle of an MLflow run: creating or resuming it, logging to it, and ending it.

Only the driver writes to MLflow, so SQLite has one writer per run.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.artifacts import load_text
from mlflow.entities import Metric, Param, RunInfo
from mlflow.exceptions import MlflowException

from lithoflow.errors import InputError, LithoflowError
from lithoflow.runtime.code_version import get_code_version, is_ray_job
from lithoflow.runtime.error_translation import translate_infrastructure_errors
from lithoflow.runtime.storage.path import StoragePath, get_home_directory, get_storage_root
from lithoflow.runtime.storage.staging import Staging, list_input_digests
from lithoflow.runtime.tracking.client import (
    create_client,
    get_local_tracking_uri,
    is_server_uri,
    lock_tracking_store,
    tracking_uri,
)
from lithoflow.runtime.tracking.lineage import (
    CODE_VERSION_TAG,
    INPUTS_DIGEST_TAG,
    RECIPE_FILE,
    RESUMED_CODE_VERSION_TAG,
)
from lithoflow.runtime.tracking.run_lock import acquire_run_lock

OWNER_FILE = "_run.json"
"""In a run's directory: its ``experiment`` (id and creation time), and its staged ``inputs``."""

_CHILD_KEY_TAG = "key"  # identifies a child run when its parent is resumed
_MAX_LISTED_RUNS = 5

# MLflow's limits on parameters.
_MAX_PARAM_KEY_LENGTH = 250
_MAX_PARAM_VALUE_LENGTH = 6000
_INVALID_KEY_CHARACTER = r"[^\w. -]"


@dataclass(frozen=True)
class Run:
    """A handle to an MLflow run."""

    client: MlflowClient
    experiment_id: str
    id: str

    @property
    def directory(self) -> StoragePath:
        """The storage directory of the run's data sets, trials and checkpoints."""
        return get_storage_root() / self.id

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        step: int = 0,
    ) -> None:
        """Log parameters and metrics in one request.

        Args:
            params: Nested mappings get dotted keys, and values of None are omitted.
            metrics: The values at ``step``.
            step: The epoch, for a metric with a history.
        """
        timestamp_ms = int(time.time() * 1000)
        self.client.log_batch(
            self.id,
            params=list(_flatten_params(params or {})),
            metrics=[
                Metric(key, value, timestamp_ms, step) for key, value in (metrics or {}).items()
            ],
        )

    def attach_file(self, name: str, text: str) -> str:
        """Store a text artifact, and return a URL at which a browser can open it."""
        self.client.log_text(self.id, text, name)
        store_uri = tracking_uri().rstrip("/")
        if is_server_uri(store_uri):
            return f"{store_uri}/#/experiments/{self.experiment_id}/runs/{self.id}/artifacts/{name}"
        return f"{self.client.get_run(self.id).info.artifact_uri}/{name}"

    def list_children(self) -> dict[str, RunInfo]:
        """Return the child runs by their key."""
        filter_string = f"tags.mlflow.parentRunId = '{self.id}'"
        children = {}
        page_token = None
        while page_token != "":
            page = self.client.search_runs(
                [self.experiment_id], filter_string, page_token=page_token
            )
            for child in page:
                children[child.data.tags.get(_CHILD_KEY_TAG, child.info.run_id)] = child.info
            page_token = page.token or ""
        return children

    @contextmanager
    def open_child(
        self,
        key: str,
        name: str,
        params: Mapping[str, Any],
        existing_children: Mapping[str, RunInfo],
    ) -> Iterator[Run]:
        """Open a child run within the block, resuming the existing one with this key if any.

        Args:
            key: Identifies the child among the children of this run.
            name: The display name of a new child.
            params: The parameters of a new child.
            existing_children: The result of ``list_children``, which a caller can reuse.
        """
        if key in existing_children:
            child = Run(self.client, self.experiment_id, existing_children[key].run_id)
            self.client.update_run(child.id, "RUNNING")
        else:
            tags = {"mlflow.parentRunId": self.id, _CHILD_KEY_TAG: key}
            child = _create_run(self.client, self.experiment_id, name, params, tags)
        with _terminate_on_exit(child):
            yield child


@contextmanager
def open_run(
    experiment: str,
    name: str,
    config: Mapping[str, Any],
    resume: str | None = None,
    staging: Staging | None = None,
) -> Iterator[Run]:
    """Open a run within the block, and set its final status from how the block ends.

    Args:
        experiment: The name of the experiment, which is that of the field.
        name: The display name of a new run.
        config: The settings of a new run, logged as parameters and stored as ``recipe.yaml``.
        resume: The id of an unfinished run to open instead of a new one.
        staging: Maps the staged paths in ``config`` back to their locations.

    Raises:
        InputError: If the run to resume is still running.
    """
    client = create_client()
    if resume:
        run = Run(client, client.get_run(resume).info.experiment_id, resume)
    else:
        run = _create_top_level_run(client, experiment, name, config, staging or Staging())

    with acquire_run_lock(client, run.id):
        try:
            with translate_infrastructure_errors(), _terminate_on_exit(run):
                if resume:
                    _mark_resumed(run)
                yield run
        except (KeyboardInterrupt, LithoflowError) as error:
            is_training_run = "field" in config
            if is_training_run and _is_resumable_after(error):
                command = "submit --address URL" if is_ray_job() else "run"
                error.add_note(f"Resume with: lithoflow {command} --resume {run.id}")
            raise


def load_unfinished_recipe(run_id: str) -> str:
    """Return the YAML recipe of a run that can be resumed.

    Raises:
        InputError: If the run cannot be resumed. The message lists the latest runs that can.
    """
    client = create_client()
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    filter_string = (
        f"status != 'FINISHED' and params.field != '' and tags.{INPUTS_DIGEST_TAG} != ''"
    )
    runs = {run.info.run_id: run.info for run in client.search_runs(experiment_ids, filter_string)}
    if run_id in runs:
        return load_text(f"{runs[run_id].artifact_uri}/{RECIPE_FILE}")

    if not runs:
        raise InputError(f"{run_id} is not an unfinished run. There are no unfinished runs.")
    latest_runs = list(runs.values())[:_MAX_LISTED_RUNS]
    listing = ", ".join(f"{info.run_id} ({info.run_name})" for info in latest_runs)
    raise InputError(f"{run_id} is not an unfinished run. The latest unfinished runs: {listing}.")


def _create_top_level_run(
    client: MlflowClient,
    experiment_name: str,
    name: str,
    config: Mapping[str, Any],
    staging: Staging,
) -> Run:
    """Create a run, and record its config, code version and owner file."""
    stored_config = staging.to_storage_paths(dict(config))
    experiment = _get_or_create_experiment(client, experiment_name)
    params = staging.to_user_paths(stored_config)
    tags = {CODE_VERSION_TAG: get_code_version()}
    run = _create_run(client, experiment.experiment_id, name, params, tags)
    run.attach_file(RECIPE_FILE, yaml.safe_dump(stored_config, sort_keys=False))

    owner = {
        "experiment": [experiment.experiment_id, experiment.creation_time],
        "inputs": list_input_digests(stored_config),
    }
    (run.directory / OWNER_FILE).write(json.dumps(owner).encode())
    return run


def _get_or_create_experiment(client: MlflowClient, name: str) -> Any:
    with lock_tracking_store():
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            _create_experiment(client, name)
        elif experiment.lifecycle_stage == "deleted":
            # Reusing it would restore its deleted runs too, so it is renamed to free the name.
            experiment_id = experiment.experiment_id
            client.restore_experiment(experiment_id)
            client.rename_experiment(experiment_id, f"{name} ({experiment_id})")
            client.delete_experiment(experiment_id)
            _create_experiment(client, name)
    return client.get_experiment_by_name(name)


def _create_experiment(client: MlflowClient, name: str) -> None:
    artifact_location = None
    if tracking_uri() == get_local_tracking_uri():
        artifact_location = (get_home_directory() / "artifacts").as_uri()
    try:
        client.create_experiment(name, artifact_location)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another machine may have created it.
            raise


def _create_run(
    client: MlflowClient,
    experiment_id: str,
    name: str,
    params: Mapping[str, Any],
    tags: dict[str, str],
) -> Run:
    run_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
    run = Run(client, experiment_id, run_id)
    run.log(params)
    return run


def _mark_resumed(run: Run) -> None:
    """Set a run to RUNNING, and end the children that its killed process left running."""
    run.client.update_run(run.id, "RUNNING")
    run.client.set_tag(run.id, RESUMED_CODE_VERSION_TAG, get_code_version())
    for child in run.list_children().values():
        if child.status == "RUNNING":
            run.client.set_terminated(child.run_id, "KILLED")


def _is_resumable_after(error: KeyboardInterrupt | LithoflowError) -> bool:
    """Return True after an interrupt or an infrastructure failure. An input error would recur."""
    return isinstance(error, KeyboardInterrupt) or error.__cause__ is not None


@contextmanager
def _terminate_on_exit(run: Run) -> Iterator[None]:
    """Set the run's status after the block: FINISHED, FAILED, or KILLED if it was interrupted."""
    try:
        yield
    except BaseException as error:
        status = "FAILED" if isinstance(error, Exception) else "KILLED"
        with suppress(MlflowException):  # The tracking store itself may have failed.
            run.client.set_terminated(run.id, status)
        raise
    run.client.set_terminated(run.id)


def _flatten_params(params: Mapping[str, Any], prefix: str = "") -> Iterator[Param]:
    for key, value in params.items():
        if isinstance(value, Mapping):
            yield from _flatten_params(value, f"{prefix}{key}.")
        elif value is not None:
            valid_key = re.sub(_INVALID_KEY_CHARACTER, "_", prefix + key)
            yield Param(valid_key[:_MAX_PARAM_KEY_LENGTH], str(value)[:_MAX_PARAM_VALUE_LENGTH])
