"""Facies labels on the grid of a survey, read on demand from one or more sources.

A label is the class value that the interpreter chose, from 0 to 32767, or -1 for no label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from lithoflow.array_types import BoolArray, Int16Array, Int64Array
from lithoflow.errors import InputError
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.seismic.data.survey import SAMPLES_PER_BLOCK, Block, Survey, find_live_traces

MAX_CLASS_COUNT = 64
MAX_CLASS_VALUE = 2**15 - 1

_FULLY_LABELLED_FRACTION = 0.95  # of the highest number of labelled samples in any trace
_SAMPLES_PER_CHUNK = SAMPLES_PER_BLOCK // 4


class LabelSource(NamedTuple):
    """One file, array or set of horizons that provides labels.

    Attributes:
        flat_indices: The sorted flat indices of the traces that the source may label.
        read_labels: Returns the labels at rows and columns, with shape (trace, sample).
    """

    flat_indices: Int64Array
    read_labels: Callable[[Int64Array, Int64Array], Int16Array]


@dataclass(frozen=True)
class Labels:
    """The labels of a survey. Dead traces have none.

    Attributes:
        sources: The label sources. A later source overrides an earlier one.
        sample_count: Samples per trace.
        labelled_mask: The traces with at least one label, with shape (inline, crossline).
        fully_labelled_mask: The traces with nearly as many labels as the best-labelled trace.
        classes: The class values that occur, in increasing order.
    """

    sources: Sequence[LabelSource] = field(repr=False)
    sample_count: int
    labelled_mask: BoolArray = field(repr=False)
    fully_labelled_mask: BoolArray = field(repr=False)
    classes: list[int]

    @classmethod
    def from_sources(cls, survey: Survey, sources: Sequence[LabelSource]) -> Self:
        """Read all labels once, to validate them and to find the labelled traces.

        Raises:
            InputError: If a source has an invalid value, or there are too many classes.
        """
        source_mask = np.zeros(survey.grid_shape, bool)
        for source in sources:
            source_mask.flat[source.flat_indices] = True
        unvalidated = cls(sources, survey.sample_count, source_mask, source_mask, classes=[])

        label_counts = np.zeros(survey.grid_shape, np.int32)
        value_occurs = np.zeros(MAX_CLASS_VALUE + 2, bool)  # the last element is for UNLABELLED
        for rows, columns in split_into_chunks(np.flatnonzero(source_mask), survey):
            values = unvalidated.read_traces(rows, columns)
            has_label = values.max(axis=1) >= 0
            if not has_label.any():
                continue
            values = values[has_label]
            traces = rows[has_label], columns[has_label]
            values[~find_live_traces(survey.read(*traces))] = UNLABELLED
            label_counts[traces] = (values != UNLABELLED).sum(axis=1)
            value_occurs[values] = True

        classes = np.flatnonzero(value_occurs[:-1]).tolist()
        if len(classes) > MAX_CLASS_COUNT:
            raise InputError(
                f"The labels have {len(classes)} distinct values; expected at most "
                f"{MAX_CLASS_COUNT} classes. Provide class numbers, not amplitudes or a smoothed "
                "or JPEG image."
            )
        return cls(
            sources=sources,
            sample_count=survey.sample_count,
            labelled_mask=label_counts > 0,
            fully_labelled_mask=label_counts > _FULLY_LABELLED_FRACTION * label_counts.max(),
            classes=classes,
        )

    def read_traces(self, rows: Int64Array, columns: Int64Array) -> Int16Array:
        """Read the labels at broadcastable row and column indices, with samples on a last axis."""
        rows, columns = np.broadcast_arrays(rows, columns)
        values = np.full((*rows.shape, self.sample_count), UNLABELLED, np.int16)
        flat_indices = rows * self.labelled_mask.shape[1] + columns
        is_labelled = self.labelled_mask[rows, columns]

        for source in self.sources:
            positions = np.searchsorted(source.flat_indices, flat_indices)
            is_in_source = source.flat_indices.take(positions, mode="clip") == flat_indices
            selected = is_labelled & is_in_source
            if selected.any():
                overrides = source.read_labels(rows[selected], columns[selected])
                values[selected] = np.where(overrides == UNLABELLED, values[selected], overrides)
        return values

    def read_block(self, block: Block) -> Int16Array:
        """Read the labels of a block, with shape (row, column, sample)."""
        return self.read_traces(*np.ix_(*block))

    def restrict_to(self, mask: BoolArray) -> Self:
        """Keep only the labels of the traces in a mask with shape (inline, crossline)."""
        return replace(
            self,
            labelled_mask=self.labelled_mask & mask,
            fully_labelled_mask=self.fully_labelled_mask & mask,
        )


def split_into_chunks(
    flat_indices: Int64Array, survey: Survey
) -> list[tuple[Int64Array, Int64Array]]:
    """Split traces into chunks that fit in memory, and return the rows and columns of each."""
    traces_per_chunk = max(_SAMPLES_PER_CHUNK // survey.sample_count, 1)
    return [
        np.divmod(flat_indices[start : start + traces_per_chunk], survey.shape[1])
        for start in range(0, len(flat_indices), traces_per_chunk)
    ]
