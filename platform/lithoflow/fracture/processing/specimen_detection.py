"""Locating the specimen's face in a frame."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import binary_fill_holes, map_coordinates, uniform_filter1d
from skimage.filters import threshold_otsu

from lithoflow.array_types import Float64Array, UInt8Array
from lithoflow.errors import InputError

_SEARCH_SIZE_PIXELS = 640
_MIN_RECTANGLE_FILL = 0.75
_MAX_FRAME_FRACTION = 0.98
# Search distances for the edges, in texture windows.
_COARSE_SEARCH_WINDOWS = 2.5
_FINE_SEARCH_WINDOWS = 0.15
_NO_SPECIMEN_MESSAGE = "could not locate the specimen in the first frame. Set its corners."


def find_corners(grey: UInt8Array) -> Float64Array:
    """Locate the largest rectangle with a granular texture.

    Returns:
        Its corners as (x, y) in pixels, clockwise from the top left; shape (4, 2).

    Raises:
        InputError: If the frame has no such rectangle.
    """
    scale = min(_SEARCH_SIZE_PIXELS / min(grey.shape), 1)
    small_image = cv2.GaussianBlur(scale_image(grey, scale).astype("f4"), (0, 0), 1.2)
    window_size = min(small_image.shape) // 20 + 1
    rectangle = _find_textured_rectangle(small_image, window_size)
    corners = sort_clockwise((cv2.boxPoints(rectangle) + 0.5) / scale - 0.5)

    image = cv2.GaussianBlur(grey.astype("f4"), (0, 0), 1)
    for search_windows, use_texture in (
        (_COARSE_SEARCH_WINDOWS, True),
        (_FINE_SEARCH_WINDOWS, False),
    ):
        search_pixels = search_windows * window_size / scale
        edges = [
            _fit_edge(image, corners[index - 1], corners[index], search_pixels, use_texture)
            for index in range(4)
        ]
        intersections = np.cross(edges, np.roll(edges, -1, axis=0))
        corners = intersections[:, :2] / intersections[:, 2:]
    return corners


def sort_clockwise(corners: ArrayLike) -> Float64Array:
    """Order four (x, y) points clockwise from the top left.

    >>> sort_clockwise([[5, 9], [0, 0], [0, 9], [5, 0]]).tolist()
    [[0.0, 0.0], [5.0, 0.0], [5.0, 9.0], [0.0, 9.0]]
    """
    points = np.reshape(corners, (4, 2)).astype(float)
    x, y = (points - points.mean(axis=0)).T
    points = points[np.argsort(np.arctan2(y, x))]
    return np.roll(points, -points.sum(axis=1).argmin(), axis=0)


def scale_image(image: Any, factor: float) -> Any:
    """Resize an image by ``factor``, averaging over each output pixel's area."""
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def _find_textured_rectangle(image: Any, window_size: int) -> Any:
    """Return OpenCV's rotated rectangle around the largest region with a granular texture."""
    # Grains have edges in all directions, but a platen or a column has them in one. The smaller
    # eigenvalue of the structure tensor separates the two.
    row_gradient, column_gradient = np.gradient(image)
    window = (window_size, window_size)
    tensor_yy = cv2.blur(row_gradient * row_gradient, window)
    tensor_xx = cv2.blur(column_gradient * column_gradient, window)
    tensor_xy = cv2.blur(row_gradient * column_gradient, window)
    min_eigenvalue = (tensor_yy + tensor_xx) / 2 - np.hypot((tensor_yy - tensor_xx) / 2, tensor_xy)
    texture = min_eigenvalue.clip(0) ** 0.5

    mask = binary_fill_holes(texture > threshold_otsu(texture)).astype("u1")
    kernel_size = 2 * window_size + 1
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((kernel_size, kernel_size), "u1"))
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        raise InputError(_NO_SPECIMEN_MESSAGE)

    contour = max(contours, key=cv2.contourArea)
    rectangle = cv2.minAreaRect(contour)
    width, height = rectangle[1]
    is_irregular = cv2.contourArea(contour) < _MIN_RECTANGLE_FILL * width * height
    fills_frame = min(width, height) > _MAX_FRAME_FRACTION * min(image.shape)
    if is_irregular or fills_frame:
        raise InputError(_NO_SPECIMEN_MESSAGE)
    return rectangle


def _fit_edge(
    image: Any, start: Float64Array, end: Float64Array, search_pixels: float, use_texture: bool
) -> Float64Array:
    """Find the strongest straight edge within ``search_pixels`` of the segment from start to end.

    With ``use_texture``, the score also rewards texture inside the edge and penalises it outside.

    Returns:
        The edge as a line in homogeneous coordinates.
    """
    positions = np.linspace(0.08, 0.92, 150)
    normal = (end - start)[::-1] * [1, -1]
    normal = normal / np.hypot(*normal)
    # 50 offsets to either side are candidates, and 10 more are a margin for the filters.
    offsets = np.arange(-60, 61)[:, None] * (search_pixels / 50) * normal
    points = start + positions[:, None, None] * (end - start) + offsets
    profiles = map_coordinates(image, points.T[::-1], order=1, mode="nearest").T

    texture, edge_scores = np.abs(np.gradient(profiles)) ** 0.5
    if use_texture:
        texture = uniform_filter1d(texture, 8, axis=1)
        edge_scores += np.roll(texture, 6, axis=1) - 2 * np.roll(texture, -6, axis=1)

    offset_indices = np.arange(10, 111)
    endpoints = np.stack(np.meshgrid(offset_indices, offset_indices), axis=-1).reshape(-1, 2)
    lines = np.rint(np.linspace(endpoints[:, 0], endpoints[:, 1], len(positions))).astype(int)
    line_scores = np.take_along_axis(edge_scores, lines, 1).sum(axis=0)
    start_index, end_index = endpoints[line_scores.argmax()]
    return np.cross([*points[0, start_index], 1], [*points[-1, end_index], 1])
