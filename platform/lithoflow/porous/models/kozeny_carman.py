"""The Kozeny-Carman relation, the baseline for the learned models."""

import numpy as np

from lithoflow.array_types import BoolArray, Float64Array

_MIN_SPECIFIC_SURFACE = 1e-3


def fit_kozeny_carman(
    porosity: Float64Array,
    specific_surface: Float64Array,
    log10_k: Float64Array,
    train_mask: BoolArray,
) -> Float64Array:
    """Fit the constant c in k = c porosity / specific_surface^2, and predict every sample.

    Args:
        porosity: The porosity of each sample.
        specific_surface: The surface per pore volume of each sample. The relation therefore equals
            the conventional c porosity^3 / S^2, in which S is per bulk volume.
        log10_k: The true log10 permeability of each sample, in voxel^2.
        train_mask: True for the samples on which c is fitted.

    Returns:
        The predicted log10 permeability of every sample, in voxel^2.
    """
    log10_geometry = np.log10(porosity / np.maximum(specific_surface, _MIN_SPECIFIC_SURFACE) ** 2)
    log10_constant = np.mean((log10_k - log10_geometry)[train_mask])
    return log10_geometry + log10_constant
