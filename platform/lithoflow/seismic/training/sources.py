"""The input data of a training or evaluation run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from lithoflow.errors import InputError
from lithoflow.io.paths import compute_digest, describe_source_files, make_absolute
from lithoflow.seismic.data.label_reader import list_label_files
from lithoflow.seismic.data.labelled_surveys import (
    LabelledSurvey,
    is_f3_benchmark,
    open_f3_benchmark,
    open_labelled_surveys,
)
from lithoflow.seismic.inference.request import SeismicRequest
from lithoflow.seismic.processing.splits import exclude_buffer_zone
from lithoflow.seismic.synthetic import generate_faulted_survey, make_picked_line_mask


@dataclass(frozen=True)
class SeismicSource:
    """Labelled surveys, with the files that they were read from.

    Attributes:
        title: Names the data in reports. It is part of ``digest``, so changing a title prevents
            stored runs from resuming.
        surveys: One survey, or the sections of a directory.
        request: The region to predict and the review threshold.
        test_sets: The test data that the source defines, by name.
        location: The path that the user gave, or "generated".
        survey_paths: The amplitude files. For the F3 benchmark, these include the label files.
        label_paths: The label files.
        is_section_directory: Whether ``surveys`` are the sections of a directory.
    """

    title: str
    surveys: list[LabelledSurvey]
    request: SeismicRequest = field(default_factory=SeismicRequest)
    test_sets: dict[str, list[LabelledSurvey]] = field(default_factory=dict)
    location: str = "generated"
    survey_paths: Sequence[Path] = ()
    label_paths: Sequence[Path] = ()
    is_section_directory: bool = False

    @classmethod
    def from_synthetic(cls, shape: Sequence[int], seed: int, request: SeismicRequest) -> Self:
        """Generate a survey with six labelled lines. The traces away from them are the test set."""
        survey, all_labels = generate_faulted_survey(shape, seed)
        picked_mask = make_picked_line_mask(shape)
        test_mask = exclude_buffer_zone(all_labels.labelled_mask, picked_mask)
        return cls(
            title=f"A generated survey of {'x'.join(map(str, shape))}, with seed {seed}",
            surveys=[LabelledSurvey(survey, all_labels.restrict_to(picked_mask))],
            request=request,
            test_sets={"test": [LabelledSurvey(survey, all_labels.restrict_to(test_mask))]},
        )

    @classmethod
    def from_path(cls, location: str, request: SeismicRequest) -> Self:
        """Open a survey or a directory of sections with ``request.labels``, or the F3 benchmark.

        Raises:
            InputError: If a file is invalid, or no trace has a label.
        """
        path = make_absolute(location)
        label_paths = list_label_files(request.labels)
        if is_f3_benchmark(path):
            if label_paths:
                raise InputError(f"{path} is the F3 benchmark, which has labels. Omit labels=.")
            volumes = open_f3_benchmark(path, request)
            train_volume = volumes.pop("train")
            return cls(
                title="The F3 benchmark's layout",
                surveys=[train_volume],
                request=request,
                test_sets={name: [volume] for name, volume in volumes.items()},
                location=location,
                survey_paths=sorted(path.glob("t*/t*.npy")),
            )

        surveys = open_labelled_surveys(path, label_paths, request)
        if not any(labels.labelled_mask.any() for _, labels in surveys):
            raise InputError(
                f"{path}: none of its traces has a label. Pass a volume, sections or horizons as "
                "labels=."
            )
        return cls(
            title=path.name,
            surveys=surveys,
            request=request,
            location=location,
            survey_paths=[survey.path for survey, _ in surveys],
            label_paths=label_paths,
            is_section_directory=path.is_dir(),
        )

    def compute_inputs_digest(self) -> str:
        """Return the ``inputs_digest`` of a training run, or the ``data_digest`` of evaluation."""
        return compute_digest([self.title, self.describe_files()])

    def describe_files(self) -> list[dict[str, str]]:
        """Return the path and the digest of each amplitude and label file."""
        return describe_source_files([*self.survey_paths, *self.label_paths])
