"""The per-frame steps of measuring a video: stabilisation, crack detection and reading picks."""

from collections.abc import Sequence

import numpy as np

from lithoflow.array_types import UInt8Array
from lithoflow.errors import InputError
from lithoflow.fracture.data.picks import Pick
from lithoflow.fracture.data.video_options import VideoOptions, parse_size_mm
from lithoflow.fracture.data.video_reader import Frame
from lithoflow.fracture.processing.crack_detection import CrackDetector, FrameMeasurement
from lithoflow.fracture.processing.mineral_thresholds import Palette
from lithoflow.fracture.processing.specimen_detection import find_corners, sort_clockwise
from lithoflow.fracture.processing.stabilisation import FrameStabiliser

_PICK_RADIUS_PIXELS = 2
_MIN_ASPECT_AGREEMENT = 0.75


class FrameProcessor:
    """Measures the frames of one video in order, and samples each pick when its frame arrives.

    Attributes:
        corners: The face's corners in the first frame, as (x, y); shape (4, 2).
        detector: The crack detector, which holds the images of the last measured face.
        pending_picks: The picks whose frames have not been processed yet.
        in_view: For each processed frame, whether the specimen was visible.
    """

    _last_measurement: FrameMeasurement

    def __init__(
        self, first_grey: UInt8Array, options: VideoOptions, picks: Sequence[Pick] = ()
    ) -> None:
        if options.corners:
            self.corners = sort_clockwise(options.corners)
        else:
            self.corners = find_corners(first_grey)

        self._stabiliser = FrameStabiliser(first_grey, self.corners)
        if options.size and not options.corners:
            self._check_aspect_ratio(options.size)

        first_face = self._stabiliser.extract_face(first_grey)
        if first_face is None:
            raise InputError("The specimen has too little texture to track. Check the focus.")

        self.detector = CrackDetector(first_face)
        self.pending_picks = list(picks)
        self.in_view: list[bool] = []
        self._pick_greys: list[tuple[Pick, float]] = []

    def process_frame(self, frame: Frame, every_s: float) -> FrameMeasurement:
        """Measure the next frame. If the specimen is not visible, repeat the last measurement."""
        face = self._stabiliser.extract_face(frame.grey)
        measurement = None if face is None else self.detector.measure_face(face)
        self.in_view.append(measurement is not None)
        if measurement is None:
            return self._last_measurement
        self._last_measurement = measurement

        cutoff_s = frame.time_s + every_s / 2
        due_picks = [pick for pick in self.pending_picks if pick.time_s < cutoff_s]
        self._pick_greys += [(pick, self._sample_grey(pick)) for pick in due_picks]
        self.pending_picks = [pick for pick in self.pending_picks if pick not in due_picks]
        return measurement

    def build_palette(self, measurement: FrameMeasurement, minerals: Sequence[str]) -> Palette:
        """Build a palette from the sampled picks, or from the histogram if they omit a mineral."""
        sampled_minerals = {pick.component for pick, _ in self._pick_greys if not pick.is_crack}
        pending_minerals = {pick.component for pick in self.pending_picks if not pick.is_crack}
        crack_grey = self.detector.crack_grey
        if sampled_minerals and pending_minerals <= sampled_minerals:
            return Palette.from_picks(measurement.histogram, self._pick_greys, crack_grey)
        return Palette.from_histogram(measurement.histogram, minerals, crack_grey)

    def _sample_grey(self, pick: Pick) -> float:
        """Return the darkest level around a crack pick, or the median around a mineral pick."""
        position = self._stabiliser.map_to_face(np.array([[pick.x, pick.y]]))[0]
        upper_limit = np.subtract(self._stabiliser.face_size, 0.5)
        if not ((position > -0.5) & (position < upper_limit)).all():
            raise InputError(
                f"The pick in row {pick.row_number}, at {pick.x:g},{pick.y:g}, is outside the "
                f"specimen, whose corners are {self._format_corners()}."
            )

        window = tuple(
            slice(max(centre - _PICK_RADIUS_PIXELS, 0), centre + _PICK_RADIUS_PIXELS + 1)
            for centre in map(round, position[::-1])
        )
        if pick.is_crack:
            return float(self.detector.corrected_face[window].min())
        return float(np.median(self.detector.sharpened_face[window]))

    def _check_aspect_ratio(self, size: str) -> None:
        detected_ratio = np.divide(*self._stabiliser.face_size)
        expected_ratio = np.divide(*parse_size_mm(size))
        if not _MIN_ASPECT_AGREEMENT < detected_ratio / expected_ratio < 1 / _MIN_ASPECT_AGREEMENT:
            raise InputError(
                f"The specimen detected at {self._format_corners()} has an aspect ratio of "
                f"{detected_ratio:.2f}, but size={size} has {expected_ratio:.2f}. Set size as "
                "width by height in the frame, or set corners."
            )

    def _format_corners(self) -> str:
        return str(self.corners.round().astype(int).tolist())
