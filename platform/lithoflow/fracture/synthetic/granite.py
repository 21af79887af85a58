"""A synthetic granite face whose cracks close, initiate, grow and coalesce.

Points are (x, y) in millimetres from the top left of the face. ``stage_ends_s`` holds the end
times of the four stages. Seeded results depend on the order of the random draws.
"""

from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from lithoflow.array_types import BoolArray, Float32Array, Float64Array, Int8Array

WIDTH_MM = 50
HEIGHT_MM = 100

_MINERAL_GREYS = np.array([48, 122, 192])  # biotite, quartz, feldspar
_MAX_CRACK_HALF_WIDTH_MM = 1.5
_PATH_POINTS_PER_MM = 20
_GROWTH_BURST_COUNT = 12


class GraniteFace(NamedTuple):
    """Per-pixel maps of the face, each with shape (row_count, column_count).

    Attributes:
        minerals: The mineral index, from dark to light.
        grey: The grey level without cracks.
        closing_time_s: A pixel is part of an old crack before this time.
        opening_time_s: A pixel is part of a new crack from this time on.
        crack_grey: The grey level of all cracks.
    """

    minerals: Int8Array
    grey: Float32Array
    closing_time_s: Float32Array
    opening_time_s: Float32Array
    crack_grey: float

    @classmethod
    def generate(cls, row_count: int, stage_ends_s: Float64Array, rng: np.random.Generator) -> Self:
        """Generate a face with ``row_count`` rows of pixels."""
        shape = (row_count, row_count * WIDTH_MM // HEIGHT_MM)
        pixels_mm = (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * HEIGHT_MM / row_count

        minerals, grey = _generate_grains(pixels_mm, rng)
        closing_time_s = _generate_closing_times(pixels_mm, stage_ends_s[0], rng)
        opening_time_s = _generate_opening_times(pixels_mm, stage_ends_s, rng)
        return cls(minerals, grey, closing_time_s, opening_time_s, rng.uniform(8, 24))

    def get_crack_mask(self, time_s: float) -> BoolArray:
        """Return which pixels are cracks at ``time_s``."""
        return (time_s < self.closing_time_s) | (time_s >= self.opening_time_s)


class _Crack(NamedTuple):
    """A crack's path, with the time at which its tip reaches each point."""

    path_mm: Float64Array
    arrival_times_s: Float64Array


def _generate_grains(
    pixels_mm: Float64Array, rng: np.random.Generator
) -> tuple[Int8Array, Float32Array]:
    """Return the mineral and grey level of each pixel, from a warped Voronoi tessellation."""
    row_count, column_count, _ = pixels_mm.shape

    def generate_noise(scale_mm: float) -> Any:
        samples = rng.normal(size=(round(HEIGHT_MM / scale_mm), round(WIDTH_MM / scale_mm)))
        return cv2.resize(samples, (column_count, row_count), interpolation=cv2.INTER_CUBIC)

    grain_size_mm = rng.uniform(2.2, 4)
    grain_count = round(WIDTH_MM * HEIGHT_MM / grain_size_mm**2)
    warped_mm = pixels_mm + 0.3 * np.dstack([generate_noise(1.5), generate_noise(1.5)])
    centres_mm = rng.uniform(0, [WIDTH_MM, HEIGHT_MM], (grain_count, 2))
    _, grain_indices = KDTree(centres_mm).query(warped_mm)

    biotite_fraction = rng.uniform(0.07, 0.18)
    quartz_fraction = rng.uniform(0.25, 0.4)
    fractions = [biotite_fraction, quartz_fraction, 1 - biotite_fraction - quartz_fraction]
    grain_minerals = rng.choice(3, grain_count, p=fractions).astype(np.int8)

    mineral_greys = _MINERAL_GREYS * rng.uniform(0.88, 1.12, 3)
    grain_greys = mineral_greys[grain_minerals] * rng.normal(1, 0.05, grain_count)
    grey = grain_greys[grain_indices] * (1 + 0.03 * generate_noise(0.6))
    return grain_minerals[grain_indices], grey.astype(np.float32)


def _generate_closing_times(
    pixels_mm: Float64Array, compaction_end_s: float, rng: np.random.Generator
) -> Float32Array:
    """Generate the old cracks. They narrow during stage I, and the last closes at its end."""
    closing_time_s = np.zeros(pixels_mm.shape[:2], np.float32)
    for closure_s in np.r_[1, rng.uniform(0.3, 1, rng.integers(2, 7))] * compaction_end_s:
        start_mm = rng.uniform([8, 12], [42, 88])
        angle = rng.uniform(-0.8, 0.8) + rng.choice([0, np.pi])
        end_mm = start_mm + rng.uniform(6, 16) * np.array([np.cos(angle), np.sin(angle)])
        path_mm = _generate_path(start_mm, end_mm, rng)

        pixels, distances_mm, _ = _find_nearby_pixels(path_mm, pixels_mm)
        half_width_mm = rng.uniform(0.25, 0.5)
        times_s = closure_s * (1 - distances_mm / half_width_mm)
        closing_time_s[pixels] = np.maximum(closing_time_s[pixels], times_s)
    return closing_time_s


def _generate_opening_times(
    pixels_mm: Float64Array, stage_ends_s: Float64Array, rng: np.random.Generator
) -> Float32Array:
    """Generate the new cracks of stages III and IV."""
    opening_time_s = np.full(pixels_mm.shape[:2], np.inf, np.float32)
    axial_cracks = _generate_axial_cracks(stage_ends_s, rng)
    transverse_cracks = _generate_transverse_cracks(stage_ends_s, rng)
    for crack in [*axial_cracks, *transverse_cracks]:
        pixels, distances_mm, point_indices = _find_nearby_pixels(crack.path_mm, pixels_mm)
        arrival_times_s = crack.arrival_times_s[point_indices]
        times_s = _sample_widening_times(distances_mm, arrival_times_s, stage_ends_s, rng)
        opening_time_s[pixels] = np.minimum(opening_time_s[pixels], times_s)
    return opening_time_s


def _generate_axial_cracks(stage_ends_s: Float64Array, rng: np.random.Generator) -> list[_Crack]:
    """Generate the main crack and shorter ones, which grow from their centres in stage III."""
    _, initiation_s, peak_s, _ = stage_ends_s
    cracks = []
    for index in range(rng.integers(2, 6)):
        is_main_crack = index == 0
        if is_main_crack:
            centre_mm = rng.uniform([17, 42], [33, 58])
            half_length_mm = 60.0
        else:
            centre_mm = rng.uniform([8, 25], [42, 75])
            half_length_mm = rng.uniform(8, 25)
        half_vector_mm = half_length_mm * np.array([rng.normal(0, 0.1), 1])
        path_mm = _generate_path(centre_mm - half_vector_mm, centre_mm + half_vector_mm, rng)

        delay_fraction = 0 if is_main_crack else rng.uniform(0.2, 0.9)
        start_s = initiation_s + (peak_s - initiation_s) * delay_fraction
        burst_times = np.cumsum(rng.exponential(size=_GROWTH_BURST_COUNT) ** 2)
        progress = np.interp(
            np.abs(np.linspace(-1, 1, len(path_mm))),
            np.linspace(0.06, 1, _GROWTH_BURST_COUNT),
            (burst_times - burst_times[0]) / np.ptp(burst_times),
        )
        arrival_times_s = start_s + progress * (peak_s - start_s) * rng.uniform(0.35, 0.9)
        cracks.append(_Crack(path_mm, arrival_times_s))
    return cracks


def _generate_transverse_cracks(
    stage_ends_s: Float64Array, rng: np.random.Generator
) -> list[_Crack]:
    """Generate the cracks that cross the face in stage IV. The first starts at the peak."""
    _, _, peak_s, end_s = stage_ends_s
    cracks = []
    for index in range(rng.integers(3, 7)):
        left_mm, right_mm = rng.uniform([[0, 0], [35, 0]], [[15, 100], [50, 100]])
        path_mm = _generate_path(left_mm, right_mm, rng)

        delay_fraction = 0 if index == 0 else rng.uniform(0, 0.6)
        start_s = peak_s + (end_s - peak_s) * delay_fraction
        progress = np.linspace(0, 1, len(path_mm))[:: rng.choice([1, -1])]
        arrival_times_s = start_s + progress * (end_s - peak_s) * rng.uniform(0.05, 0.3)
        cracks.append(_Crack(path_mm, arrival_times_s))
    return cracks


def _sample_widening_times(
    distances_mm: Float64Array,
    arrival_times_s: Float64Array,
    stage_ends_s: Float64Array,
    rng: np.random.Generator,
) -> Float64Array:
    """Return when a crack widens to each pixel: slowly until the peak, and then quickly."""
    tip_mm, pre_peak_mm, post_peak_mm = rng.uniform([0.08, 0.05, 0.15], [0.15, 0.2, 0.6])
    widening_mm = [0, pre_peak_mm, pre_peak_mm + post_peak_mm]
    required_mm = distances_mm - tip_mm + np.interp(arrival_times_s, stage_ends_s[1:], widening_mm)
    times_s = np.interp(required_mm, widening_mm, stage_ends_s[1:], right=np.inf)
    return np.maximum(arrival_times_s, times_s)


def _generate_path(
    start_mm: Float64Array, end_mm: Float64Array, rng: np.random.Generator
) -> Float64Array:
    """Return points about 0.05 mm apart along a jagged line; shape (point_count, 2)."""
    length_mm = np.hypot(*(end_mm - start_mm))
    knots = np.linspace(start_mm, end_mm, int(length_mm / 2) + 2)
    random_walk = rng.normal(0, 0.45, knots.shape).cumsum(axis=0)
    knots += random_walk - np.linspace(random_walk[0], random_walk[-1], len(knots))

    positions = np.linspace(0, len(knots) - 1, int(length_mm * _PATH_POINTS_PER_MM))
    return np.column_stack([np.interp(positions, range(len(knots)), axis) for axis in knots.T])


def _find_nearby_pixels(
    path_mm: Float64Array, pixels_mm: Float64Array
) -> tuple[Any, Float64Array, Any]:
    """Return the indices of pixels near a path, their distances, and their nearest path points."""
    pixels_per_mm = len(pixels_mm) / HEIGHT_MM
    polyline = (path_mm[::10] * pixels_per_mm).astype(np.int32)
    thickness = int(2 * _MAX_CRACK_HALF_WIDTH_MM * pixels_per_mm)
    mask = cv2.polylines(np.zeros(pixels_mm.shape[:2], "u1"), [polyline], False, [1], thickness)

    pixels = np.nonzero(mask)
    distances_mm, point_indices = KDTree(path_mm).query(pixels_mm[pixels])
    return pixels, distances_mm, point_indices
