"""The settings of a prediction."""

from pydantic import PositiveFloat

from lithoflow.fracture.data.video_options import VideoOptions


class StageRequest(VideoOptions):
    """The settings for predicting the stages of a recorded video."""

    causal: bool = False
    """Whether to predict each frame without using any later frame."""


class StreamRequest(VideoOptions):
    """The settings of ``lithoflow predict --follow``."""

    patience_s: PositiveFloat = 60
    """The timeout: following a directory ends after this many seconds without a new frame."""
