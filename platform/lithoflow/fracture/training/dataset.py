"""The data stage: from a source of videos to their measured areas and true stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol, Self

import safetensors.numpy

from lithoflow.errors import InputError
from lithoflow.fracture.data.experiments import Experiment, ExperimentOptions, read_experiments
from lithoflow.fracture.data.stages import assign_stages
from lithoflow.fracture.processing.areas import LabelledVideo, measure
from lithoflow.fracture.processing.areas_batch import (
    MEMORY_BYTES_PER_VIDEO,
    deserialise_areas,
    serialise_areas,
)
from lithoflow.fracture.synthetic.experiment import SyntheticExperiment, SyntheticVideoConfig
from lithoflow.io.paths import compute_digest, describe_source_files
from lithoflow.ml.executor import Executor, MakeRow, TaskResources
from lithoflow.ml.recorder import RunRecorder

_FINGERPRINT_LENGTH = 16


class Sampling(NamedTuple):
    """The arguments of ``measure`` that depend on the model."""

    every_s: float
    causal: bool


class VideoDataset(NamedTuple):
    """Measured videos, with warnings about them and the ``data_digest``."""

    videos: Sequence[LabelledVideo]
    notes: Sequence[str]
    digest: str


class VideoSource(Protocol):
    """Labelled videos for training or evaluation."""

    @property
    def title(self) -> str:
        """The name of the data in notes and reports."""

    def compute_inputs_digest(self) -> str:
        """Return the digest that a resumed run must match."""

    def load_dataset(
        self, sampling: Sampling, executor: Executor, recorder: RunRecorder
    ) -> VideoDataset:
        """Return the measured videos."""


@dataclass(frozen=True)
class MeasuredSource:
    """Videos that ``read`` or ``generate`` has already measured."""

    videos: Sequence[LabelledVideo]
    title: str = "Videos in memory"

    def compute_inputs_digest(self) -> str:
        return compute_digest(compute_fingerprints(self.videos))

    def load_dataset(
        self, sampling: Sampling, executor: Executor, recorder: RunRecorder
    ) -> VideoDataset:
        for video in self.videos:
            video.areas.check_sampling_interval(sampling.every_s)
            if not video.has_stage_change:
                raise InputError(
                    f"{video.name}: has no stages, or the same stage in all frames. Read it with "
                    "stages=."
                )
        return VideoDataset(self.videos, [], self.compute_inputs_digest())


@dataclass(frozen=True)
class ExperimentSource:
    """Recorded or synthetic experiments, which the executor measures in one task each.

    Attributes:
        title: The name of the data. It is hashed into ``inputs_digest``, so its wording is fixed.
        experiments: The items that ``make_row`` takes.
        make_row: Measures one experiment.
        max_bad_fraction: The largest fraction of the videos that may be skipped as invalid.
        paths: The videos and tables that are read.
        notes: Warnings from reading the tables.
    """

    title: str
    experiments: Sequence[Any]
    make_row: MakeRow[Any, Sampling]
    max_bad_fraction: float
    paths: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @classmethod
    def from_directory(
        cls, directory: Path, options: ExperimentOptions, max_bad_fraction: float
    ) -> Self:
        """Read and check the tables in ``directory``, with ``options`` as each video's defaults."""
        experiments = read_experiments(directory, options.select_settings(ExperimentOptions))
        paths = []
        notes = []
        for experiment in experiments:
            paths += [experiment.video_path, *experiment.table_paths]
            notes += experiment.notes
        return cls(directory.name, experiments, _measure_recorded, max_bad_fraction, paths, notes)

    @classmethod
    def from_synthetic(cls, config: SyntheticVideoConfig, max_bad_fraction: float) -> Self:
        """List synthetic experiments. Each is rendered by the task that measures it."""
        title = (
            f"Generated footage (videos={config.videos!r} seconds={config.seconds!r} "
            f"height={config.height!r} fps={config.fps!r} seed={config.seed!r})"
        )
        experiments = [SyntheticExperiment(config, index) for index in range(config.videos)]
        return cls(title, experiments, _measure_synthetic, max_bad_fraction)

    def compute_inputs_digest(self) -> str:
        return compute_digest([self.title, describe_source_files(self.paths)])

    def load_dataset(
        self, sampling: Sampling, executor: Executor, recorder: RunRecorder
    ) -> VideoDataset:
        dataset = executor.build_dataset(
            "Measuring videos",
            "data",
            self.make_row,
            self.experiments,
            sampling,
            TaskResources(MEMORY_BYTES_PER_VIDEO),
            self.max_bad_fraction,
        )
        recorder.record_dataset(dataset.digest, dataset.location, describe_source_files(self.paths))
        recorder.record_skipped_samples(list(dataset.skip_reasons.values()))

        videos = [_parse_row(row) for row in dataset.read_table().to_pylist()]
        notes = list(self.notes)
        for video in videos:
            notes += [f"{video.name}: {note}" for note in video.areas.list_notes()]
        return VideoDataset(videos, notes, dataset.digest)


def compute_fingerprints(videos: Sequence[LabelledVideo]) -> dict[str, str]:
    """Return each video's name, keyed by a digest of its crack length and span series."""
    names_by_fingerprint = {}
    for video in videos:
        digest = compute_digest(video.areas.series[:, :2].round(3).tolist())
        names_by_fingerprint[digest[:_FINGERPRINT_LENGTH]] = video.name
    return names_by_fingerprint


def _measure_recorded(
    experiment: Experiment, sampling: Sampling, thread_count: int
) -> dict[str, Any]:
    """Return an experiment's row. The keys are stored, and hashed into ``data_digest``."""
    areas = measure(
        experiment.video_path, sampling.every_s, sampling.causal, **experiment.video_settings
    )
    return {
        "name": experiment.video_path.name,
        "areas": safetensors.numpy.save(serialise_areas(areas)),
        "boundaries_s": experiment.boundaries_s,
    }


def _measure_synthetic(
    synthetic: SyntheticExperiment, sampling: Sampling, thread_count: int
) -> dict[str, Any]:
    """Write the experiment's files and read them back, so that it passes through the decoder."""
    with TemporaryDirectory() as directory:
        synthetic.write(Path(directory))
        (experiment,) = read_experiments(Path(directory), {})
        return _measure_recorded(experiment, sampling, thread_count)


def _parse_row(row: dict[str, Any]) -> LabelledVideo:
    areas = deserialise_areas(safetensors.numpy.load(row["areas"]))
    video = LabelledVideo(row["name"], areas, assign_stages(areas.time_s, row["boundaries_s"]))
    if not video.has_stage_change:
        raise InputError(
            f"{video.name}: all {areas.time_s[-1]:.0f} s are in one stage, because stages II to IV "
            f"start at {row['boundaries_s']} s. Check the times and offset_s."
        )
    return video
