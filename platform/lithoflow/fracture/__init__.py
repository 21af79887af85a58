"""Failure stages of a rock specimen, from its load curve and from video.

Compression is positive. Times are in seconds, on the video's clock from its first frame.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
