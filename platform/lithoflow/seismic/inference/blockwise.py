"""Block-wise prediction of whole surveys, in bounded memory."""

import hashlib
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from lithoflow.array_types import BoolArray, Int16Array, Int64Array
from lithoflow.io.paths import get_file_signature
from lithoflow.ml.artifact import Arrays
from lithoflow.ml.decoding import UNLABELLED
from lithoflow.ml.executor import BatchJob, MapBatches, map_batches_serially
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.survey import Block, Survey
from lithoflow.seismic.models.model import Facies, FaciesModel
from lithoflow.seismic.processing.region import Region, RegionOptions

_LARGE_JOB_SAMPLES = 2**25  # for the compact network; a larger job is worth starting Ray
_PUBLISHED_RELATIVE_COST = 20  # per sample, relative to the compact network
_TASK_MEMORY_BYTES = 2**30

_JobItem = tuple[int, Block]
"""The index of a survey, and the block of it to predict."""


class BlockPrediction(NamedTuple):
    """The prediction for one block, and the labels in that block.

    Attributes:
        survey_index: The index of the survey in its list of surveys.
        block: The block.
        facies: The prediction, with shape (row, column, sample).
        labelled_rows: The row in the survey of each labelled trace in the block.
        labelled_columns: The column in the survey of each of these traces.
        labels: The labels of these traces, with shape (trace, sample).
    """

    survey_index: int
    block: Block
    facies: Facies
    labelled_rows: Int64Array
    labelled_columns: Int64Array
    labels: Int16Array

    @property
    def labelled_index(self) -> tuple[Int64Array, Int64Array]:
        """The index that selects the labelled traces from the arrays of ``facies``."""
        rows = self.labelled_rows - self.block.rows.start
        columns = self.labelled_columns - self.block.columns.start
        return rows, columns

    def merge_labels(self) -> Facies:
        """Return a copy of the prediction in which labelled samples have their label and 0 bits."""
        classes = self.facies.classes.copy()
        entropy = self.facies.entropy.copy()
        index = self.labelled_index
        is_labelled = self.labels != UNLABELLED
        classes[index] = np.where(is_labelled, self.labels, classes[index])
        entropy[index] = np.where(is_labelled, 0, entropy[index])
        return Facies(classes, entropy)


class _PlannedBlock(NamedTuple):
    """A block to yield. ``predicted_block`` is the part of it to predict, if any."""

    survey_index: int
    block: Block
    predicted_block: Block | None


def predict_blocks(
    model: FaciesModel,
    surveys: Sequence[LabelledSurvey],
    region_options: RegionOptions,
    map_batches: MapBatches = map_batches_serially,
    *,
    labelled_only: bool = False,
) -> Iterator[BlockPrediction]:
    """Predict surveys block by block.

    Args:
        model: The model.
        surveys: The surveys and their labels.
        region_options: Limits on what is predicted. Samples outside them get no class.
        map_batches: Runs the job that predicts the blocks.
        labelled_only: Predict only the bounding box of the labelled traces in each block.

    Returns:
        An iterator over the blocks that intersect the region or have labels, survey by survey.

    Raises:
        InputError: If a survey does not have the model's time axis, or its region is empty.
    """
    for survey, _ in surveys:
        model.check_time_axis(survey)
    regions = [region_options.build_region(survey) for survey, _ in surveys]

    planned_blocks = []
    for survey_index, ((survey, labels), region) in enumerate(zip(surveys, regions, strict=True)):
        trace_mask = region.trace_mask
        if labelled_only:
            trace_mask = trace_mask & labels.labelled_mask
        for block in model.split_into_blocks(survey):
            predicted_block = _crop_to_mask(block, trace_mask)
            if predicted_block or labels.labelled_mask[block.slices].any():
                planned_blocks.append(_PlannedBlock(survey_index, block, predicted_block))

    items = [(index, block) for index, _, block in planned_blocks if block]
    results = map_batches(_build_job(model, [survey for survey, _ in surveys], items))
    return (_assemble_block(planned, surveys, regions, results) for planned in planned_blocks)


def _crop_to_mask(block: Block, trace_mask: BoolArray) -> Block | None:
    """Return the bounding box of the masked traces in a block, or None if there are none."""
    block_mask = trace_mask[block.slices]
    return Block.from_mask(block_mask).to_absolute(block) if block_mask.any() else None


def _assemble_block(
    planned: _PlannedBlock,
    surveys: Sequence[LabelledSurvey],
    regions: Sequence[Region],
    results: Iterator[Arrays],
) -> BlockPrediction:
    """Combine a block's labels with the next result of the job, if the block has a prediction."""
    survey_index, block, predicted_block = planned
    survey, labels = surveys[survey_index]
    facies = Facies.create_empty(*block.shape, survey.sample_count)
    if predicted_block:
        arrays = next(results)
        is_in_region = regions[survey_index].compute_sample_mask(
            predicted_block, survey.sample_count
        )
        slices = predicted_block.to_relative(block).slices
        np.copyto(facies.classes[slices], arrays["classes"], where=is_in_region)
        np.copyto(facies.entropy[slices], arrays["entropy"], where=is_in_region)

    block_rows, block_columns = np.nonzero(labels.labelled_mask[block.slices])
    rows = block_rows + block.rows.start
    columns = block_columns + block.columns.start
    block_labels = labels.read_traces(rows, columns)
    return BlockPrediction(survey_index, block, facies, rows, columns, block_labels)


def _build_job(model: FaciesModel, surveys: list[Survey], items: list[_JobItem]) -> BatchJob:
    """Describe the prediction as a job whose digest covers the model, the blocks and the files."""
    digest = hashlib.sha256(repr([model.to_artifact().compute_digest(), items]).encode())
    for survey in surveys:
        if survey.path.is_file():
            digest.update(get_file_signature(survey.path).encode())
        if survey.trace_indices is not None:  # these depend on the header bytes
            digest.update(survey.trace_indices.tobytes())

    sample_count = sum(prod(block.shape) for _, block in items) * model.metadata.samples
    relative_cost = _PUBLISHED_RELATIVE_COST if model.architecture.is_published else 1
    return BatchJob(
        compute=_predict_item,
        items=items,
        shared=(model, surveys),
        digest=digest.hexdigest(),
        is_large=sample_count * relative_cost > _LARGE_JOB_SAMPLES,
        memory_bytes=_TASK_MEMORY_BYTES,
        prefers_gpu=True,
    )


def _predict_item(item: _JobItem, shared: tuple[FaciesModel, list[Survey]]) -> Arrays:
    survey_index, block = item
    model, surveys = shared
    facies = model.predict(surveys[survey_index], block)
    return {"classes": facies.classes, "entropy": facies.entropy}
