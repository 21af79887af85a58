"""The Python interface of the fracture field: ``read``, ``generate`` and ``learn``."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from lithoflow.errors import InputError
from lithoflow.fracture.data.stages import assign_stages, read_stage_times
from lithoflow.fracture.processing.areas import LabelledVideo, measure
from lithoflow.fracture.processing.curve_stages import StageDivision
from lithoflow.fracture.synthetic.experiment import generated_test
from lithoflow.ml.model import Model


def read(
    path: str | Path,
    stages: str | Path | StageDivision | Sequence[float] | None = None,
    **settings: Any,
) -> LabelledVideo:
    """Measure a video, and label its frames.

    Args:
        path: A video file, or a directory of frames.
        stages: A table of ``stage,start_s``, the result of ``divide``, or the start times of
            stages II, III and IV in seconds. Not needed for prediction.
        **settings: The arguments of ``measure``. Here ``causal`` defaults to True.

    Returns:
        The measured video, for ``learn`` or ``Model.predict``.

    Raises:
        InputError: If ``stages`` or a setting is invalid, or the video cannot be measured.
    """
    boundaries_s = None if stages is None else _parse_boundaries_s(stages)
    areas = measure(path, **{"causal": True, **settings})
    if boundaries_s is None:
        labels = np.full(len(areas.time_s), -1, np.int8)
    else:
        labels = assign_stages(areas.time_s, boundaries_s)
    return LabelledVideo(Path(path).name, areas, labels)


def generate(seed: int = 0, **settings: Any) -> LabelledVideo:
    """Render a synthetic compression test, and measure its video.

    Args:
        seed: Selects the test.
        **settings: ``seconds`` (the mean duration), ``height`` (in pixels) and ``fps``.

    Returns:
        The measured video with its true stages, as ``read`` returns it.

    Raises:
        InputError: If a setting is unknown or out of range.
    """
    experiment = generated_test(seed, **settings)
    with TemporaryDirectory() as directory:
        return read(experiment.write(Path(directory)), experiment.stage_ends_s[:3].tolist())


def learn(tests: Sequence[LabelledVideo], **settings: Any) -> Model:
    """Train a stage model in this process, with the pipeline of ``fracture/default``.

    Args:
        tests: At least three labelled videos from ``read`` or ``generate``.
        **settings: The recipe's ``seed``, ``folds``, ``every_s`` and ``model``.

    Returns:
        The model trained on all videos. Its ``scores`` come from cross-validation by video.

    Raises:
        InputError: If a setting is invalid, there are too few videos, or a video has no stages
            or another ``every_s``.
    """
    # Imported here so that read() and generate() do not import PyTorch.
    from lithoflow.fracture.training.config import FractureTrainingConfig
    from lithoflow.fracture.training.dataset import MeasuredSource
    from lithoflow.fracture.training.pipeline import train_model
    from lithoflow.ml.local_executor import LocalExecutor
    from lithoflow.ml.recorder import NullRecorder

    config = FractureTrainingConfig.parse(settings)
    result = train_model(MeasuredSource(tests), config, LocalExecutor(), NullRecorder())
    return Model(result.predictor, dict(result.evaluation.metrics))


def _parse_boundaries_s(stages: str | Path | StageDivision | Sequence[float]) -> list[float]:
    match stages:
        case str() | Path():
            boundaries_s = read_stage_times(Path(stages))
        case StageDivision():
            boundaries_s = stages.get_boundaries_s()
        case _:
            boundaries_s = list(stages)

    if len(boundaries_s) != 3 or boundaries_s != sorted(boundaries_s):
        raise InputError(
            f"stages={boundaries_s}: expected three times in order, the starts of stages II, III "
            "and IV."
        )
    return boundaries_s
