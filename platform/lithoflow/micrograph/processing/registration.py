"""Registration of a high-resolution image to a low-resolution image of the same sample.

The two may differ in field of view, magnification and contrast, and by a small rotation.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import least_squares
from skimage.feature import match_template

from lithoflow.array_types import Float32Array, Float64Array
from lithoflow.errors import InputError
from lithoflow.micrograph.processing.resampling import downsample_bicubic, resize_bicubic

_MIN_CORRELATION = 0.7
_MIN_OVERLAP_SIZE = 8  # low-resolution pixels along each axis
_MIN_RELATIVE_MAGNIFICATION = 2 / 3  # relative to the scale factor, as are the next two
_MAX_UNFILTERED_MAGNIFICATION = 1.2  # above this, resampling needs an antialiasing filter
_CANDIDATE_MAGNIFICATIONS = 1.025 ** np.arange(-16, 29)  # 2/3 to 2
_PIXEL_SIGMA = 0.4  # the width of a pixel's own blur, in pixels

_THUMBNAIL_PIXELS = 100**2
_MIN_THUMBNAIL_SIZE = 12
_TEMPLATE_FRACTION = 0.6  # of each axis, so the fields of view need only overlap by this much

_REFINEMENT_SIGMAS = (3, 1)  # in low-resolution pixels, for successive passes
_REFINEMENT_POINT_COUNT = 30_000
_MAX_REFINEMENT_EVALUATIONS = 25


class AlignedPair(NamedTuple):
    """Two images of exactly the same field of view, in the low-resolution image's grey levels.

    Attributes:
        high_resolution: The resampled image, ``scale`` times as large along each axis.
        low_resolution: The region of the low-resolution image that both inputs show.
        magnification: The fitted ratio of the inputs' pixel sizes.
        correlation: The Pearson correlation of the two images at the low resolution.
    """

    high_resolution: Float32Array
    low_resolution: Float32Array
    magnification: float
    correlation: float


class _AffineMap(NamedTuple):
    """Maps low-resolution pixel coordinates to high-resolution ones: ``matrix @ x + offset``."""

    matrix: Float64Array
    offset: Float64Array

    @property
    def magnification(self) -> np.floating[Any]:
        return np.mean(np.diag(self.matrix))


def align_pair(
    low_resolution: NDArray[Any],
    high_resolution: NDArray[Any],
    scale: int,
    magnification: float | None = None,
) -> AlignedPair:
    """Register two images, and resample their overlap to an exact scale factor.

    Template matching finds the translation. An affine fit then corrects the magnification,
    subpixel shifts and a rotation of a few degrees.

    Args:
        low_resolution: A 2-D or 3-D image.
        high_resolution: An overlapping image with the same number of dimensions.
        scale: The ratio of the pixel sizes in the result.
        magnification: The ratio of the inputs' pixel sizes. If None, it is searched from two
            thirds of ``scale`` to twice ``scale``.

    Returns:
        The aligned images and the quality of the fit.

    Raises:
        InputError: If the images do not show the same region, or ``magnification`` is too low.
    """
    if low_resolution.ndim != high_resolution.ndim:
        raise InputError(
            f"are {high_resolution.ndim}-D and {low_resolution.ndim}-D; expected two images or "
            "two volumes."
        )
    if magnification and magnification < _MIN_RELATIVE_MAGNIFICATION * scale:
        raise InputError(
            f"have a pixel size ratio of {magnification:.3g}; expected at least "
            f"{_MIN_RELATIVE_MAGNIFICATION * scale:.3g} for scale={scale}. Reduce scale, or check "
            "that data= names the high-resolution image."
        )
    low_resolution = low_resolution.astype(np.float32)
    high_resolution = high_resolution.astype(np.float32)

    candidates = [magnification] if magnification else scale * _CANDIDATE_MAGNIFICATIONS
    matches = [
        _match_translation(low_resolution, high_resolution, candidate) for candidate in candidates
    ]
    _, affine_map = max(matches, key=lambda match: match[0])
    for sigma in _REFINEMENT_SIGMAS:
        affine_map = _refine_affine_map(low_resolution, high_resolution, affine_map, sigma)

    overlap = _find_overlap(low_resolution, high_resolution, affine_map)
    cropped = low_resolution[overlap]
    resampled = _resample_overlap(high_resolution, affine_map, overlap, scale)

    target = ndimage.gaussian_filter(cropped, 1)
    downsampled = ndimage.gaussian_filter(downsample_bicubic(resampled, scale), 1)
    correlation = float(np.corrcoef(target.ravel(), downsampled.ravel())[0, 1])
    if np.isnan(correlation) or correlation < _MIN_CORRELATION:
        raise _build_alignment_error(
            f"their correlation is {correlation:.2f}; expected at least {_MIN_CORRELATION}"
        )

    gain = target.std() / downsampled.std()
    contrast_matched = (resampled - downsampled.mean()) * gain + target.mean()
    return AlignedPair(contrast_matched, cropped, float(affine_map.magnification), correlation)


def _match_translation(
    low_resolution: Float32Array, high_resolution: Float32Array, magnification: float
) -> tuple[float, _AffineMap]:
    """Locate the centre of the smaller field of view within the larger one, on thumbnails.

    Returns:
        The peak normalised cross-correlation, and the map at that position.
    """
    # Sequences in this function hold the low-resolution image's value first.
    images = (low_resolution, high_resolution)
    extents = np.array([low_resolution.shape, np.divide(high_resolution.shape, magnification)])
    template_index = int(extents[1].prod() < extents[0].prod())
    common_extent = extents.min(axis=0)

    reduction = (common_extent.prod() / _THUMBNAIL_PIXELS) ** (1 / low_resolution.ndim)
    reduction = max(min(reduction, common_extent.min() / _MIN_THUMBNAIL_SIZE), 1)
    thumbnails = [
        resize_bicubic(image, np.ceil(extent / reduction).astype(int))
        for image, extent in zip(images, extents, strict=True)
    ]

    template_shape = np.maximum(_TEMPLATE_FRACTION * common_extent / reduction, 1).astype(int)
    template_corner = (thumbnails[template_index].shape - template_shape) // 2
    template_region = map(slice, template_corner, template_corner + template_shape, strict=True)
    template = thumbnails[template_index][*template_region]
    correlations = match_template(thumbnails[1 - template_index], template)
    match_corner = np.array(np.unravel_index(correlations.argmax(), correlations.shape))

    centres = []
    for index, (image, thumbnail) in enumerate(zip(images, thumbnails, strict=True)):
        corner = template_corner if index == template_index else match_corner
        thumbnail_pixel_size = np.divide(image.shape, thumbnail.shape)
        centres.append((corner + template_shape / 2) * thumbnail_pixel_size - 0.5)

    matrix = magnification * np.eye(low_resolution.ndim)
    offset = centres[1] - magnification * centres[0]
    return float(correlations.max()), _AffineMap(matrix, offset)


def _refine_affine_map(
    low_resolution: Float32Array,
    high_resolution: Float32Array,
    affine_map: _AffineMap,
    sigma: float,
) -> _AffineMap:
    """Refine a map by least squares at random points, on images with the same effective blur.

    ``sigma`` is the width of the Gaussian blur, in low-resolution pixels.
    """
    matrix, offset = affine_map
    ndim = low_resolution.ndim
    overlap = _find_overlap(low_resolution, high_resolution, affine_map)
    rng = np.random.default_rng(0)
    points = np.array(
        [rng.integers(span.start, span.stop, _REFINEMENT_POINT_COUNT) for span in overlap]
    )

    target = _standardise(ndimage.gaussian_filter(low_resolution, sigma, output=float)[*points])
    blurred = ndimage.gaussian_filter(
        high_resolution, affine_map.magnification * np.hypot(sigma, _PIXEL_SIGMA)
    )

    # The unknowns are displacements in pixels, so that they all have a similar scale.
    centre = points.mean(axis=1, keepdims=True)
    extent = np.ptp(points, axis=1).max()
    design_matrix = np.vstack([(points - centre) / extent, np.ones(_REFINEMENT_POINT_COUNT)])

    def compute_residuals(parameters: Float64Array) -> Float64Array:
        displacements = parameters.reshape(ndim, -1) @ design_matrix
        coordinates = matrix @ points + offset[:, None] + displacements
        sampled = ndimage.map_coordinates(blurred, coordinates, float, order=1, mode="nearest")
        return _standardise(sampled) - target

    solution = least_squares(
        compute_residuals,
        np.zeros(ndim * (ndim + 1)),
        x_scale=affine_map.magnification,
        max_nfev=_MAX_REFINEMENT_EVALUATIONS,
    )
    update = solution.x.reshape(ndim, -1)
    matrix_update = update[:, :-1] / extent
    return _AffineMap(matrix + matrix_update, offset + update[:, -1] - matrix_update @ centre[:, 0])


def _find_overlap(
    low_resolution: Float32Array, high_resolution: Float32Array, affine_map: _AffineMap
) -> tuple[slice, ...]:
    """Return a box of low-resolution pixels whose centres all lie in the high-resolution image."""
    ndim = high_resolution.ndim
    is_upper_corner = np.indices([2] * ndim).reshape(ndim, -1)
    corners = is_upper_corner * np.subtract(high_resolution.shape, 1)[:, None]
    mapped_corners = np.linalg.solve(affine_map.matrix, corners - affine_map.offset[:, None])

    starts = np.ceil(np.where(is_upper_corner, 0, mapped_corners).max(axis=1))
    stops = np.floor(np.where(is_upper_corner, mapped_corners, np.inf).min(axis=1)) + 1
    stops = np.minimum(stops, low_resolution.shape)
    if (stops - starts).min() < _MIN_OVERLAP_SIZE:
        raise _build_alignment_error(
            f"they overlap by fewer than {_MIN_OVERLAP_SIZE} low-resolution pixels along an axis"
        )
    return tuple(map(slice, starts.astype(int), stops.astype(int), strict=True))


def _resample_overlap(
    high_resolution: Float32Array, affine_map: _AffineMap, overlap: tuple[slice, ...], scale: int
) -> Float32Array:
    """Resample to ``scale`` pixels for each low-resolution pixel of ``overlap``, on every axis."""
    magnification = float(affine_map.magnification)
    if magnification > _MAX_UNFILTERED_MAGNIFICATION * scale:
        antialiasing_sigma = _PIXEL_SIGMA * np.sqrt((magnification / scale) ** 2 - 1)
        high_resolution = ndimage.gaussian_filter(high_resolution, antialiasing_sigma)

    first_pixel_centre = np.array([span.start for span in overlap]) + 0.5 / scale - 0.5
    return ndimage.affine_transform(
        high_resolution,
        affine_map.matrix / scale,
        affine_map.matrix @ first_pixel_centre + affine_map.offset,
        np.array([(span.stop - span.start) * scale for span in overlap]),
        mode="nearest",
    )


def _standardise(values: Float64Array) -> Float64Array:
    return (values - values.mean()) / (values.std() or 1)


def _build_alignment_error(cause: str) -> InputError:
    return InputError(
        f"cannot be aligned: {cause}. Check that they show the same region in the same "
        "orientation, and that their pixel sizes, or scale=, are correct."
    )
