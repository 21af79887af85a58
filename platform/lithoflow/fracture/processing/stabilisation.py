"""Registering the specimen's face in each frame to the first frame."""

from typing import Any

import cv2
import numpy as np

from lithoflow.array_types import Float64Array, UInt8Array
from lithoflow.errors import InputError
from lithoflow.fracture.processing.specimen_detection import scale_image

_MIN_FACE_PIXELS = 40
_MAX_FACE_PIXELS = 1200  # a larger face is downscaled by an integer factor
_CORNER_MARGIN_PIXELS = 3
_MIN_GREY_STD = 8
_MAX_FEATURE_COUNT = 120
_MIN_FEATURE_COUNT = 8
_MIN_INLIER_COUNT = 6
# Tried in this order: a sudden movement needs the wider search of more pyramid levels.
_MIN_INLIER_FRACTION_BY_PYRAMID_LEVEL = {1: 0.6, 4: 0.25}
_OPTICAL_FLOW_OPTIONS: dict[str, Any] = {
    "winSize": (21, 21),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}


class FrameStabiliser:
    """Removes camera motion and the specimen's deformation, by tracking grains.

    Attributes:
        face_size: The width and height of each extracted face, in pixels.
    """

    def __init__(self, first_grey: UInt8Array, corners: Float64Array) -> None:
        """Select the features to track.

        Args:
            first_grey: The first frame.
            corners: The face's corners as (x, y), clockwise from the top left; shape (4, 2).

        Raises:
            InputError: If the corners are invalid, or the face has too little texture.
        """
        edge_lengths = np.hypot(*(corners - np.roll(corners, -1, axis=0)).T)
        size = (edge_lengths[:2] + edge_lengths[2:]) / 2
        _check_corners(corners, size, first_grey.shape)

        self._frame_shape = first_grey.shape
        self._downscale = int(size.max() // _MAX_FACE_PIXELS) + 1
        self.face_size = np.rint(size / self._downscale).astype(int).tolist()
        width, height = self.face_size

        margin = size.max() / 8
        self._crop_origin = (corners.min(axis=0) - margin).clip(0).astype(int)
        crop_end = np.minimum(corners.max(axis=0) + margin, first_grey.shape[::-1]).astype(int)
        self._crop_size = crop_end - self._crop_origin

        crop_corners = self._map_to_crop(corners).astype("f4")
        face_corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], "f4") - 0.5
        self._face_to_first_crop = cv2.getPerspectiveTransform(face_corners, crop_corners)
        self._motion = np.eye(3)

        self._first_crop = self._crop(first_grey)
        inner_corners = (0.94 * crop_corners + 0.06 * crop_corners.mean(0)).astype(int)
        self._face_mask = cv2.fillConvexPoly(np.zeros_like(self._first_crop), inner_corners, [1])
        self._first_brightness = cv2.mean(self._first_crop, self._face_mask)[0]

        min_distance = (width * height / 300) ** 0.5
        self._features = cv2.goodFeaturesToTrack(
            self._first_crop, _MAX_FEATURE_COUNT, 0.02, min_distance, mask=self._face_mask
        )
        if (
            self._features is None
            or len(self._features) < _MIN_FEATURE_COUNT
            or self._first_crop[self._face_mask > 0].std() < _MIN_GREY_STD
        ):
            raise InputError("The specimen has too little texture to track. Check the lighting.")

    def extract_face(self, grey: UInt8Array) -> UInt8Array | None:
        """Return the next frame's face at the first frame's brightness, or None if it is lost."""
        if grey.shape != self._frame_shape:
            raise InputError(
                f"A frame has the shape {grey.shape}, but the first has {self._frame_shape}. Use "
                "the frames of one recording."
            )

        face = self._track_face(grey)
        if face is not None:
            return face

        previous_origin = self._crop_origin
        previous_motion = self._motion
        self._move_crop_to_face(grey)
        face = self._track_face(grey)
        if face is None:
            self._crop_origin = previous_origin
            self._motion = previous_motion
        return face

    def map_to_face(self, points: Float64Array) -> Float64Array:
        """Map (x, y) points of the last tracked frame to face coordinates; shape (count, 2)."""
        crop_to_face = np.linalg.inv(self._motion @ self._face_to_first_crop)
        crop_points = self._map_to_crop(points)
        return np.asarray(cv2.perspectiveTransform(crop_points[None], crop_to_face)[0])

    def _move_crop_to_face(self, grey: UInt8Array) -> None:
        """Move the crop to the best template match of the face, as after the camera is bumped."""
        x, y, width, height = cv2.boundingRect(self._face_mask)
        scale = min(_MIN_FACE_PIXELS / min(width, height), 1)
        template = scale_image(self._first_crop[y : y + height, x : x + width], scale)
        small_frame = scale_image(grey, scale / self._downscale)
        correlation = cv2.matchTemplate(small_frame, template, cv2.TM_CCOEFF_NORMED)
        *_, best_location = cv2.minMaxLoc(correlation)

        origin = (np.divide(best_location, scale) - (x, y)) * self._downscale
        self._crop_origin = origin.clip(0, self._frame_shape[::-1] - self._crop_size).astype(int)
        self._motion = np.eye(3)
        self._motion[:2, 2] = (origin - self._crop_origin) / self._downscale

    def _track_face(self, grey: UInt8Array) -> UInt8Array | None:
        """Update the affine motion by optical flow, and return the face if that succeeds."""
        crop = self._crop(grey)
        gain = self._first_brightness / max(cv2.mean(crop, self._face_mask)[0], 1)
        crop = cv2.convertScaleAbs(crop, alpha=gain)

        for max_level, min_inlier_fraction in _MIN_INLIER_FRACTION_BY_PYRAMID_LEVEL.items():
            initial_points = cv2.perspectiveTransform(self._features, self._motion)
            tracked_points, status, _ = cv2.calcOpticalFlowPyrLK(
                self._first_crop,
                crop,
                self._features,
                initial_points,
                maxLevel=max_level,
                **_OPTICAL_FLOW_OPTIONS,
            )
            if status.sum() < _MIN_FEATURE_COUNT:
                continue

            affine, inliers = cv2.estimateAffine2D(
                self._features[status > 0], tracked_points[status > 0], ransacReprojThreshold=0.7
            )
            if inliers.sum() >= max(min_inlier_fraction * len(status), _MIN_INLIER_COUNT):
                self._motion = np.vstack([affine, [0, 0, 1]])
                return self._warp_face(crop)
        return None

    def _warp_face(self, crop: Any) -> UInt8Array:
        face_to_crop = self._motion @ self._face_to_first_crop
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpPerspective(
                crop, face_to_crop, self.face_size, None, flags, cv2.BORDER_REPLICATE
            )
        )

    def _crop(self, grey: UInt8Array) -> Any:
        left, top = self._crop_origin
        right, bottom = self._crop_origin + self._crop_size
        return scale_image(grey[top:bottom, left:right], 1 / self._downscale)

    def _map_to_crop(self, points: Float64Array) -> Float64Array:
        return (points - self._crop_origin + 0.5) / self._downscale - 0.5


def _check_corners(corners: Float64Array, size: Float64Array, frame_shape: tuple[int, ...]) -> None:
    upper_limit = np.add(frame_shape[::-1], _CORNER_MARGIN_PIXELS)
    is_in_frame = (corners > -_CORNER_MARGIN_PIXELS).all() and (corners < upper_limit).all()
    if (
        size.min() < _MIN_FACE_PIXELS
        or not is_in_frame
        or not cv2.isContourConvex(corners.astype("f4"))
    ):
        raise InputError(
            f"The corners {corners.round().tolist()} must form a convex shape of at least "
            f"{_MIN_FACE_PIXELS}x{_MIN_FACE_PIXELS} pixels within the "
            f"{frame_shape[1]}x{frame_shape[0]} frame."
        )
