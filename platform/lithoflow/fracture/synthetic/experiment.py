"""Synthetic compression tests: a video with true masks and stages, and its load curve."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from pydantic import Field

from lithoflow.array_types import Float32Array, Float64Array, UInt8Array
from lithoflow.fracture.data.stages import STAGE_NAMES
from lithoflow.fracture.data.video_options import DEFAULT_MINERALS
from lithoflow.fracture.data.video_writer import write_video
from lithoflow.fracture.synthetic.granite import HEIGHT_MM, WIDTH_MM, GraniteFace
from lithoflow.settings import Settings

FACE_SIZE = f"{WIDTH_MM}x{HEIGHT_MM}mm"

_COMPONENTS = (*DEFAULT_MINERALS, "crack")
_SUPERSAMPLING = 2  # face pixels per camera pixel, along each axis
_MODULUS_MPA = 50e3
_POISSON_RATIO = 0.25
_LOGGING_INTERVAL_S = 0.25
_PICKS_PER_COMPONENT = 3


class _RandomStream(IntEnum):
    """Independent random streams. The values are part of each stream's seed."""

    STAGES = 0
    FACE = 1
    CAMERA = 2
    PICKS = 3
    CURVE = 4
    ENCODER = 5
    POSE = 6
    SHAKE = 7


class SyntheticVideoConfig(Settings):
    """The settings of a set of synthetic videos."""

    videos: int = Field(6, ge=1, le=10_000)
    """The number of videos."""

    seconds: float = Field(160, ge=20, le=10_000)
    """The mean duration. Each video lasts 0.5 to 1.5 times as long."""

    height: int = Field(540, ge=180, le=2160, multiple_of=2)
    """The frame height in pixels. The aspect ratio is 16:9."""

    fps: float = Field(2, ge=1, le=240)
    """The frame rate."""

    seed: int = Field(0, ge=0)
    """The random seed of the set."""


@dataclass(frozen=True)
class SyntheticExperiment:
    """One synthetic compression test, fully determined by ``config`` and ``index``."""

    config: SyntheticVideoConfig
    index: int = 0

    @cached_property
    def stage_ends_s(self) -> Float64Array:
        """The end time of each stage. Durations vary widely, so elapsed time predicts little."""
        rng = self._create_rng(_RandomStream.STAGES)
        weights = np.array([2, 2.5, 4, 1.5]) * np.exp(rng.uniform(-1.1, 1.1, 4))
        duration_fractions = 0.04 + 0.84 * weights / weights.sum()
        return duration_fractions.cumsum() * self.config.seconds * rng.uniform(0.5, 1.5)

    @cached_property
    def face(self) -> GraniteFace:
        rng = self._create_rng(_RandomStream.FACE)
        camera_row_count = round(self.config.height * rng.uniform(0.68, 0.84) / 2) * 2
        return GraniteFace.generate(camera_row_count * _SUPERSAMPLING, self.stage_ends_s, rng)

    def compute_areas(self, times_s: Float64Array) -> pd.DataFrame:
        """Return each component's true area at each time, with the columns of ``Areas.table``."""
        crack_label = _COMPONENTS.index("crack")
        pixel_counts = []
        for time_s in times_s:
            labels = np.where(self.face.get_crack_mask(time_s), crack_label, self.face.minerals)
            pixel_counts.append(np.bincount(labels.ravel(), minlength=len(_COMPONENTS)))

        pixel_area_mm2 = WIDTH_MM * HEIGHT_MM / self.face.grey.size
        columns = [f"{name}_mm2" for name in _COMPONENTS]
        return pd.DataFrame(np.multiply(pixel_counts, pixel_area_mm2), columns=columns)

    def compute_corners(self) -> Float64Array:
        """Return the face's true corners in the first frame, as (x, y); shape (4, 2)."""
        height, width = self.face.grey.shape
        face_corners = np.array([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
        return self._map_to_frame(face_corners, 0)

    def render_frames(self) -> Iterator[UInt8Array]:
        """Render the face between platens, with blur, uneven light, flicker, shake and noise."""
        rng = self._create_rng(_RandomStream.CAMERA)
        face = self.face
        height = self.config.height
        width = height * 8 // 9 * 2
        axes = [np.linspace(-1, 1, size, dtype="f4") for size in (height, width)]
        y, x = np.meshgrid(*axes, indexing="ij")

        slope_x, slope_y = rng.normal(0, 0.06, 2).tolist()
        blur_sigma = rng.uniform(0.5, 0.9)
        noise_sigma = rng.uniform(1, 3)
        brightness = rng.uniform(0.85, 1.1)
        lighting = brightness * (1 + slope_x * x + slope_y * y - 0.08 * (x * x + y * y))

        scene = self._render_background(rng)
        face_rows, face_columns = self._get_camera_face_shape()
        face_region = np.s_[height : height + face_rows, height : height + face_columns]
        scene_to_face = [[1, 0, -height], [0, 1, -height], [0, 0, 1]]
        # Each frame takes a random window of this array, which is faster than new noise.
        noise = (noise_sigma * rng.standard_normal((2 * height, width))).astype("f4")

        for time_s in np.arange(0, self.stage_ends_s[-1], 1 / self.config.fps):
            grey = np.where(face.get_crack_mask(time_s), np.float32(face.crack_grey), face.grey)
            scene[face_region] = cv2.resize(
                grey, (face_columns, face_rows), interpolation=cv2.INTER_AREA
            )
            scene_to_frame = self._compute_face_to_frame(time_s) @ scene_to_face
            frame = cv2.warpAffine(scene, scene_to_frame, (width, height))
            frame = cv2.GaussianBlur(frame, (0, 0), blur_sigma)

            banding = 1 + 0.015 * np.sin(3 * y[:, :1] + rng.uniform(0, 2 * np.pi))
            flicker = rng.normal(1, 0.04)
            frame = frame * lighting * (banding * flicker)
            noise_row = rng.integers(height)
            yield np.asarray(cv2.convertScaleAbs(frame + noise[noise_row : noise_row + height]))

    def generate_picks(self) -> pd.DataFrame:
        """Pick three points in each mineral in the first frame, and in cracks near the end."""
        rng = self._create_rng(_RandomStream.PICKS)
        is_intact = ~self.face.get_crack_mask(0)
        last_time_s = float(int(self.stage_ends_s[-1]) - 1)
        targets: list[tuple[str, Any, float]] = [
            (name, (self.face.minerals == index) & is_intact, 0)
            for index, name in enumerate(DEFAULT_MINERALS)
        ]
        targets.append(("crack", self.face.get_crack_mask(last_time_s), last_time_s))

        rows = []
        for name, mask, time_s in targets:
            without_border = np.pad(mask[8:-8, 8:-8], 8).astype("u1")
            distance = cv2.distanceTransform(without_border, cv2.DIST_L2, 3)
            interior = np.argwhere(distance >= np.quantile(distance[distance > 0], 0.9))
            face_points = rng.choice(interior, _PICKS_PER_COMPONENT)[:, ::-1]
            for x, y in self._map_to_frame(face_points, time_s):
                rows.append((name, round(x), round(y), time_s))
        return pd.DataFrame(rows, columns=["component", "x", "y", "time_s"])

    def curve(self) -> pd.DataFrame:
        """Simulate loading at a constant strain rate, with E = 50 GPa and Poisson's ratio 0.25.

        Returns:
            A reading every 0.25 s, with the columns ``time_s``, ``axial_stress_mpa``,
            ``axial_strain`` and ``lateral_strain``. Strains are fractions.
        """
        rng = self._create_rng(_RandomStream.CURVE)
        closure_s, initiation_s, peak_s, end_s = self.stage_ends_s
        time_s = np.arange(0, end_s, _LOGGING_INTERVAL_S)

        stiffness = np.interp(time_s, [0, closure_s, initiation_s, peak_s], [0.1, 1, 1, 0.3])
        stiffness = stiffness * (time_s <= peak_s)
        softening = np.interp(time_s, [peak_s, end_s], [1, 0.2])
        peak_mpa = rng.uniform(110, 180)
        strain_step = peak_mpa / _MODULUS_MPA / stiffness.sum()
        stress_mpa = _MODULUS_MPA * strain_step * stiffness.cumsum() * softening
        strain = strain_step * np.arange(len(time_s))

        crack_progress = (time_s - initiation_s).clip(0) / (peak_s - initiation_s)
        crack_strain = strain[-1] * crack_progress**2 / 2
        elastic_strain = -_POISSON_RATIO * np.maximum.accumulate(stress_mpa) / _MODULUS_MPA
        readings = {
            "time_s": time_s,
            "axial_stress_mpa": stress_mpa + rng.normal(0, 0.1, len(time_s)),
            "axial_strain": strain + rng.normal(0, 2e-6, len(time_s)),
            "lateral_strain": elastic_strain - crack_strain,
        }
        return pd.DataFrame(readings).round(7)

    def write(self, directory: Path) -> Path:
        """Write ``testNN.mp4`` with its picks, stage times and curve. Return the video's path."""
        video_path = directory / f"test{self.index + 1:02}.mp4"
        crf = int(self._create_rng(_RandomStream.ENCODER).integers(18, 25))
        write_video(video_path, self.render_frames(), self.config.fps, crf)

        start_times_s = np.r_[0, self.stage_ends_s[:3]].round(3)
        tables = {
            "picks": self.generate_picks(),
            "stages": pd.DataFrame({"stage": STAGE_NAMES, "start_s": start_times_s}),
            "curve": self.curve(),
        }
        for name, table in tables.items():
            table.to_csv(video_path.with_suffix(f".{name}.csv"), index=False)
        return video_path

    def _create_rng(self, stream: _RandomStream, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, self.index, stream.value, *keys])

    def _get_camera_face_shape(self) -> tuple[int, int]:
        row_count, column_count = self.face.grey.shape
        return row_count // _SUPERSAMPLING, column_count // _SUPERSAMPLING

    def _render_background(self, rng: np.random.Generator) -> Float32Array:
        """Render a wall, columns and platens. The face starts at (height, height)."""
        height = self.config.height
        face_rows, face_columns = self._get_camera_face_shape()
        wall = rng.uniform(25, 90, (6, 6))
        scene = cv2.resize(wall, (3 * height, 3 * height), interpolation=cv2.INTER_CUBIC)

        for left in height - face_columns, height + 7 * face_columns // 4:
            scene[:, left : left + face_columns // 4] = rng.uniform(90, 160)

        overhang = face_columns // 3
        platen_shading = 25 * np.sin(np.linspace(0, np.pi, 2 * overhang + face_columns))
        platen = rng.uniform(70, 160) + platen_shading
        platen_columns = slice(height - overhang, height + face_columns + overhang)
        scene[:height, platen_columns] = platen
        scene[height + face_rows :, platen_columns] = platen
        return scene.astype("f4")

    def _compute_face_to_frame(self, time_s: float) -> Float64Array:
        """Return the 2x3 affine map for the camera's pose and shake, and the face's strain."""
        pose_rng = self._create_rng(_RandomStream.POSE)
        shake_rng = self._create_rng(_RandomStream.SHAKE, round(time_s * 1000))
        progress = time_s / self.stage_ends_s[-1]

        drift = pose_rng.normal(0, 0.006, 2) * progress + shake_rng.normal(0, 0.002, 2)
        offset = pose_rng.uniform(-1, 1, 2) * [0.2, 0.03]
        centre = self.config.height * (np.add([8 / 9, 0.5], offset) + drift)

        angle_degrees = pose_rng.uniform(-2, 2) + shake_rng.normal(0, 0.08)
        rotation = cv2.getRotationMatrix2D((0, 0), angle_degrees, 1)[:, :2]
        linear = rotation * [1 + 0.004 * progress, 1 - 0.006 * progress]
        translation = centre - linear @ self.face.grey.shape[::-1] / _SUPERSAMPLING / 2
        return np.column_stack([linear, translation])

    def _map_to_frame(self, face_points: Any, time_s: float) -> Float64Array:
        """Map (x, y) pixels of the supersampled face to pixels of the frame at ``time_s``."""
        affine = self._compute_face_to_frame(time_s)
        return ((face_points + 0.5) / _SUPERSAMPLING - 0.5) @ affine[:, :2].T + affine[:, 2]


def generated_test(number: int = 0, **settings: Any) -> SyntheticExperiment:
    """Create a synthetic compression test of a 50 x 100 mm granite face.

    Args:
        number: The test's index. Different numbers give independent tests.
        **settings: ``seconds`` (the mean duration), ``height`` (in pixels), ``fps`` and ``seed``.

    Returns:
        The test. ``curve()`` gives its load curve, and ``write(directory)`` writes its files.

    Raises:
        InputError: If a setting is unknown or out of range.
    """
    return SyntheticExperiment(SyntheticVideoConfig.parse(settings), number)
