"""Post-stack seismic surveys.

Volumes are ordered (inline, crossline, sample), with time increasing along the last axis.
"""

from typing import TYPE_CHECKING

from lithoflow.on_demand import on_demand
from lithoflow.seismic.source import open_sections, open_survey
from lithoflow.seismic.survey import Survey

if TYPE_CHECKING:
    from lithoflow.seismic.learning import learn
    from lithoflow.seismic.notebook import generate, read

__all__ = ["Survey", "generate", "learn", "open_sections", "open_survey", "read"]
__getattr__ = on_demand(__name__, read="notebook", generate="notebook", learn="learning")
