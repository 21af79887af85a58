"""``read``, ``generate`` and ``learn``, the functions that every field has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError
from lithoflow.ml.model import Model
from lithoflow.porous.data.scans import read_pores as read
from lithoflow.porous.synthetic import sphere_pack

__all__ = ["generate", "learn", "read"]

_LEARN_DEFAULTS = {"models": ["residual"], "max_steps": 50_000}


def generate(
    seed: int = 0, shape: tuple[int, int, int] = (96, 64, 64), **settings: Any
) -> BoolArray:
    """Generate a sphere pack with periodic sides.

    Args:
        seed: Seeds the sphere positions.
        shape: The size in voxels. Axis 0 is vertical.
        **settings: ``diameter_voxels`` and ``enlarged_share``, as for ``sphere_pack``.

    Returns:
        A boolean array of that shape, in which True is pore.

    Raises:
        InputError: If a setting is out of range, or the spheres do not fit in ``shape``.
    """
    return sphere_pack(shape, seed, **settings)


def learn(
    pores: BoolArray | Sequence[BoolArray],
    k_voxel2: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    **settings: Any,
) -> Model:
    """Train a permeability model in this process, with the pipeline of ``porous/default``.

    Args:
        pores: A list of 3-D boolean images in which True is pore, or one scan to cut into cubes.
        k_voxel2: The measured permeability of each listed image, in voxel^2. None simulates them.
        groups: The group of each listed image, such as its well. A split keeps a group together.
            With None, only copies of an image form a group.
        **settings: The recipe's keys ``seed``, ``samples``, ``cut``, ``axis``, ``sides``,
            ``device``, ``max_steps``, ``max_bad_share``, ``models``, ``split``, ``sequence_steps``,
            ``trials``, ``residual``, ``lstm``, ``cnn3d`` and ``midplane``. The defaults are the
            recipe's, except ``models=["residual"]``, ``max_steps=50000`` and, for a list,
            ``axis=0``. A listed image is simulated along every axis in ``axis``. A measurement has
            one axis, and "all" means 0.

    Returns:
        The model with the lowest validation RMSE. Its ``scores`` are the metrics of a run, on
        log10 k.

    Raises:
        InputError: If an image or a setting is invalid, there are fewer than six groups, an image
            is in two groups, or more than ``max_bad_share`` of the simulations do not converge.
    """
    from lithoflow.ml.recorder import NullRecorder
    from lithoflow.porous.training.array_sources import plan_image_arrays, plan_scan_array
    from lithoflow.porous.training.config import ArrayTrainingConfig
    from lithoflow.porous.training.local_executor import LocalSolverExecutor
    from lithoflow.porous.training.pipeline import train_model

    if isinstance(pores, np.ndarray) and pores.ndim < 4:
        config = ArrayTrainingConfig.parse(_LEARN_DEFAULTS | settings)
        if k_voxel2 is not None or groups is not None:
            raise InputError(
                f"k_voxel2 and groups require a list of images, but pores is one array of shape "
                f"{pores.shape}."
            )
        source = plan_scan_array(pores, config)
    else:
        config = ArrayTrainingConfig.parse(_LEARN_DEFAULTS | {"axis": 0} | settings)
        source = plan_image_arrays(pores, k_voxel2, groups, config)

    result = train_model(source, config, LocalSolverExecutor(), NullRecorder())
    return Model(result.predictor, dict(result.evaluation.metrics))
