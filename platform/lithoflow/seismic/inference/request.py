"""The settings of a facies prediction."""

from pydantic import NonNegativeFloat

from lithoflow.seismic.data.horizon_files import HorizonFormat
from lithoflow.seismic.data.label_reader import LabelReadOptions
from lithoflow.seismic.processing.region import RegionOptions
from lithoflow.settings import InputPaths


class SeismicRequest(LabelReadOptions, RegionOptions):
    """The settings for reading a survey, predicting it and writing the result."""

    labels: InputPaths = ()
    """Label volumes, sections or horizons: a file, a directory, a glob pattern or a list of these.
    In the output, they replace the prediction."""

    review: NonNegativeFloat = 0.8
    """The entropy in bits above which a sample is flagged for review."""

    horizon_format: HorizonFormat = "lines"
    """Format of output horizons: ``lines`` (inline, crossline, time), ``xyz`` or ``charisma``."""
