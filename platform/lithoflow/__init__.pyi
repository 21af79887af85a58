from . import errors as errors
from . import fracture as fracture
from . import micrograph as micrograph
from . import porous as porous
from . import seismic as seismic
from . import strata as strata
from .ml.model import Model as Model
from .runtime.api import load as load
from .runtime.api import register as register

__version__: str
