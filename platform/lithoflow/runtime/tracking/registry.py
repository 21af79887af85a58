"""The MLflow model registry: adding, finding and loading model versions."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion as MlflowModelVersion
from mlflow.exceptions import MlflowException

from lithoflow.errors import InputError, UnknownModelError, prefix_errors
from lithoflow.fields import build_predictor
from lithoflow.ml.artifact import Artifact
from lithoflow.ml.predictor import Predictor
from lithoflow.runtime.code_version import get_code_version
from lithoflow.runtime.tracking.client import create_client
from lithoflow.runtime.tracking.lineage import (
    DATA_DIGEST_TAG,
    EVALUATION_TAG_PREFIX,
    PARENT_RUN_TAG,
)
from lithoflow.runtime.tracking.run import Run
from lithoflow.runtime.tracking.run_lock import HEARTBEAT_TAG
from lithoflow.settings import NAME_PATTERN, suggest_name

CHAMPION_ALIAS = "champion"
"""The alias of the version that a bare model name refers to."""

ARTIFACT_DIRECTORY = "data/lithoflow"
"""The directory of lithoflow's own files within an MLflow model."""

CARD_TAG = "mlflow.note.content"
"""The tag that MLflow shows as the description of a run. It holds the model card."""

_REFERENCE_PATTERN = rf"(?:models:/)?({NAME_PATTERN})(?:/(\d{{1,9}})|@([\w-]+))?"


@dataclass(frozen=True)
class ModelVersion:
    """One version of a registered model. The attribute names are JSON keys of ``lithoflow models``.

    Attributes:
        uri: ``models:/<name>/<version>``.
        run_id: The run that created the version, or None if it was registered without one.
        metrics: The metrics of that run.
        field: The ``field`` parameter of that run, such as ``porous``.
    """

    uri: str
    name: str
    version: int
    run_id: str | None
    aliases: list[str]
    metrics: dict[str, float]
    field: str | None = None


class Registry:
    """The registered models of the tracking store."""

    def __init__(self, client: MlflowClient | None = None) -> None:
        self.client = client or create_client()

    def register_version(
        self,
        predictor: Predictor,
        name: str,
        run: Run,
        tags: Mapping[str, str],
        parent: ModelVersion | None = None,
    ) -> ModelVersion:
        """Register the model of a run. The first version of a name becomes its champion.

        A run creates one version, however often it is resumed. The version is created only after
        all its files are stored.

        Args:
            predictor: The model to store.
            name: The name of the registered model.
            run: The run that trained the model.
            tags: The tags of the new version.
            parent: The version that was fine-tuned, which is linked to the new one and back.
        """
        version_tags = dict(tags)
        if parent:
            version_tags["init"] = parent.uri
            self.client.set_tag(run.id, PARENT_RUN_TAG, parent.run_id)

        existing = self.client.search_model_versions(f"name = '{name}' and run_id = '{run.id}'")
        if existing:
            number = existing[0].version
        else:
            self._log_model(predictor, run)
            number = self._create_version(name, run, version_tags).version

        if CHAMPION_ALIAS not in self.client.get_registered_model(name).aliases:
            self.client.set_registered_model_alias(name, CHAMPION_ALIAS, number)
        version = self.find_version(f"{name}/{number}")
        if parent:
            self._set_version_tag(parent, f"fine_tuned.{run.id}", version.uri)
        return version

    def link_evaluation(self, version: ModelVersion, run: Run) -> None:
        """Record, on both the version and the run, that the run evaluated the version."""
        self.client.set_tag(run.id, "evaluated_model", version.uri)
        data_digest = self.client.get_run(run.id).data.tags[DATA_DIGEST_TAG]
        self._set_version_tag(version, f"{EVALUATION_TAG_PREFIX}{run.id}", data_digest)

    def set_alias(self, version: ModelVersion, alias: str) -> None:
        """Point an alias of the version's model at this version."""
        self.client.set_registered_model_alias(version.name, alias, str(version.version))

    def find_version(self, reference: str) -> ModelVersion:
        """Look up a version, with the metrics of its run.

        Args:
            reference: ``name`` (its champion), ``name/3`` or ``name@alias``, optionally prefixed
                with ``models:/``.

        Raises:
            UnknownModelError: If there is no such version. It lists the existing names or versions.
        """
        return self._describe_version(self.find_mlflow_version(reference))

    def find_mlflow_version(self, reference: str) -> MlflowModelVersion:
        """Look up a version like ``find_version``, without the second request for its run."""
        match = re.fullmatch(_REFERENCE_PATTERN, reference)
        if not match:
            raise UnknownModelError(
                f"{reference} is not a model reference; expected NAME, NAME/3 or NAME@ALIAS."
            )
        name, number, alias = match.groups()
        try:
            if number:
                return self.client.get_model_version(name, number)
            return self.client.get_model_version_by_alias(name, alias or CHAMPION_ALIAS)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
        raise UnknownModelError(f"There is no model {reference}. {self._suggest_reference(name)}")

    def list_versions(self) -> list[ModelVersion]:
        """List every version, sorted by name and number."""
        matches = self.client.search_model_versions(order_by=["name", "version_number"])
        # Search results omit the aliases, so each version is fetched again.
        return [
            self._describe_version(self.client.get_model_version(match.name, match.version))
            for match in matches
        ]

    def get_provenance(self, version: ModelVersion) -> dict[str, str]:
        """Return the code version, data digest and parameters of the run that created a version."""
        if not version.run_id:
            return {}
        run_data = self.client.get_run(version.run_id).data
        internal_prefixes = ("mlflow.", HEARTBEAT_TAG)
        tags = {
            key: value
            for key, value in run_data.tags.items()
            if not key.startswith(internal_prefixes)
        }
        return tags | dict(sorted(run_data.params.items()))

    def get_run(self, version: ModelVersion) -> Run:
        """Return the run that created a version.

        Raises:
            InputError: If the version has no run.
        """
        if not version.run_id:
            raise InputError(f"{version.uri} was not created by a lithoflow run.")
        experiment_id = self.client.get_run(version.run_id).info.experiment_id
        return Run(self.client, experiment_id, version.run_id)

    def load_predictor(self, version: ModelVersion) -> Predictor:
        """Download a version, and build its predictor."""
        artifact = self.load_artifact(version)
        with prefix_errors(version.uri):
            return build_predictor(artifact)

    def get_download_uri(self, version: ModelVersion) -> str:
        """Return the URI of the version's MLflow model directory."""
        return self.client.get_model_version_download_uri(version.name, str(version.version))

    def load_artifact(self, version: ModelVersion) -> Artifact:
        """Read the settings and arrays of a version, without running its MLmodel file's loader."""
        with TemporaryDirectory() as directory, prefix_errors(version.uri):
            mlflow.artifacts.download_artifacts(
                self.get_download_uri(version),
                dst_path=directory,
                tracking_uri=self.client.tracking_uri,
            )
            root = Path(directory)
            return Artifact.load(next(root.glob(f"**/{ARTIFACT_DIRECTORY}"), root))

    def _log_model(self, predictor: Predictor, run: Run) -> None:
        """Store a predictor as an MLflow pyfunc model, in the run's artifact ``model``."""
        from lithoflow.runtime import pyfunc  # imports pandas, which a look-up does not need

        package_version = get_code_version().partition("+")[0]
        # MLflow warns about integer columns and input examples. Neither applies to these models.
        with TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
            artifact_directory = Path(directory, "lithoflow")
            model_directory = Path(directory, "model")
            artifact_directory.mkdir()
            predictor.to_artifact().save(artifact_directory)
            mlflow.pyfunc.save_model(
                model_directory,
                loader_module=pyfunc.__name__,
                data_path=artifact_directory,
                signature=pyfunc.build_signature(predictor),
                pip_requirements=[f"lithoflow=={package_version}"],
            )
            self.client.log_artifacts(run.id, str(model_directory), "model")

    def _create_version(self, name: str, run: Run, tags: dict[str, str]) -> MlflowModelVersion:
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        mlflow_run = self.client.get_run(run.id)
        source = f"{mlflow_run.info.artifact_uri}/model"
        model_card = mlflow_run.data.tags.get(CARD_TAG)
        return self.client.create_model_version(name, source, run.id, tags, description=model_card)

    def _set_version_tag(self, version: ModelVersion, key: str, value: str) -> None:
        self.client.set_model_version_tag(version.name, str(version.version), key, value)

    def _describe_version(self, mlflow_version: MlflowModelVersion) -> ModelVersion:
        metrics: dict[str, float] = {}
        field = None
        if mlflow_version.run_id:
            run_data = self.client.get_run(mlflow_version.run_id).data
            metrics = run_data.metrics
            field = run_data.params.get("field")
        return ModelVersion(
            uri=f"models:/{mlflow_version.name}/{mlflow_version.version}",
            name=mlflow_version.name,
            version=int(mlflow_version.version),
            run_id=mlflow_version.run_id,
            aliases=list(mlflow_version.aliases),
            metrics=metrics,
            field=field,
        )

    def _suggest_reference(self, name: str) -> str:
        """Return a hint for a reference to ``name`` that matched no version."""
        versions = self.client.search_model_versions()
        if not versions:
            return "No model is registered yet: train one with `lithoflow run`."
        numbers = sorted(int(version.version) for version in versions if version.name == name)
        if numbers:
            return f"{name} has the versions {', '.join(map(str, numbers))}: use {name}/NUMBER."
        return suggest_name(name, sorted({version.name for version in versions}))
