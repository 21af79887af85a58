"""Summary of the prediction's uncertainty, and selection of the lines to label next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lithoflow.ml.decoding import UNLABELLED
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.survey import Block
from lithoflow.seismic.models.model import Facies
from lithoflow.seismic.processing.lines import make_grid_line

_SUGGESTED_LINE_COUNT = 5
_SMOOTHING_TRACES = 3
# The distance over which a labelled line is assumed to reduce uncertainty, relative to the grid.
_SUPPRESSION_RADIUS_FRACTION = 0.1


class UncertaintySummary(NamedTuple):
    """The uncertainty of a prediction. The field names are keys of the JSON result.

    Attributes:
        classified_samples: The number of samples with a class.
        review_share: The fraction of those whose entropy exceeds the review threshold.
        label_next: The names of the lines whose labels are likely to help most.
    """

    classified_samples: int
    review_share: float
    label_next: list[str]


class UncertaintyAccumulator:
    """Counts, for each trace, the classified samples and those above an entropy threshold."""

    def __init__(self, surveys: Sequence[LabelledSurvey], review_threshold_bits: float) -> None:
        self._surveys = surveys
        self._review_threshold_bits = review_threshold_bits
        self._classified_counts = [np.zeros(survey.grid_shape, np.int32) for survey, _ in surveys]
        self._uncertain_counts = [np.zeros(survey.grid_shape, np.int32) for survey, _ in surveys]

    def add_block(self, survey_index: int, block: Block, facies: Facies) -> None:
        """Record the prediction of one block."""
        is_classified = facies.classes != UNLABELLED
        is_uncertain = facies.entropy > self._review_threshold_bits
        self._classified_counts[survey_index][block.slices] = is_classified.sum(axis=-1)
        self._uncertain_counts[survey_index][block.slices] = is_uncertain.sum(axis=-1)

    def summarise(self) -> UncertaintySummary:
        """Summarise all recorded blocks."""
        classified_count = sum(int(counts.sum()) for counts in self._classified_counts)
        uncertain_count = sum(int(counts.sum()) for counts in self._uncertain_counts)
        is_single_volume = len(self._surveys) == 1 and not self._surveys[0].survey.is_section
        return UncertaintySummary(
            classified_samples=classified_count,
            review_share=uncertain_count / max(classified_count, 1),
            label_next=self._suggest_lines() if is_single_volume else self._suggest_sections(),
        )

    def _suggest_sections(self) -> list[str]:
        """Name the sections with the most uncertain samples per trace."""
        mean_counts = np.array([counts.mean() for counts in self._uncertain_counts])
        ranking = np.argsort(-mean_counts, kind="stable")[:_SUGGESTED_LINE_COUNT]
        return [self._surveys[index].survey.path.stem for index in ranking if mean_counts[index]]

    def _suggest_lines(self) -> list[str]:
        """Greedily select the most uncertain lines of a volume, suppressing their neighbours."""
        survey, labels = self._surveys[0]
        counts = self._uncertain_counts[0].astype(np.float32)
        uncertainty = ndimage.uniform_filter(counts, _SMOOTHING_TRACES)
        uncertainty[labels.fully_labelled_mask] = 0

        line_names = []
        for _ in range(_SUGGESTED_LINE_COUNT):
            line_means = [uncertainty.mean(axis=1), uncertainty.mean(axis=0)]
            axis = int(line_means[1].max() > line_means[0].max())
            if line_means[axis].max() <= 0:
                break
            line_index = int(line_means[axis].argmax())
            line_names.append(make_grid_line(0, survey, axis, line_index).name)

            distances = np.indices(uncertainty.shape, sparse=True)[axis] - line_index
            radius = _SUPPRESSION_RADIUS_FRACTION * uncertainty.shape[axis]
            uncertainty *= 1 - np.exp(-((distances / radius) ** 2))
        return line_names
