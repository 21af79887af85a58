"""Segmentation and uncertainty metrics, accumulated block by block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lithoflow.array_types import BoolArray
from lithoflow.ml.decoding import UNLABELLED, build_class_index
from lithoflow.ml.evaluation.classification import (
    compute_auroc,
    compute_confusion_matrix,
    compute_mean_iou,
)
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey, collect_classes
from lithoflow.seismic.inference.blockwise import BlockPrediction
from lithoflow.seismic.models.model import FaciesModel

# Every finite, non-negative float16, in increasing order. The bit pattern of an entropy is its
# index here, so a histogram over bit patterns is exact.
_FLOAT16_INFINITY_BITS = 0x7C00
_ENTROPY_VALUES = np.arange(_FLOAT16_INFINITY_BITS, dtype=np.uint16).view(np.float16)


class ConfusionAccumulator:
    """Compares predictions with labels, at the samples that have both.

    Attributes:
        classes: The sorted class values of the model and the labels.
        confusion: Sample counts, with shape (true class, predicted class).
    """

    def __init__(
        self, model: FaciesModel, surveys: Sequence[LabelledSurvey], masks: Sequence[BoolArray]
    ) -> None:
        """Score the traces in ``masks``, which has an (inline, crossline) mask for each survey."""
        self.classes = sorted(collect_classes(surveys).union(model.classes))
        self.confusion = np.zeros((len(self.classes), len(self.classes)), np.int64)
        self._masks = masks
        self._baseline_classes = model.majority_class_by_depth
        self._baseline_confusion = np.zeros_like(self.confusion)
        self._correct_histogram = np.zeros(len(_ENTROPY_VALUES), np.int64)
        self._error_histogram = np.zeros(len(_ENTROPY_VALUES), np.int64)

    @property
    def has_samples(self) -> bool:
        return bool(self.confusion.any())

    def add_block(self, prediction: BlockPrediction) -> None:
        """Count the scored samples of one block."""
        classes = prediction.facies.classes[prediction.labelled_index]
        entropy = prediction.facies.entropy[prediction.labelled_index]
        mask = self._masks[prediction.survey_index]
        is_scored = (prediction.labels != UNLABELLED) & (classes != UNLABELLED)
        is_scored &= mask[prediction.labelled_rows, prediction.labelled_columns, None]

        index_by_class = build_class_index(self.classes)
        expected = index_by_class[prediction.labels[is_scored]]
        predicted = index_by_class[classes[is_scored]]
        baseline = index_by_class[np.broadcast_to(self._baseline_classes, classes.shape)[is_scored]]
        self.confusion += compute_confusion_matrix(expected, predicted, len(self.classes))
        self._baseline_confusion += compute_confusion_matrix(expected, baseline, len(self.classes))

        bins = entropy[is_scored].view(np.uint16)
        is_correct = expected == predicted
        self._correct_histogram += np.bincount(bins[is_correct], minlength=len(_ENTROPY_VALUES))
        self._error_histogram += np.bincount(bins[~is_correct], minlength=len(_ENTROPY_VALUES))

    def compute_metrics(self, review_threshold_bits: float) -> dict[str, float]:
        """Compute the metrics of all added blocks.

        Returns:
            ``accuracy``; ``class_accuracy``, the mean recall; ``miou``; ``depth_alone_miou``, of
            the majority class at each depth; ``entropy_auroc``, for detecting errors; and the
            fractions of all samples (``review_share``) and of the errors (``errors_reviewed``)
            whose entropy exceeds ``review_threshold_bits``.
        """
        sample_count = self.confusion.sum()
        recalls = [row["accuracy"] for row in self.compute_class_metrics() if row["samples"]]
        is_reviewed = review_threshold_bits < _ENTROPY_VALUES
        reviewed_error_count = self._error_histogram[is_reviewed].sum()
        reviewed_count = self._correct_histogram[is_reviewed].sum() + reviewed_error_count
        return {
            "accuracy": float(self.confusion.trace() / sample_count),
            "class_accuracy": float(np.mean(recalls)),
            "miou": compute_mean_iou(self.confusion),
            "depth_alone_miou": compute_mean_iou(self._baseline_confusion),
            "entropy_auroc": compute_auroc(self._correct_histogram, self._error_histogram),
            "review_share": float(reviewed_count / sample_count),
            "errors_reviewed": float(reviewed_error_count / max(self._error_histogram.sum(), 1)),
        }

    def compute_class_metrics(self) -> list[dict[str, Any]]:
        """Return a table row for each class. An undefined metric is None."""
        rows = []
        for index, class_value in enumerate(self.classes):
            correct_count = int(self.confusion[index, index])
            true_count = int(self.confusion[index].sum())
            predicted_count = int(self.confusion[:, index].sum())
            union_count = true_count + predicted_count - correct_count
            rows.append(
                {
                    "class": class_value,
                    "samples": true_count,
                    "accuracy": correct_count / true_count if true_count else None,
                    "precision": correct_count / predicted_count if predicted_count else None,
                    "iou": correct_count / union_count if union_count else None,
                }
            )
        return rows
