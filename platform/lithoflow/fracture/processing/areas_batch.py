"""Measuring several videos as a batch job, and serialising the results."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lithoflow.errors import InputError
from lithoflow.fracture.data.video_options import VideoOptions
from lithoflow.fracture.processing.areas import Areas, measure
from lithoflow.fracture.processing.mineral_thresholds import Palette
from lithoflow.io.paths import compute_digest, get_file_signature
from lithoflow.ml.artifact import Arrays, decode_json_array, encode_json_array
from lithoflow.ml.executor import BatchJob, MapBatches

MEMORY_BYTES_PER_VIDEO = 2**30


def measure_videos(
    paths: Sequence[Path],
    options: VideoOptions,
    every_s: float,
    causal: bool,
    map_batches: MapBatches,
) -> Iterator[Areas]:
    """Call ``measure`` on each video through ``map_batches``, and yield the results in order.

    Raises:
        InputError: If a path does not exist, two videos have the same name, or ``options.picks``
            is set for several videos.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file. Check the path.")
    if len({path.name for path in paths}) < len(paths):
        raise InputError("Two videos have the same name. Process them one at a time.")
    if options.picks and len(paths) > 1:
        raise InputError(
            f"picks applies to one video, but {len(paths)} were given. Process them one at a time."
        )

    settings = options.model_dump(include=set(VideoOptions.model_fields))
    settings |= {"every_s": every_s, "causal": causal}
    absolute_paths = [path.absolute() for path in paths]
    signatures = [get_file_signature(path) for path in absolute_paths]
    job = BatchJob(
        compute=_measure_as_arrays,
        items=absolute_paths,
        shared=settings,
        digest=compute_digest([signatures, settings]),
        is_large=len(paths) > 1,
        memory_bytes=MEMORY_BYTES_PER_VIDEO,
        title="Measuring",
    )
    return map(deserialise_areas, map_batches(job))


def serialise_areas(areas: Areas) -> Arrays:
    """Convert measurements to arrays. The keys are stored, and hashed into ``data_digest``."""
    values = {
        "time_s": areas.time_s,
        "series": areas.series,
        "palette": encode_json_array(areas.palette),
        "corners": areas.corners,
        "in_view": areas.in_view,
        "every_s": areas.every_s,
    }
    return {key: np.ascontiguousarray(value) for key, value in values.items()}


def deserialise_areas(arrays: Arrays) -> Areas:
    """Invert ``serialise_areas``."""
    return Areas(
        time_s=arrays["time_s"],
        series=arrays["series"],
        palette=Palette(*decode_json_array(arrays["palette"])),
        corners=arrays["corners"],
        in_view=arrays["in_view"],
        every_s=arrays["every_s"].item(),
    )


def _measure_as_arrays(path: Path, settings: dict[str, Any]) -> Arrays:
    return serialise_areas(measure(path, **settings))
