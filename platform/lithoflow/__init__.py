"""Machine learning on rock and ground data.

The packages ``porous``, ``micrograph``, ``seismic``, ``strata`` and ``fracture`` each provide
``read``, ``generate`` and ``learn``. ``learn`` returns a ``Model``.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
