"""The public functions that read or generate labelled surveys, and train a model on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.errors import InputError, prefix_errors
from lithoflow.ml.model import Model
from lithoflow.seismic.data.label_reader import (
    LabelReadOptions,
    list_label_files,
    open_labels,
    wrap_label_array,
)
from lithoflow.seismic.data.labelled_surveys import LabelledSurvey
from lithoflow.seismic.data.reader import open_survey
from lithoflow.seismic.data.survey import Survey
from lithoflow.seismic.synthetic import generate_faulted_survey, make_picked_line_mask


def read(
    source: str | Path | NDArray[Any],
    labels: str | Path | Sequence[str | Path] | NDArray[Any] = (),
    **settings: Any,
) -> LabelledSurvey:
    """Open a survey with its labels.

    Args:
        source: A file that ``open_survey`` reads, a volume (inline, crossline, sample), or a
            section (sample, trace).
        labels: Label files, directories or glob patterns, as in a recipe, or an array with the
            shape of ``source`` in which -1 means no label.
        **settings: ``inline_byte``, ``crossline_byte`` and ``unlabelled``.

    Returns:
        A named tuple of ``survey`` and ``labels``, which ``learn`` and ``Model.predict`` accept.

    Raises:
        InputError: If a setting or a file is invalid, or the labels do not match the survey.
    """
    options = LabelReadOptions.parse(settings)
    if isinstance(source, str | Path):
        survey = open_survey(source, **options.survey_settings)
    else:
        with prefix_errors("The array"):
            survey = Survey.from_array(source)

    if isinstance(labels, np.ndarray):
        return LabelledSurvey(survey, wrap_label_array(survey, labels, options.unlabelled))
    patterns = [labels] if isinstance(labels, str | Path) else labels
    label_paths = list_label_files([str(pattern) for pattern in patterns])
    return LabelledSurvey(survey, open_labels(survey, label_paths, options))


def generate(seed: int = 0, shape: Sequence[int] = (96, 128, 128)) -> LabelledSurvey:
    """Generate a faulted survey with six facies.

    Args:
        seed: The seed for the layers, the faults and the noise.
        shape: The numbers of inlines, crosslines and samples.

    Returns:
        A named tuple of ``survey`` and ``labels``, with three inlines and three crosslines
        labelled. The sample interval is 4 ms.

    Raises:
        ValueError: If ``shape`` does not have three elements, or ``seed`` is negative.
    """
    survey, all_labels = generate_faulted_survey(shape, seed)
    return LabelledSurvey(survey, all_labels.restrict_to(make_picked_line_mask(shape)))


def learn(labelled: LabelledSurvey | Sequence[LabelledSurvey], **settings: Any) -> Model:
    """Train a facies model in this process, with the pipeline of the recipe ``seismic/default``.

    Args:
        labelled: A survey or a list of sections, from ``read`` or ``generate``.
        **settings: The training keys of the recipe: ``seed``, ``test``, ``lines``, ``network``,
            ``diagonals``, ``dice`` and ``search_epochs``.

    Returns:
        The model. Its ``scores`` have the prefixes ``validation_`` and, with ``test``, ``test_``.

    Raises:
        InputError: If a setting is invalid, the surveys have different time axes, or there are
            too few labels or classes.
        NotConvergedError: If training diverges.
    """
    # Imported here so that ``read`` and ``generate`` do not load torch.
    from lithoflow.ml.local_executor import LocalExecutor
    from lithoflow.ml.recorder import NullRecorder
    from lithoflow.seismic.training.config import SeismicTrainingConfig
    from lithoflow.seismic.training.pipeline import train_model
    from lithoflow.seismic.training.sources import SeismicSource

    config = SeismicTrainingConfig.parse(settings)
    surveys = [labelled] if isinstance(labelled, LabelledSurvey) else list(labelled)
    if not surveys:
        raise InputError("labelled is empty; expected a labelled survey or a list of sections.")
    source = SeismicSource("In-memory data", surveys)
    result = train_model(source, config, LocalExecutor(), NullRecorder())
    return Model(result.predictor, dict(result.evaluation.metrics))
