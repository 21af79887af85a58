"""Conversion of a segmented image to a boolean pore space. The pore value is never inferred."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lithoflow.array_types import BoolArray
from lithoflow.errors import InputError

PoreValues = str | float

MAX_PHASES = 16
"""An image with more distinct values than this is treated as grey."""

_BOOLEAN_LITERALS = {"true": 1, "false": 0}


def pore_space(
    image: ArrayLike, pore: PoreValues | None = None, *, whole: bool = True
) -> BoolArray:
    """Select the pore voxels of a segmented or grey image.

    >>> pore_space(np.full((2, 2, 3), [0, 255, 0]), pore=0)[0, 0]
    array([ True, False,  True])

    Args:
        image: A 3-D array.
        pore: The pore value, several labels (``"1,2"``), or an inclusive range of grey levels
            (``"0..120"``). It is optional only for a boolean image, in which True is pore.
        whole: Whether ``image`` is a complete scan, which must contain every label in ``pore``.

    Returns:
        A boolean array with the shape of ``image``, in which True is pore.

    Raises:
        InputError: If the image is not a 3-D volume of finite numbers, or ``pore`` is missing or
            does not match its values.
    """
    image = np.asarray(image)
    check_numeric_volume(image)
    if image.dtype == bool and pore is None:
        return image

    if image.dtype == bool and str(pore) == "0" and image.mean() < 0.5:
        raise InputError(
            f"pore is 0, but the image is boolean, so True is pore and the porosity is "
            f"{image.mean():.3f}. Omit --pore, or pass --pore false for a porosity of "
            f"{1 - image.mean():.3f}."
        )

    phases = _list_phases(image)
    if pore is None:
        raise InputError(_describe_pore_choices(image, phases))

    if ".." in str(pore):
        low, high = _parse_pore_values(str(pore).split("..", 1), pore)
        if low > high:
            raise InputError(f"The pore range {pore} is empty; expected LOW..HIGH.")
        return (image >= low) & (image <= high)

    labels = _parse_pore_values(str(pore).split(","), pore)
    if len(phases) > MAX_PHASES:
        raise InputError(_describe_pore_choices(image, phases))
    masks = [image == label for label in labels]
    if whole and len(phases) > 1 and not all(mask.any() for mask in masks):
        raise InputError(
            f"No voxel has the pore value {pore}. {_describe_pore_choices(image, phases)}"
        )
    return reduce(np.logical_or, masks)


def check_numeric_volume(image: NDArray[Any]) -> None:
    """Raise an InputError unless ``image`` is a 3-D volume of finite numbers."""
    _check_3d(image)
    if 1 in image.shape:
        raise InputError(
            f"The image is a single slice of shape {image.shape}; expected a 3-D volume. Pass the "
            "whole stack."
        )
    is_numeric = image.dtype.kind in "buif"
    if not is_numeric or not math.isfinite(float(image.max()) - float(image.min())):
        raise InputError(
            f"The image contains {image.dtype} values that are not finite real numbers. Export it "
            "again."
        )


def move_flow_axis_first(pore: BoolArray, axis: int) -> BoolArray:
    """Validate a pore space, and return it C-contiguous with ``axis`` moved to position 0.

    Raises:
        InputError: If ``pore`` is not a 3-D boolean array, or ``axis`` is not 0, 1 or 2.
    """
    pore = np.asarray(pore)
    _check_3d(pore)
    if pore.dtype != bool:
        raise InputError(
            f"The image has dtype {pore.dtype}; expected a boolean array in which True is pore. "
            "Convert it with pore_space(image, pore=VALUE)."
        )
    if axis not in (0, 1, 2):
        raise InputError(f"axis is {axis!r}; expected 0, 1 or 2.")

    pore = np.ascontiguousarray(np.moveaxis(pore, axis, 0))
    # Pillow stores True as the byte 255, and the kernels require 1.
    pore_bytes = pore.view(np.uint8)
    return pore_bytes > 0 if pore_bytes.max() > 1 else pore


def _check_3d(image: NDArray[Any]) -> None:
    if image.ndim != 3 or image.size == 0:
        raise InputError(
            f"The image is {image.ndim}-D with shape {image.shape}; expected a non-empty 3-D "
            "volume. Pass the whole stack of slices, with one value for each voxel."
        )


def _list_phases(image: NDArray[Any]) -> list[float]:
    """Return the sorted distinct values. The search stops once there are over ``MAX_PHASES``."""
    phases: list[Any] = []
    for plane in image:
        # Counting the known values is much faster than sorting each plane.
        matched_count = sum(np.count_nonzero(plane == value) for value in phases)
        if matched_count < plane.size:
            phases = list(np.unique(np.append(plane, np.array(phases, plane.dtype))))
        if len(phases) > MAX_PHASES:
            break
    return [float(value) for value in phases]


def _parse_pore_values(tokens: list[str], pore: PoreValues) -> list[float]:
    """Convert the ``tokens`` of the setting ``pore`` to numbers."""
    try:
        return [float(_BOOLEAN_LITERALS.get(token.lower(), token)) for token in tokens]
    except ValueError:
        raise InputError(
            f"pore is {pore!r}; expected a number, a list (1,2) or a range (0..120)."
        ) from None


def _describe_pore_choices(image: NDArray[Any], phases: list[float]) -> str:
    """Explain how to set ``pore`` for this image."""
    if len(phases) > MAX_PHASES:
        low = float(image.min())
        high = float(image.max())
        return (
            f"The image is grey, with more than {MAX_PHASES} values from {low:g} to {high:g}. "
            "Segment it with `lithoflow porous segment`, or pass the pore range as "
            f"--pore {low:g}..THRESHOLD (pore={low:g}..THRESHOLD as a setting)."
        )

    porosities = ", ".join(
        f"{np.count_nonzero(image == value) / image.size:.3f} if {value:g} is pore"
        for value in phases
    )
    list_hint = ", or a comma-separated list of labels" if len(phases) > 2 else ""
    return (
        f"Specify the pore value with --pore VALUE (pore=VALUE as a setting){list_hint}. "
        f"The porosity is {porosities}."
    )
