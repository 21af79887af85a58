"""Causal crack detection: each stabilised face is compared with a reference from earlier frames."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba import njit

from lithoflow.array_types import Float32Array, UInt8Array
from lithoflow.fracture.processing.mineral_thresholds import (
    GREY_LEVEL_COUNT,
    compute_otsu_thresholds,
)

_REFERENCE_FRAME_COUNT = 4
_FLICKER_CELL_ROWS = 40
_TONE_BIN_COUNT = 12
_BLUR_SIGMA_PIXELS = 0.8
_BORDER_PIXELS = 3  # ignored, because the background moves relative to the face

# A pixel has changed if its difference from the reference exceeds a threshold with these terms.
_NOISE_SIGMAS = 4.0
_MAD_TO_SIGMA = 1.48
_EDGE_TOLERANCE_FACTOR = 0.3
_MIN_CONTRAST_FRACTION = 0.1

_MIN_CONTOUR_PIXELS = 14
_CONTOUR_TOLERANCE_PIXELS = 1.2
_MIN_EDGE_CONTRAST = 30  # grey levels
_MIN_OCCLUDED_FRACTION = 0.005
_MAX_OCCLUDED_FRAMES = 15
# Once a crack spans this fraction of the height, fragments can move, which resembles occlusion.
_THROUGH_CRACK_SPAN = 0.8
# Old cracks are tracked until the new cracks reach this length, in face heights.
_MAX_INTACT_CRACK_LENGTH = 0.15
_CRACK_TO_DARKEST_MINERAL_RATIO = 0.35

_KERNEL_3X3 = np.ones((3, 3), "u1")
_KERNEL_5X5 = np.ones((5, 5), "u1")


class FrameMeasurement(NamedTuple):
    """Sums over one face. They are indexed by grey level, so thresholds can be applied later.

    Attributes:
        histogram: Pixel counts with shape (256,). Pixels near a new crack count at their
            reference level.
        darkening: The summed grey-level loss near new cracks, by reference level; shape (256,).
        lightening: The summed grey-level gain from old cracks that have closed.
        crack_length: The total length of new cracks, in face heights.
        crack_span: The fraction of the face's height that the tallest new crack covers.
    """

    histogram: Float32Array
    darkening: Float32Array
    lightening: float
    crack_length: float
    crack_span: float


class CrackDetector:
    """Measures the stabilised faces of one video, in order.

    Attributes:
        crack_grey: The estimated grey level inside a crack.
        corrected_face: The last measured face, corrected for lighting, exposure and flicker.
        sharpened_face: ``corrected_face`` with each edge pixel assigned to one grain.
        crack_mask: Non-zero at the new cracks of the last measured face.
    """

    corrected_face: Float32Array
    sharpened_face: UInt8Array
    crack_mask: UInt8Array

    def __init__(self, first_face: UInt8Array) -> None:
        self._lighting_gain, darkest_mineral_grey = _estimate_lighting(first_face)
        self.crack_grey = _CRACK_TO_DARKEST_MINERAL_RATIO * darkest_mineral_grey

        self._frame_count = 0
        self._occluded_frame_count = 0
        self._crack_span = 0.0
        self._lightening = 0.0
        self._unchanged_mask = np.ones(first_face.shape, bool)
        self._closed_crack_mask = np.zeros(first_face.shape, bool)
        self._initial_face = first_face * self._lighting_gain
        self._set_reference(self._initial_face.copy())

    def measure_face(self, face: UInt8Array) -> FrameMeasurement | None:
        """Measure the next face, or return None while an object such as a hand occludes it."""
        height = len(face)
        corrected = self._remove_flicker(self._match_tone_curve(face) * self._lighting_gain)
        darkening = self._blurred_reference - _blur(corrected)
        threshold = self._compute_change_threshold(darkening)

        lighter_mask, _ = _find_regions(-darkening, np.maximum(threshold, 2 * self._min_change))
        is_occluded = self._is_occluded(lighter_mask)
        self._occluded_frame_count = self._occluded_frame_count + 1 if is_occluded else 0
        if 0 < self._occluded_frame_count <= _MAX_OCCLUDED_FRAMES:
            return None

        self.corrected_face = corrected
        self.sharpened_face = _sharpen_edges(corrected)
        self.crack_mask, contours = _find_regions(
            darkening, np.maximum(threshold, self._min_change)
        )
        near_crack_mask = cv2.dilate(self.crack_mask, _KERNEL_5X5)
        histogram, darkening_sums = _accumulate_histograms(
            self.sharpened_face,
            self._sharpened_reference,
            self._reference - corrected,
            near_crack_mask,
        )

        length_pixels = sum(map(_measure_perimeter, contours)) / 2
        span_pixels = max((float(np.ptp(contour[..., 1])) for contour in contours), default=0)
        self._crack_span = span_pixels / height
        self._frame_count += 1
        self._unchanged_mask = near_crack_mask == 0

        if self._frame_count <= _REFERENCE_FRAME_COUNT:
            self._initial_face += (corrected - self._initial_face) / self._frame_count
            self._set_reference(self._initial_face.copy())
        elif length_pixels < _MAX_INTACT_CRACK_LENGTH * height and not is_occluded:
            self._update_closed_cracks(lighter_mask, near_crack_mask)

        return FrameMeasurement(
            histogram, darkening_sums, self._lightening, length_pixels / height, self._crack_span
        )

    def _set_reference(self, reference: Any) -> None:
        self._reference = reference
        self._sharpened_reference = _sharpen_edges(reference)
        self._blurred_reference = _blur(reference)
        gradient = cv2.morphologyEx(self._blurred_reference, cv2.MORPH_GRADIENT, _KERNEL_3X3)
        self._edge_tolerance = _EDGE_TOLERANCE_FACTOR * gradient / 2
        self._min_change = _MIN_CONTRAST_FRACTION * (self._blurred_reference - self.crack_grey)

    def _compute_change_threshold(self, darkening: Any) -> Any:
        """Return each pixel's threshold, from the frame's noise and the reference's edges."""
        noise_sigma = _MAD_TO_SIGMA * np.median(np.abs(darkening[::5, ::5]))
        threshold = _NOISE_SIGMAS * max(noise_sigma, 1) + self._edge_tolerance
        threshold[:_BORDER_PIXELS] = np.inf
        threshold[-_BORDER_PIXELS:] = np.inf
        threshold[:, :_BORDER_PIXELS] = np.inf
        threshold[:, -_BORDER_PIXELS:] = np.inf
        return threshold

    def _is_occluded(self, lighter_mask: UInt8Array) -> bool:
        """Detect a wide lighter region: an occluding object causes one, but a crack does not."""
        if self._frame_count == 0 or self._crack_span >= _THROUGH_CRACK_SPAN:
            return False
        kernel_size = len(lighter_mask) // 60 + 3
        kernel = np.ones((kernel_size, kernel_size), "u1")
        wide_mask = cv2.morphologyEx(lighter_mask, cv2.MORPH_OPEN, kernel)
        return bool(np.mean(wide_mask > 0) > _MIN_OCCLUDED_FRACTION)

    def _update_closed_cracks(self, lighter_mask: UInt8Array, near_crack_mask: Any) -> None:
        """Update the reference where old cracks have closed, since a new crack may open there."""
        self._closed_crack_mask |= cv2.dilate(lighter_mask, _KERNEL_5X5) > 0
        self._unchanged_mask &= ~self._closed_crack_mask
        update_mask = self._closed_crack_mask & (near_crack_mask == 0)
        self._set_reference(np.where(update_mask, self.corrected_face, self._reference))
        self._lightening = float((self._reference - self._initial_face).sum())

    def _match_tone_curve(self, face: UInt8Array) -> Any:
        """Undo a change of the camera's gain and gamma, fitted on unchanged grain interiors."""
        grid = np.s_[::5, ::5]
        is_interior = self._edge_tolerance[grid] <= np.median(self._edge_tolerance[grid])
        sample_mask = self._unchanged_mask[grid] & is_interior
        if sample_mask.sum() < 10 * _TONE_BIN_COUNT:
            return face

        uncorrected_reference = self._reference[grid] / self._lighting_gain[grid]
        level_pairs = np.array([face[grid][sample_mask], uncorrected_reference[sample_mask]])
        tone_bins = np.array_split(
            level_pairs[:, level_pairs[1].argsort()], _TONE_BIN_COUNT, axis=1
        )
        median_levels = np.transpose([np.median(tone_bin, axis=1) for tone_bin in tone_bins])
        log_current, log_reference = np.log(median_levels.clip(0) + 0.5)

        design_matrix = np.column_stack([log_current, np.ones_like(log_current)])
        gamma, log_gain = np.linalg.lstsq(design_matrix, log_reference)[0]
        lookup_table = np.exp(log_gain) * (np.arange(GREY_LEVEL_COUNT) + 0.5) ** gamma - 0.5
        return cv2.LUT(face, lookup_table.astype("f4"))

    def _remove_flicker(self, face: Any) -> Any:
        """Apply the median gain of nearby cells, ignoring pixels changed in the previous frame."""
        reference_cells = _average_cells(self._reference * self._unchanged_mask)
        current_cells = _average_cells(face * self._unchanged_mask)
        gain = cv2.blur(cv2.medianBlur(reference_cells / current_cells, 5), (3, 3))
        return face * cv2.resize(gain, face.shape[::-1])


def _estimate_lighting(face: UInt8Array) -> tuple[Float32Array, float]:
    """Fit a log-quadratic gain that gives all grains of one mineral the same grey level.

    Returns:
        The gain for each pixel, and the mean corrected grey level of the darkest mineral.
    """
    axes = [np.linspace(-1, 1, size, dtype="f4") for size in face.shape]
    y, x = np.meshgrid(*axes, indexing="ij")
    basis = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    term_count = basis.shape[-1]
    sampled_basis = basis[::3, ::3].reshape(-1, term_count)
    sampled_greys = _sharpen_edges(face)[::3, ::3].ravel().clip(1)

    coefficients = np.zeros(term_count)
    for _ in range(6):
        corrected = (sampled_greys * np.exp(-sampled_basis @ coefficients)).clip(0, 255)
        histogram = np.bincount(corrected.astype(int), minlength=GREY_LEVEL_COUNT)
        classes = np.digitize(corrected, compute_otsu_thresholds(histogram, 3))
        class_means = np.bincount(classes, corrected) / np.bincount(classes).clip(1)

        is_bright = classes > 0
        log_ratios = np.log(sampled_greys[is_bright] / class_means[classes[is_bright]])
        coefficients = np.linalg.lstsq(sampled_basis[is_bright], log_ratios)[0]
        coefficients[0] -= np.mean(sampled_basis @ coefficients)
    return np.exp(-basis @ coefficients).astype(np.float32), float(class_means[0])


def _blur(face: Any) -> Any:
    return cv2.GaussianBlur(face, (0, 0), _BLUR_SIGMA_PIXELS)


def _average_cells(face: Any) -> Any:
    """Return the mean of each cell of a coarse grid, plus 1 so that it can be a divisor."""
    column_count = max(_FLICKER_CELL_ROWS * face.shape[1] // len(face), 5)
    return cv2.resize(face, (column_count, _FLICKER_CELL_ROWS), interpolation=cv2.INTER_AREA) + 1


def _sharpen_edges(face: Any) -> UInt8Array:
    """Assign blurred edge pixels to the more similar grain, so they count as no third mineral."""
    grey = cv2.convertScaleAbs(face)
    return _snap_to_extremes(grey, cv2.erode(grey, _KERNEL_3X3), cv2.dilate(grey, _KERNEL_3X3))


def _find_regions(change: Any, threshold: Any) -> tuple[Any, list[Any]]:
    """Return the mask and contours of the regions above ``threshold``, without tiny ones."""
    mask = cv2.compare(change, threshold, cv2.CMP_GT)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    small_contours = [contour for contour in contours if len(contour) < _MIN_CONTOUR_PIXELS]
    cv2.drawContours(mask, small_contours, -1, [0], cv2.FILLED)
    return mask, [contour for contour in contours if len(contour) >= _MIN_CONTOUR_PIXELS]


def _measure_perimeter(contour: Any) -> float:
    return cv2.arcLength(cv2.approxPolyDP(contour, _CONTOUR_TOLERANCE_PIXELS, True), True)


@njit(cache=True, nogil=True)
def _snap_to_extremes(greys: UInt8Array, minima: UInt8Array, maxima: UInt8Array) -> UInt8Array:
    """At edges, replace each grey level by the closer of its local minimum and maximum."""
    snapped = np.empty_like(greys)
    for y in range(greys.shape[0]):
        for x in range(greys.shape[1]):
            grey = np.int32(greys[y, x])
            low = np.int32(minima[y, x])
            high = np.int32(maxima[y, x])
            closer_extreme = low if grey - low < high - grey else high
            snapped[y, x] = grey if high - low < _MIN_EDGE_CONTRAST else closer_extreme
    return snapped


@njit(cache=True, nogil=True)
def _accumulate_histograms(
    face: UInt8Array, reference: UInt8Array, darkening: Float32Array, near_crack_mask: UInt8Array
) -> Float32Array:
    """Return ``FrameMeasurement.histogram`` and ``.darkening``, stacked with shape (2, 256).

    Blur conserves a crack's total darkening, so the sums also measure sub-pixel cracks.
    """
    sums = np.zeros((2, GREY_LEVEL_COUNT), np.float32)
    for y in range(face.shape[0]):
        for x in range(face.shape[1]):
            if near_crack_mask[y, x]:
                sums[0, reference[y, x]] += 1
                sums[1, reference[y, x]] += darkening[y, x]
            else:
                sums[0, face[y, x]] += 1
    return sums
