"""Encoding frames as H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from lithoflow.array_types import UInt8Array

_MAX_RATE_DENOMINATOR = 1001  # as in the NTSC rate 30000/1001


def write_video(path: Path, frames: Iterable[UInt8Array], fps: float, crf: int = 20) -> None:
    """Encode frames as H.264.

    Args:
        path: The output file. Its suffix selects the container.
        frames: Arrays with shape (height, width) or (height, width, 3); both sizes must be even.
        fps: The frame rate.
        crf: x264's constant rate factor. A higher value compresses more and loses more detail.
    """
    frame_rate = Fraction(fps).limit_denominator(_MAX_RATE_DENOMINATOR)
    options = {"crf": str(crf), "preset": "veryfast"}
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", frame_rate, options)
        stream.cctx.thread_count = 1  # makes the output identical on every machine

        for index, pixels in enumerate(frames):
            if index == 0:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            pixel_format = "gray" if pixels.ndim == 2 else "rgb24"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, pixel_format)))
        container.mux(stream.encode())
