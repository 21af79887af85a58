"""The data stages of a run: labelling the samples, and applying a model to them."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array
from lithoflow.errors import InputError, check_bad_fraction
from lithoflow.ml.dataset import Dataset, compute_table_digest
from lithoflow.ml.executor import Executor, TaskResources
from lithoflow.ml.recorder import RunRecorder
from lithoflow.porous.data.pack_study import pack_study
from lithoflow.porous.inference.solver_resources import select_solver_resources
from lithoflow.porous.inference.training_domain import TrainingDomain
from lithoflow.porous.models.permeability import ModelOutputs, PermeabilityModel
from lithoflow.porous.processing.sample_features import (
    SAMPLE_STATUSES,
    SampleRow,
    label_sample,
    measure_sample,
)
from lithoflow.porous.training.sources import SampleManifest

_ROWS_PER_TASK = 8


@dataclass(frozen=True)
class LabelledSamples:
    """The labelled data set.

    Attributes:
        manifest: The samples that were labelled.
        rows: The features and the label of each sample whose status is "flowing".
        status_counts: The number of samples with each of SAMPLE_STATUSES.
        digest: The ``data_digest`` of all rows, whatever their status.
    """

    manifest: SampleManifest
    rows: list[SampleRow]
    status_counts: dict[str, int]
    digest: str

    @property
    def log10_k(self) -> Float64Array:
        """The log10 of each row's label, in voxel^2."""
        return np.log10(self.get_column("k_voxel2"))

    def get_column(self, name: str) -> NDArray[Any]:
        """Return one value of every row."""
        return np.array([row[name] for row in self.rows])

    def load_image(self, row_index: int, *, flow_axis_first: bool = True) -> NDArray[Any]:
        """Generate or read the image of a row."""
        sample = self.manifest.samples[self.rows[row_index]["id"]]
        image = sample.load_image(self.manifest.scans)
        return np.moveaxis(image, sample.axis or 0, 0) if flow_axis_first else image


class _InferenceInputs(NamedTuple):
    """What the tasks of ``apply_model`` share. With a ``domain``, they recompute the features."""

    samples: LabelledSamples
    model: PermeabilityModel
    domain: TrainingDomain | None


def build_labelled_dataset(
    manifest: SampleManifest, executor: Executor, recorder: RunRecorder
) -> LabelledSamples:
    """Label the samples, record the data set, and drop the sealed and unconverged samples.

    Raises:
        InputError: If more than ``max_bad_share`` of the samples are unreadable or unconverged.
    """
    config = manifest.labelling
    recorder.pin_inputs(manifest.inputs_digest)
    if manifest.uses_shipped_labels:
        dataset = _load_shipped_study(config.samples)
    else:
        dataset = _label_samples(manifest, executor)
    image_sources = [{"path": path} for path in manifest.image_paths]
    recorder.record_dataset(dataset.digest, dataset.location, manifest.sources + image_sources)

    rows = dataset.read_table().to_pandas().to_dict("records")
    skip_reasons = list(dataset.skip_reasons.values())
    for row in rows:
        if row["status"] == "unconverged":
            skip_reasons.append(
                f"Sample {row['id']}: did not converge in {config.max_steps} steps. "
                "Increase max_steps."
            )
    check_bad_fraction(skip_reasons, len(manifest.samples), config.max_bad_share)
    recorder.record_skipped_samples(skip_reasons)

    counts = Counter(row["status"] for row in rows)
    return LabelledSamples(
        manifest=manifest,
        rows=[row for row in rows if row["status"] == "flowing"],
        status_counts={status: counts[status] for status in SAMPLE_STATUSES},
        digest=dataset.digest,
    )


def check_flowing_groups(samples: LabelledSamples, min_group_count: int) -> None:
    """Raise an InputError unless at least ``min_group_count`` groups have a flowing sample."""
    group_count = len(set(samples.get_column("group")))
    if group_count >= min_group_count:
        return

    counts = samples.status_counts
    fix = "Check the value of pore"
    if samples.manifest.is_simulated:
        fix += ", or increase cut.size or max_steps"
    raise InputError(
        f"Too few samples flow: they form {group_count} groups; expected at least "
        f"{min_group_count}. {counts['sealed']} of {sum(counts.values())} samples are sealed and "
        f"{counts['unconverged']} did not converge. {fix}."
    )


def check_duplicate_images(samples: LabelledSamples) -> None:
    """Raise an InputError if a listed image is in two groups, which a split could separate."""
    first_row_by_digest: dict[str, SampleRow] = {}
    for row in samples.rows:
        first_row = first_row_by_digest.setdefault(row["image_digest"], row)
        if "image" in row and first_row["group"] != row["group"]:
            raise InputError(
                f"{row['image']} is the same image as {first_row['image']} but in another group, "
                "so training data could leak into the test split. Put both in one group."
            )


def apply_model(
    samples: LabelledSamples,
    model: PermeabilityModel,
    executor: Executor,
    domain: TrainingDomain | None = None,
) -> ModelOutputs:
    """Predict for every row, on the executor's workers if that needs images or a GPU.

    Args:
        samples: The data set.
        model: The model to apply.
        executor: Runs the tasks.
        domain: The training domain of a model from another run. If its sides or its target differ
            from those of ``samples``, the features are recomputed as ``predict`` computes them.
    """
    manifest = samples.manifest
    if domain is not None and not _requires_new_features(manifest, domain):
        domain = None
    if not model.kind.reads_images and not executor.gpus_per_worker and domain is None:
        return model.apply(samples.rows, samples.load_image)

    row_count = len(samples.rows)
    row_ranges = [
        (start, min(start + _ROWS_PER_TASK, row_count))
        for start in range(0, row_count, _ROWS_PER_TASK)
    ]
    parts = executor.map_items(
        f"Applying {model.kind_name}",
        _apply_to_range,
        row_ranges,
        _InferenceInputs(samples, model, domain),
        TaskResources(manifest.memory_bytes, executor.gpus_per_worker),
    )
    columns = [np.concatenate([part[name] for part in parts]) for name in ModelOutputs._fields]
    return ModelOutputs(*columns)


def _load_shipped_study(sample_count: int) -> Dataset:
    table = pack_study()[:sample_count]
    return Dataset("the shipped study", compute_table_digest([table]), {}, lambda: table)


def _label_samples(manifest: SampleManifest, executor: Executor) -> Dataset:
    """Compute each sample's features, and simulate it unless it has a label."""
    config = manifest.labelling
    requested_device = config.device if manifest.is_simulated else "cpu"
    device, resources = select_solver_resources(executor, requested_device, manifest.memory_bytes)
    return executor.build_dataset(
        "Simulating flow" if manifest.is_simulated else "Measuring the images",
        "samples",
        partial(label_sample, sides=config.sides, max_steps=config.max_steps, device=device),
        manifest.samples,
        manifest.scans,
        resources,
        config.max_bad_share,
    )


def _requires_new_features(manifest: SampleManifest, domain: TrainingDomain) -> bool:
    """Return whether a model's inputs differ from the features in the data set."""
    has_same_sides = manifest.labelling.sides == domain.sides
    has_same_axes = (manifest.label_type == "mean_of_axes") == domain.is_mean_of_axes
    return manifest.has_volumes and not (has_same_sides and has_same_axes)


def _apply_to_range(
    row_range: tuple[int, int], inputs: _InferenceInputs, thread_count: int
) -> dict[str, Any]:
    """Apply the model to a range of rows, and return the fields of ``ModelOutputs`` as lists."""
    samples, model, domain = inputs
    start, stop = row_range
    is_mean_of_axes = domain is not None and domain.is_mean_of_axes

    def load_image(index: int) -> NDArray[Any]:
        return samples.load_image(start + index, flow_axis_first=not is_mean_of_axes)

    rows = samples.rows[start:stop]
    if domain is not None:
        axis = None if is_mean_of_axes else 0
        rows = [
            measure_sample(load_image(index), axis, domain.sides, thread_count)
            for index in range(len(rows))
        ]
    outputs = model.apply(rows, load_image)
    return {name: values.tolist() for name, values in outputs._asdict().items()}
