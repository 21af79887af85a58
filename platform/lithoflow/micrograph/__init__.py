"""Grey images and volumes of rock: simulating more like them, enlarging and measuring them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
