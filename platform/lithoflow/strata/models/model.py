"""A trained strata model, and its stored format."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lithoflow.errors import InputError
from lithoflow.ml.artifact import Arrays, Artifact, add_prefix, select_prefix
from lithoflow.ml.executor import BatchJob, MapBatches, map_batches_serially
from lithoflow.strata.data.cleaning import clean
from lithoflow.strata.data.crs import resolve_crs, resolve_datum
from lithoflow.strata.data.site import Site
from lithoflow.strata.models.base import LayerClassifier, PredictProbabilities
from lithoflow.strata.models.neighbour_features import NeighbourIndex
from lithoflow.strata.models.registry import CLASSIFIERS
from lithoflow.strata.processing.decoding import LayerDecoder
from lithoflow.strata.processing.logs import HOLE_KINDS, HoleKind, HoleLog, build_logs

_HOLES_PER_BATCH = 1000
_LARGE_SITE_HOLES = 20_000  # predicting more holes takes longer than starting Ray
_BATCH_MEMORY_BYTES = 2**31


class FittedClassifier(NamedTuple):
    """Everything that was fitted for one kind of hole.

    Attributes:
        config: The model type and its hyperparameters.
        arrays: The fitted parameters.
        decoder: Converts the probabilities to layers.
        median_ranges: For each column that nearly all training holes have, the minimum and the
            maximum of the holes' medians.
    """

    config: LayerClassifier
    arrays: Arrays
    decoder: LayerDecoder
    median_ranges: dict[str, list[float]]


class _HoleBatch(NamedTuple):
    """The holes of one inference task."""

    hole_kind: HoleKind
    logs: Sequence[HoleLog]


@dataclass(frozen=True)
class StrataModel:
    """A classifier for each kind of hole, with the logged holes of the training site.

    Attributes:
        strata: The name of each class index.
        extra_features: The additional input columns.
        neighbours: The logged holes.
        classifiers: The fitted classifier for soundings, for samples, or for both.
        crs: The CRS of the training site.
        datum: The height datum of the training site.
    """

    strata: Sequence[str]
    extra_features: Sequence[str]
    neighbours: NeighbourIndex
    classifiers: dict[HoleKind, FittedClassifier]
    crs: str | None = None
    datum: str | None = None
    _predict_functions: dict[HoleKind, PredictProbabilities] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for hole_kind, classifier in self.classifiers.items():
            predict = classifier.config.load(classifier.arrays, self.neighbours, hole_kind)
            self._predict_functions[hole_kind] = predict

    def predict_layers(
        self, site: Site, map_batches: MapBatches = map_batches_serially
    ) -> pd.DataFrame:
        """Predict the layers of a site's holes. Their labels are not used.

        Returns:
            A table in the format of ``LayerDecoder.decode_layers``.

        Raises:
            InputError: If the site has another CRS or datum, or no hole of a trained kind.
        """
        self.check_reference_systems(site)
        site = clean(site)
        batches: list[_HoleBatch] = []
        for hole_kind in self.classifiers:
            logs = build_logs(site, hole_kind, self.extra_features)
            for batch_logs in batched(logs, _HOLES_PER_BATCH, strict=False):
                batches.append(_HoleBatch(hole_kind, batch_logs))
        if not batches:
            raise InputError(
                f"The model was trained on {' and '.join(self.classifiers)}, but the files contain "
                "no usable ones. `lithoflow strata read` lists their contents."
            )

        job = BatchJob(
            compute=_predict_batch,
            items=batches,
            shared=self,
            digest=self._compute_job_digest(batches),
            is_large=len(site.holes) > _LARGE_SITE_HOLES,
            memory_bytes=_BATCH_MEMORY_BYTES,
        )
        tables = [
            pd.read_parquet(io.BytesIO(arrays["parquet"].tobytes())) for arrays in map_batches(job)
        ]
        return pd.concat(tables, ignore_index=True)

    def predict_logs(self, hole_kind: HoleKind, logs: Sequence[HoleLog]) -> pd.DataFrame:
        """Predict the layers of logs that are all of one kind."""
        probabilities = self._predict_functions[hole_kind](logs)
        return self.classifiers[hole_kind].decoder.decode_layers(logs, probabilities, self.strata)

    def check_reference_systems(self, site: Site) -> None:
        """Raise an InputError if ``site`` declares a different CRS or datum than the model."""
        if self.crs and site.crs:
            resolve_crs([("The model", self.crs), ("the site", site.crs)])
        if self.datum and site.datum:
            resolve_datum([("The model", self.datum), ("the site", site.datum)])

    def normalise_labels(self, site: Site) -> Site:
        """Replace labels that differ from the model's strata only in letter case."""
        spellings = {name.casefold(): name for name in self.strata}

        def replace_labels(rows: pd.DataFrame) -> pd.DataFrame:
            labels = rows["label"].dropna().unique()
            replacements = {label: spellings.get(label.casefold(), label) for label in labels}
            return rows.replace({"label": replacements})

        return site.transform_tables(replace_labels)

    def to_artifact(self) -> Artifact:
        """Convert the model to its stored format, whose keys are fixed."""
        settings: dict[str, Any] = {
            "strata": list(self.strata),
            "extras": list(self.extra_features),
            "crs": self.crs,
            "datum": self.datum,
        }
        arrays: Arrays = {"places": self.neighbours.positions, "layers": self.neighbours.layers}
        for hole_kind, classifier in self.classifiers.items():
            decoder = classifier.decoder
            arrays |= add_prefix(hole_kind, classifier.arrays)
            arrays[f"allowed.{hole_kind}"] = decoder.allowed_transitions
            settings[hole_kind] = {
                "method": classifier.config.model_dump(),
                "rules": {
                    "thinnest_m": decoder.min_thickness_m,
                    "cost": decoder.boundary_cost,
                    "temperature": decoder.temperature,
                },
                "measured": classifier.median_ranges,
            }
        return Artifact("strata", settings, arrays)

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        """Load the result of ``to_artifact``.

        Raises:
            InputError: If the model kind is unknown, or its trees are corrupt.
        """
        settings = artifact.settings
        strata = settings["strata"]
        return cls(
            strata=strata,
            extra_features=settings["extras"],
            neighbours=NeighbourIndex(
                artifact.arrays["places"], artifact.arrays["layers"], len(strata)
            ),
            classifiers={
                hole_kind: _read_classifier(artifact, hole_kind)
                for hole_kind in HOLE_KINDS
                if hole_kind in settings
            },
            crs=settings["crs"],
            datum=settings["datum"],
        )

    def _compute_job_digest(self, batches: list[_HoleBatch]) -> str:
        """Hash the model and all its inputs, so that stored batch results can be reused."""
        digest = hashlib.sha256(self.to_artifact().compute_digest().encode())
        for batch in batches:
            for log in batch.logs:
                digest.update(repr(log.hole_id).encode())
                for array in log.position, log.edges_m, log.values, log.row_counts:
                    digest.update(array.tobytes())
        return digest.hexdigest()


def _read_classifier(artifact: Artifact, hole_kind: HoleKind) -> FittedClassifier:
    settings = artifact.settings[hole_kind]
    model_kind = settings["method"]["kind"]
    if model_kind not in CLASSIFIERS[hole_kind]:
        raise InputError(f"The model has the unknown kind {model_kind!r}. Upgrade lithoflow.")

    decoder = LayerDecoder(
        allowed_transitions=artifact.arrays[f"allowed.{hole_kind}"],
        min_thickness_m=settings["rules"]["thinnest_m"],
        boundary_cost=settings["rules"]["cost"],
        temperature=settings["rules"]["temperature"],
    )
    return FittedClassifier(
        config=CLASSIFIERS[hole_kind][model_kind].parse(settings["method"]),
        arrays=select_prefix(hole_kind, artifact.arrays),
        decoder=decoder,
        median_ranges=settings["measured"],
    )


def _predict_batch(batch: _HoleBatch, model: StrataModel) -> Arrays:
    """Return the layers as Parquet bytes, because a batch job's results must be arrays."""
    parquet_bytes = model.predict_logs(batch.hole_kind, batch.logs).to_parquet(index=False)
    return {"parquet": np.frombuffer(parquet_bytes, np.uint8)}
