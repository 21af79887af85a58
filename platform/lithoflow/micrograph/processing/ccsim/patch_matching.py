"""FFT-based weighted template matching against every patch of an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from lithoflow.array_types import Float32Array


class PatchMatcher:
    """Computes the weighted squared difference between a template and every patch of an image.

    The squared difference is the cross-correlation normalised by each patch's energy. The raw
    correlation would favour bright patches, and Pearson's would match a uniform pore to a uniform
    grain.

    Attributes:
        position_shape: The number of patch positions along each axis.
    """

    def __init__(self, channels: Float32Array, block_shape: Sequence[int]) -> None:
        """Precompute the spectra of ``channels``, which has shape (channel_count, *image_shape)."""
        image_shape = channels.shape[1:]
        self.position_shape = [
            size - block_size + 1 for size, block_size in zip(image_shape, block_shape, strict=True)
        ]
        self._fft_shape = [fft.next_fast_len(size, real=True) for size in image_shape]
        self._spectra = self._transform(channels)
        self._energy_spectrum = self._transform(np.square(channels).sum(axis=0, keepdims=True))
        self._energy_cache: dict[bytes, Float32Array] = {}

    def compute_misfit(
        self, template: Float32Array, weights: Float32Array, *, cache_energy: bool
    ) -> Float32Array:
        """Compute the weighted squared difference at every patch position.

        Args:
            template: Shape (channel_count, *block_shape).
            weights: The weight of each template pixel, with shape ``block_shape``.
            cache_energy: Whether to cache the patch energies, because these weights will recur.

        Returns:
            An array of ``position_shape``. It omits the constant ``sum(weights * template**2)``.
        """
        cache_key = weights.tobytes()
        energy = self._energy_cache.get(cache_key)
        if energy is None:
            energy = self._correlate(self._energy_spectrum, weights[None])
            if cache_energy:
                self._energy_cache[cache_key] = energy
        return energy + self._correlate(self._spectra, -2 * template * weights)

    def _transform(self, channels: Float32Array) -> NDArray[Any]:
        """Compute the FFT, padding one axis at a time so that all-zero rows are not transformed."""
        spectrum = fft.rfft(channels, self._fft_shape[-1])
        for axis in range(len(self._fft_shape) - 1, 0, -1):
            spectrum = fft.fft(spectrum, self._fft_shape[axis - 1], axis, overwrite_x=True)
        return spectrum

    def _correlate(self, spectra: NDArray[Any], kernels: Float32Array) -> Float32Array:
        """Cross-correlate, sum over the channels, and crop to the valid positions."""
        products = self._transform(kernels)
        np.conjugate(products, out=products)
        np.multiply(products, spectra, out=products)
        spectrum = products[0] if len(products) == 1 else products.sum(axis=0)

        for axis, position_count in enumerate(self.position_shape[:-1]):
            valid_region = (slice(None),) * axis + (slice(position_count),)
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True)[valid_region]
        correlation = fft.irfft(spectrum, self._fft_shape[-1], overwrite_x=True)
        return correlation[..., : self.position_shape[-1]]
