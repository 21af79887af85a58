"""Conversion of permeability units."""

from lithoflow.units import parse_length_um

UM2_PER_DARCY = 0.9869233


def millidarcy(k_voxel2: float, voxel_size: str) -> float:
    """Convert a permeability from voxel^2 to millidarcy.

    >>> round(millidarcy(0.0588, "5.345um"))
    1702

    Args:
        k_voxel2: The permeability in voxel^2.
        voxel_size: The edge length of a voxel with its unit, such as ``"5.345um"``.

    Returns:
        The permeability in millidarcy.

    Raises:
        InputError: If ``voxel_size`` is not a positive length with a unit.
    """
    return k_voxel2 * parse_length_um(voxel_size) ** 2 / UM2_PER_DARCY * 1000


def describe_permeability(k_voxel2: float, voxel_size: str | None) -> dict[str, float | None]:
    """Return the JSON keys ``k_voxel2`` and ``k_md``. ``k_md`` is None without ``voxel_size``."""
    k_md = millidarcy(k_voxel2, voxel_size) if voxel_size else None
    return {"k_voxel2": k_voxel2, "k_md": k_md}
