"""The Natural Image Quality Evaluator (NIQE) of Mittal, Soundararajan and Bovik.

NIQE is the distance between the local statistics of an image and those of reference images.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import gamma

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float64Array
from lithoflow.micrograph.processing.resampling import downsample_bicubic

_PATCH_SIZE = 32  # the publication's 96 would yield too few patches in a small image
_FEATURE_COUNT = 36  # 18 at each of two scales
_MAX_SLICES = 16  # of a volume
_NORMALISED_STD = 40  # approximately the contrast of an 8-bit photograph
_WINDOW_SIGMA = 7 / 6
_WINDOW_RADIUS = 3
_NEIGHBOUR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))

# A lookup table for moment matching: E[|x|]^2 / E[x^2] of a generalised Gaussian, by its shape.
_SHAPES = np.arange(0.2, 10, 0.001)
_MOMENT_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))


class AsymmetricGaussianFit(NamedTuple):
    """The parameters of asymmetric generalised Gaussian distributions, one for each patch."""

    shape: Float64Array
    mean: Float64Array
    left_variance: Float64Array
    right_variance: Float64Array


class NiqeModel(NamedTuple):
    """A multivariate Gaussian model of patch features."""

    mean: Float64Array
    covariance: Float64Array

    @classmethod
    def from_images(cls, images: Iterable[NDArray[Any]]) -> Self:
        """Fit the model to images, or to evenly spaced slices of volumes.

        The mean is NaN if fewer than two patches have finite features.
        """
        feature_blocks = [np.empty((0, _FEATURE_COUNT))]
        for image in images:
            planes = image[:: ceil_div(len(image), _MAX_SLICES)] if image.ndim == 3 else [image]
            for plane in planes:
                if min(plane.shape) >= _PATCH_SIZE:
                    feature_blocks.append(_extract_features(plane))

        features = np.vstack(feature_blocks)
        features = features[np.isfinite(features).all(axis=1)]
        if len(features) < 2:
            return cls(np.full(_FEATURE_COUNT, np.nan), np.zeros((_FEATURE_COUNT, _FEATURE_COUNT)))
        return cls(features.mean(axis=0), np.cov(features.T))

    def score_image(self, image: NDArray[Any]) -> float:
        """Return the NIQE of an image or a volume. Lower is closer to the reference images."""
        image_model = self.from_images([image])
        difference = self.mean - image_model.mean
        pooled_covariance = (self.covariance + image_model.covariance) / 2
        precision = np.linalg.pinv(pooled_covariance, hermitian=True)
        return float(np.sqrt(difference @ precision @ difference))


def fit_asymmetric_gaussian(values: Float64Array) -> AsymmetricGaussianFit:
    """Fit an asymmetric generalised Gaussian to each row of ``values``, by moment matching."""
    is_negative = values < 0
    is_positive = values > 0
    left_variance = np.sum(values**2 * is_negative, axis=1) / is_negative.sum(axis=1)
    right_variance = np.sum(values**2 * is_positive, axis=1) / is_positive.sum(axis=1)

    skew = np.sqrt(left_variance / right_variance)
    moment_ratio = np.abs(values).mean(axis=1) ** 2 / (values**2).mean(axis=1)
    symmetric_ratio = moment_ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = np.interp(symmetric_ratio, _MOMENT_RATIOS, _SHAPES)

    std_difference = np.sqrt(right_variance) - np.sqrt(left_variance)
    mean = std_difference * np.sqrt(np.interp(shape, _SHAPES, _MOMENT_RATIOS))
    return AsymmetricGaussianFit(shape, mean, left_variance, right_variance)


def _extract_features(image: NDArray[Any]) -> Float64Array:
    """Return the features of a 2-D image, with shape (patch_count, _FEATURE_COUNT)."""
    row_count = image.shape[0] // _PATCH_SIZE
    column_count = image.shape[1] // _PATCH_SIZE
    cropped = image[: row_count * _PATCH_SIZE, : column_count * _PATCH_SIZE].astype(float)
    full_scale = (cropped - cropped.mean()) * _NORMALISED_STD / (cropped.std() or 1)
    half_scale = downsample_bicubic(full_scale, 2).astype(float)

    features = []
    for scaled_image in full_scale, half_scale:
        coefficients = _normalise_local_contrast(scaled_image)
        fit = _fit_patches(coefficients, row_count, column_count)
        features += [fit.shape, (fit.left_variance + fit.right_variance) / 2]

        for offset in _NEIGHBOUR_OFFSETS:
            products = coefficients * np.roll(coefficients, offset, (0, 1))
            features.extend(_fit_patches(products, row_count, column_count))
    return np.transpose(features)


def _normalise_local_contrast(image: Float64Array) -> Float64Array:
    """Compute the mean-subtracted, contrast-normalised (MSCN) coefficients."""
    local_mean = ndimage.gaussian_filter(image, _WINDOW_SIGMA, radius=_WINDOW_RADIUS)
    local_mean_square = ndimage.gaussian_filter(image**2, _WINDOW_SIGMA, radius=_WINDOW_RADIUS)
    local_std = np.sqrt(np.abs(local_mean_square - local_mean**2))
    return (image - local_mean) / (local_std + 1)


def _fit_patches(values: Float64Array, row_count: int, column_count: int) -> AsymmetricGaussianFit:
    """Fit each patch of a grid of square patches. A constant patch yields NaN."""
    size = len(values) // row_count
    patches = values.reshape(row_count, size, column_count, size).swapaxes(1, 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return fit_asymmetric_gaussian(patches.reshape(-1, size**2))
