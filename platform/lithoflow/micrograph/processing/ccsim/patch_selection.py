"""Selection of the source patch for each block of a realisation."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lithoflow.arithmetic import ceil_div
from lithoflow.array_types import Float32Array, Int64Array
from lithoflow.micrograph.processing.ccsim.patch_matching import PatchMatcher
from lithoflow.micrograph.processing.resampling import slice_cube, subsample_pixels

_WINDOW_SIZE_BY_NDIM = {2: 512, 3: 96}
_MAX_WINDOW_COUNT = 24
_STATISTICS_SAMPLE_COUNT = 10**6
_PATCH_MEAN_STRIDE = 3
_REUSE_PENALTY = 1.6  # multiplies the misfit for each use; without it, uniform rock would dominate
_MISFIT_FLOOR = 0.01  # per pixel, so that the reuse penalty also ranks exact matches


class PatchSelector:
    """Selects the patches of one realisation, in raster order.

    A large source is covered with search windows, and each block searches a random one.
    """

    def __init__(
        self,
        source: NDArray[Any],
        categories: NDArray[Any],
        block_size: int,
        stride: int,
        candidate_count: int,
        rng: np.random.Generator,
    ) -> None:
        """Prepare the search.

        Args:
            source: The 2-D or 3-D training image.
            categories: Its distinct values if it is categorical, and otherwise an empty array.
            block_size: The edge length of a block, in pixels.
            stride: The distance between the corners of adjacent blocks, in pixels.
            candidate_count: The number of patches from which each selection is drawn.
            rng: The source of all random choices.
        """
        self._source = source
        self._categories = categories
        self._block_size = block_size
        self._stride = stride
        self._candidate_count = candidate_count
        self._rng = rng

        sample = subsample_pixels(source, _STATISTICS_SAMPLE_COUNT)
        self._mean = sample.mean(dtype=float)
        self._std = sample.std(dtype=float) or 1.0
        self._channel_means = self.encode_channels(sample).mean(axis=1)
        self._cumulative_bias = np.zeros_like(self._channel_means)

        self._window_size = max(_WINDOW_SIZE_BY_NDIM[source.ndim], 2 * block_size)
        window_starts = [self._list_window_starts(size) for size in source.shape]
        self._window_corners = rng.permutation(list(product(*window_starts)))[:_MAX_WINDOW_COUNT]

        # Both are keyed by window index, and filled when a window is first searched.
        self._matchers: dict[int, PatchMatcher] = {}
        self._reuse_penalties: dict[int, Float32Array] = {}
        self._source_corner_by_block: dict[tuple[int, ...], Int64Array] = {}

    def encode_channels(self, pixels: NDArray[Any]) -> Float32Array:
        """Standardise grey levels, or one-hot encode three or more categories, on a new axis 0."""
        if len(self._categories) > 2:
            return np.equal.outer(self._categories, pixels).astype(np.float32)
        return ((pixels - self._mean) / self._std).astype(np.float32)[None]

    def select_patch(
        self,
        template: Float32Array,
        weights: Float32Array,
        block_corner: tuple[int, ...],
        *,
        cache_energy: bool,
    ) -> Int64Array:
        """Select the patch for the next block.

        Args:
            template: The block's existing pixels, from ``encode_channels``.
            weights: The weight of each of the block's pixels; 0 where it has no value yet.
            block_corner: The block's position in the realisation.
            cache_energy: Whether later blocks will have the same weights.

        Returns:
            The patch's corner in the source.
        """
        window_index = int(self._rng.integers(len(self._window_corners)))
        window_corner = self._window_corners[window_index]
        if window_index not in self._matchers:
            self._prepare_window(window_index)
        penalties = self._reuse_penalties[window_index]

        matcher = self._matchers[window_index]
        misfit = matcher.compute_misfit(template, weights, cache_energy=cache_energy)
        misfit += (weights * (np.square(template).sum(axis=0) + _MISFIT_FLOOR)).sum()
        misfit *= penalties
        if not weights.any():
            misfit = self._rng.random(misfit.shape, np.float32)
        self._exclude_continuations(misfit, block_corner, window_corner)

        source_corner = self._draw_candidate(window_corner + self._find_best_positions(misfit))
        self._source_corner_by_block[block_corner] = source_corner

        used_region = _slice_neighbourhood(source_corner - window_corner, self._block_size // 2)
        penalties[used_region] *= _REUSE_PENALTY
        penalties /= penalties.min()
        return source_corner

    def _list_window_starts(self, source_size: int) -> Int64Array:
        last_start = max(source_size - self._window_size, 0)
        return np.linspace(0, last_start, ceil_div(source_size, self._window_size), dtype=int)

    def _prepare_window(self, window_index: int) -> None:
        window = self._source[slice_cube(self._window_corners[window_index], self._window_size)]
        matcher = PatchMatcher(self.encode_channels(window), [self._block_size] * window.ndim)
        self._matchers[window_index] = matcher
        self._reuse_penalties[window_index] = np.ones(matcher.position_shape, np.float32)

    def _exclude_continuations(
        self, misfit: Float32Array, block_corner: tuple[int, ...], window_corner: Int64Array
    ) -> None:
        """Exclude the patches that continue a neighbouring block in the source.

        They match exactly, so the realisation would become a copy of the source.
        """
        for axis in np.flatnonzero(block_corner):
            neighbour = list(block_corner)
            neighbour[axis] -= self._stride
            neighbour_source_corner = self._source_corner_by_block[tuple(neighbour)]
            continuation = neighbour_source_corner + np.subtract(block_corner, neighbour)
            region = _slice_neighbourhood(continuation - window_corner, self._block_size // 4)
            misfit[region] = np.inf

    def _find_best_positions(self, misfit: Float32Array) -> Int64Array:
        """Return the coordinates of twice ``candidate_count`` good matches, with random ties.

        Each row contributes at most one, because the overall best positions are all adjacent.
        """
        rows = misfit.reshape(-1, misfit.shape[-1])
        flat_indices = rows.argmin(axis=1) + rows.shape[1] * np.arange(len(rows))
        tie_breakers = self._rng.random(len(flat_indices))
        order = np.lexsort([tie_breakers, rows.ravel()[flat_indices]])
        best_indices = flat_indices[order[: 2 * self._candidate_count]]
        return np.transpose(np.unravel_index(best_indices, misfit.shape))

    def _draw_candidate(self, source_corners: Int64Array) -> Int64Array:
        """Draw from the half of the patches that best restores the source's mean.

        Uniform patches match best, so the realisation's mean would otherwise drift.
        """
        patch_biases = [
            self._compute_patch_mean(corner) - self._channel_means for corner in source_corners
        ]
        cumulative_biases = self._cumulative_bias + patch_biases
        ranking = np.argsort(np.abs(cumulative_biases).sum(axis=1))
        selected_index = self._rng.choice(ranking[: self._candidate_count])
        self._cumulative_bias = cumulative_biases[selected_index]
        return source_corners[selected_index]

    def _compute_patch_mean(self, source_corner: Int64Array) -> Float32Array:
        sample = self._source[slice_cube(source_corner, self._block_size, _PATCH_MEAN_STRIDE)]
        return self.encode_channels(sample.ravel()).mean(axis=1)


def _slice_neighbourhood(centre: Int64Array, radius: int) -> tuple[slice, ...]:
    """Return the index of the positions within ``radius`` of ``centre``, which may be negative."""
    return tuple(slice(max(index - radius, 0), max(index + radius + 1, 0)) for index in centre)
