"""The samples that a run labels, chosen from its files or its pack settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lithoflow.errors import InputError, check_bad_fraction
from lithoflow.io.paths import compute_digest, expand_globs
from lithoflow.io.tables.reader import TABLE_SUFFIXES
from lithoflow.porous.data.deepore import is_deepore_file, plan_deepore_samples
from lithoflow.porous.data.measurements import (
    MeasuredSample,
    check_group_overlap,
    read_measurements,
)
from lithoflow.porous.data.pack_study import STUDY_RANGES, STUDY_SEED
from lithoflow.porous.data.sampling import (
    PackRanges,
    Sample,
    StoredSample,
    plan_packs,
    plan_subvolumes,
)
from lithoflow.porous.data.scans import ImageSettings, PackedPoreSpace
from lithoflow.porous.inference.training_domain import LabelType
from lithoflow.porous.processing.lbm.solver import estimate_solver_memory
from lithoflow.porous.processing.sample_features import compute_image_digest
from lithoflow.porous.training.config import FILE_KEYS, LabellingConfig, PorousDataConfig

# Few samples exceed a porosity of 1/2. Computing the features alone needs about as much memory as
# a simulation at a porosity of 1/16.
_VOXELS_PER_SIMULATED_CELL = 2
_VOXELS_PER_MEASURED_CELL = 16


@dataclass(frozen=True, kw_only=True)
class SampleManifest:
    """The samples to label, and how to label them.

    Attributes:
        samples: The samples. A row's ``id`` is an index into this sequence.
        labelling: The solver settings.
        title: Describes the samples in the report.
        group_type: What the split keeps together, such as "block".
        shapes: The distinct sample shapes, with the flow axis first. It is empty if the samples
            are mid-plane maps.
        label_type: The kind of permeability that labels the samples.
        voxel_size: If given, the report states the range of k in millidarcy.
        uses_shipped_labels: Whether the rows are read from the shipped pack study.
        scans: The pore spaces from which the samples are cut.
        sources: The ``path`` and ``digest`` of each file in ``data``, as stored in ``data.json``.
        image_paths: The images that a table of measurements lists.
        inputs_digest: Identifies the inputs when a run resumes. Empty for arrays in memory.
    """

    samples: Sequence[Sample]
    labelling: LabellingConfig
    title: str
    group_type: str
    shapes: set[tuple[int, ...]]
    label_type: LabelType = "simulated_along_axis"
    voxel_size: str | None = None
    uses_shipped_labels: bool = False
    scans: list[PackedPoreSpace] = field(default_factory=list)
    sources: list[dict[str, str]] = field(default_factory=list)
    image_paths: list[str] = field(default_factory=list)
    inputs_digest: str = ""

    @property
    def is_simulated(self) -> bool:
        """Whether the solver computes the labels."""
        return self.label_type == "simulated_along_axis"

    @property
    def has_volumes(self) -> bool:
        """Whether the samples are pore spaces, and not only mid-plane maps."""
        return bool(self.shapes)

    @property
    def memory_bytes(self) -> int:
        """The estimated peak memory for labelling one sample."""
        voxel_count = max(map(math.prod, self.shapes), default=0)
        if self.is_simulated:
            return estimate_solver_memory(voxel_count // _VOXELS_PER_SIMULATED_CELL, voxel_count)
        return estimate_solver_memory(voxel_count // _VOXELS_PER_MEASURED_CELL, voxel_count)


def plan_samples(source: PorousDataConfig) -> SampleManifest:
    """Read and validate the files of ``source``, if it has any, and choose the samples.

    Raises:
        InputError: If a file is invalid, or a key does not apply to this kind of data.
    """
    if source.study:
        return _plan_packs(source, STUDY_RANGES, STUDY_SEED)
    if source.packs:
        return _plan_packs(source, source.packs, source.seed)

    paths = expand_globs(source.data)
    table_paths = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    labelled_paths = table_paths or [path for path in paths if is_deepore_file(path)]
    if not labelled_paths:
        return _plan_scans(source, paths)
    if len(paths) > 1:
        raise InputError(
            f"data lists {len(paths)} files, but {labelled_paths[0]} contains labels and must be "
            "the only one."
        )
    if table_paths:
        return _plan_table(source, paths[0])
    return _plan_deepore(source, paths[0])


def move_axis_first(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    """Return the shape of an array after ``axis`` is moved to the front."""
    return (shape[axis], *shape[:axis], *shape[axis + 1 :])


def _plan_packs(source: PorousDataConfig, ranges: PackRanges, seed: int) -> SampleManifest:
    packs = plan_packs(source.samples, ranges, seed)
    return SampleManifest(
        samples=packs,
        labelling=source,
        title="Generated packs",
        group_type="pack",
        shapes={ranges.shape},
        voxel_size=source.voxel_size,
        uses_shipped_labels=source.study == "shipped",
        inputs_digest=_compute_inputs_digest([], packs),
    )


def _plan_scans(source: PorousDataConfig, paths: list[Path]) -> SampleManifest:
    """Read the scans, reject duplicates, and draw cubes from them."""
    source.check_keys_unset({"group"}, "scans, which are split by block")
    scans = []
    shapes = []
    path_by_digest: dict[str, Path] = {}
    for path in paths:
        scan, shape = source.read_packed(path)
        digest = compute_image_digest(scan, shape)
        if digest in path_by_digest:
            raise InputError(
                f"{path} is the same scan as {path_by_digest[digest]}, so training data would leak "
                "into the test split. List it once in data."
            )
        path_by_digest[digest] = path
        scans.append(scan)
        shapes.append(shape)

    cubes = plan_subvolumes(source.samples, shapes, source.cut, source.axis, source.seed)
    sources = [_describe_file(path, digest) for digest, path in path_by_digest.items()]
    return SampleManifest(
        samples=cubes,
        labelling=source,
        title=f"Cubes from {', '.join(path.name for path in paths)}",
        group_type="block",
        shapes={cubes[0].shape},
        voxel_size=source.voxel_size,
        scans=scans,
        sources=sources,
        inputs_digest=_compute_inputs_digest(sources, cubes),
    )


def _plan_table(source: PorousDataConfig, path: Path) -> SampleManifest:
    """Read a table of measurements and the shapes of its images."""
    source.check_keys_unset({"cut", "max_steps"}, "a table")
    defaults = source.model_dump(include=set(ImageSettings.model_fields), exclude_none=True)
    defaults["axis"] = source.resolve_measured_axis()
    samples = read_measurements(path, defaults, source.group)
    check_group_overlap(samples)
    shapes = _read_shapes(samples, source.max_bad_share)

    file_stats = [sample.path.stat() for sample in samples]
    signatures = [(stat.st_size, stat.st_mtime_ns) for stat in file_stats]
    stored_samples = [sample.to_stored_repr() for sample in samples]
    sources = [_describe_file(path, compute_digest([stored_samples, signatures]))]
    is_grouped_by_image = samples[0].group == str(samples[0].path)
    # voxel_size is omitted because each row can have a different one.
    return SampleManifest(
        samples=samples,
        labelling=source,
        title=f"Images listed in {path.name}",
        group_type="image" if is_grouped_by_image else "group",
        shapes=shapes,
        label_type="measured_along_axis",
        sources=sources,
        image_paths=sorted({str(sample.path) for sample in samples}),
        inputs_digest=_compute_inputs_digest(sources, samples),
    )


def _read_shapes(
    samples: Sequence[MeasuredSample], max_bad_fraction: float
) -> set[tuple[int, ...]]:
    """Return the distinct shapes of the readable images, with the flow axis first."""
    shapes = set()
    errors = []
    for sample in samples:
        try:
            shapes.add(move_axis_first(sample.request.read_shape(sample.path), sample.axis))
        except InputError as error:
            # Labelling raises the same error, and then skips the sample.
            errors.append(str(error))
            check_bad_fraction(errors, len(samples), max_bad_fraction)
    return shapes


def _plan_deepore(source: PorousDataConfig, path: Path) -> SampleManifest:
    """Draw rows from a file in DeePore's layout."""
    ignored_keys = {"max_steps", *FILE_KEYS}
    if source.pore == "0":  # the value that the layout prescribes
        ignored_keys.remove("pore")
    source.check_keys_unset(ignored_keys, "DeePore's layout")

    samples, shape = plan_deepore_samples(path, source.samples, source.seed)
    stored_samples = [sample.to_stored_repr() for sample in samples]
    sources = [_describe_file(path, compute_digest([stored_samples, path.stat().st_size]))]
    return SampleManifest(
        samples=samples,
        labelling=source,
        title=f"Rows of {path.name}",
        group_type="row",
        shapes={shape} if shape else set(),
        label_type="mean_of_axes",
        voxel_size=source.voxel_size,
        sources=sources,
        inputs_digest=_compute_inputs_digest(sources, samples),
    )


def _describe_file(path: Path, digest: str) -> dict[str, str]:
    return {"path": str(path), "digest": digest}


def _compute_inputs_digest(sources: list[dict[str, str]], samples: Sequence[StoredSample]) -> str:
    """Hash the inputs. Unfinished runs store the result, so the hashed text must not change."""
    return compute_digest([sources, [sample.to_stored_repr() for sample in samples]])
