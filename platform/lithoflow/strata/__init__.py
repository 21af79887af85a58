"""Soil layering from cone soundings and boreholes.

Depths are in metres below the ground, and elevations in metres above the site's datum.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
