"""Permeability of 3-D pore images, by simulation and by learning.

Images are boolean arrays in which True is pore. Axes are numbered as the array is stored.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
