"""The D3Q19 lattice and its two-relaxation-time (TRT) collision for Stokes flow.

Populations are stored as deviations from the rest state, which the linear equilibrium allows. The
body force equals the viscosity, so a velocity in lattice units is a permeability in voxel^2.

As in the literature, ``f`` is an array of populations, ``Q`` the number of directions and ``q``
the index of a direction. The functions here are compiled into both the CPU and the CUDA kernels.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from lithoflow.array_types import Float64Array

Populations = NDArray[np.floating[Any]]

_FORWARD_DIRECTIONS = [
    (1, 0, 0), (0, 1, 0), (0, 0, 1),
    (1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1), (0, 1, 1), (0, 1, -1),
]  # fmt: skip

DIRECTIONS = np.array(
    [(0, 0, 0)] + [np.multiply(vector, sign) for vector in _FORWARD_DIRECTIONS for sign in (1, -1)]
)
"""Shape (Q, 3): rest, then pairs of opposite directions. The flow is along component 0."""

WEIGHTS = np.array([1 / 3] + [1 / 18] * 6 + [1 / 36] * 12)
Q = len(DIRECTIONS)

MAGIC_PARAMETER = 3 / 16
"""The TRT "magic" product of the two relaxation times.

This value puts a bounce-back wall half-way between two cells, and makes the steady flow
independent of the viscosity.
"""

_FLOW_COMPONENTS = DIRECTIONS[:, 0].astype(float)
_INVERSE_WEIGHTS = 1 / WEIGHTS


class CollisionCoefficients(NamedTuple):
    """The coefficients of one collision, premultiplied by the lattice weights.

    Attributes:
        rest_retention: Factor on the rest population.
        even_retention: Factor on the sum of two opposite populations.
        odd_retention: Factor on the difference of two opposite populations.
        density: Factor on the density, in the equilibrium of a diagonal direction.
        momentum: Factor on the momentum, in the equilibrium of a diagonal direction.
        force: The body force term of a diagonal direction.
    """

    rest_retention: float
    even_retention: float
    odd_retention: float
    density: float
    momentum: float
    force: float

    @classmethod
    def from_viscosity(
        cls, viscosity: float, dtype: type[np.floating[Any]]
    ) -> CollisionCoefficients:
        """Compute the coefficients. ``dtype`` determines the precision of the collision."""
        even_rate = 1 / (3 * viscosity + 0.5)
        odd_rate = 1 / (MAGIC_PARAMETER / (3 * viscosity) + 0.5)
        values = [
            1 - even_rate,
            (1 - even_rate) / 2,
            (1 - odd_rate) / 2,
            even_rate / 36,
            odd_rate / 12,
            viscosity / 12,
        ]
        return cls(*np.array(values, dtype))


class PoreBalance(NamedTuple):
    """Sums of ``compute_balance_terms`` over the cells of each pore, with shape (pore_count,).

    Attributes:
        momentum: Momentum along the flow, excluding half the force.
        defect: The populations times their change in one step, divided by the lattice weights.
        mass_gain: Change of mass in one step.
        momentum_gain: Change of momentum along the flow in one step.
    """

    momentum: Float64Array
    defect: Float64Array
    mass_gain: Float64Array
    momentum_gain: Float64Array


BALANCE_TERM_COUNT = len(PoreBalance._fields)


@register_jitable(forceinline=True, fastmath=True)
def compute_balance_terms(
    q: int, incoming: float, change: float
) -> tuple[float, float, float, float]:
    """Return the contribution of one population to each field of ``PoreBalance``.

    Args:
        q: The direction.
        incoming: The population that streams into the cell in that direction.
        change: The change of the cell's slot ``q`` in the next step.
    """
    component = _FLOW_COMPONENTS[q]
    defect = -_INVERSE_WEIGHTS[q] * change * incoming
    return component * incoming, defect, change, -component * change


@register_jitable
def compute_rest_population(q: int, force: float) -> float:
    """Return slot ``q`` of a fluid at rest.

    It includes half the force. Any other initial state oscillates.
    """
    return -1.5 * force * WEIGHTS[q] * _FLOW_COMPONENTS[q]


@register_jitable(forceinline=True, fastmath=True)
def collide(f: Populations, offset: int, stride: int, coefficients: CollisionCoefficients) -> None:
    """Collide, in place, the cell whose population ``q`` is ``f[offset + q * stride]``.

    Each result is written to the slot of the opposite direction, as in-place streaming requires.
    """
    # The suffix names the direction; "xmy" is (1, -1, 0).
    even_x, odd_x = _split_even_odd(f, offset + stride, stride)
    even_y, odd_y = _split_even_odd(f, offset + 3 * stride, stride)
    even_z, odd_z = _split_even_odd(f, offset + 5 * stride, stride)
    even_xy, odd_xy = _split_even_odd(f, offset + 7 * stride, stride)
    even_xmy, odd_xmy = _split_even_odd(f, offset + 9 * stride, stride)
    even_xz, odd_xz = _split_even_odd(f, offset + 11 * stride, stride)
    even_xmz, odd_xmz = _split_even_odd(f, offset + 13 * stride, stride)
    even_yz, odd_yz = _split_even_odd(f, offset + 15 * stride, stride)
    even_ymz, odd_ymz = _split_even_odd(f, offset + 17 * stride, stride)

    # The equilibrium terms of the density (p) and of the three momenta (u, v, w).
    p = coefficients.density * (
        f[offset] + even_x + even_y + even_z
        + even_xy + even_xmy + even_xz + even_xmz + even_yz + even_ymz
    )  # fmt: skip
    u = coefficients.momentum * (odd_x + odd_xy + odd_xmy + odd_xz + odd_xmz) + coefficients.force
    v = coefficients.momentum * (odd_y + odd_xy - odd_xmy + odd_yz + odd_ymz)
    w = coefficients.momentum * (odd_z + odd_xz - odd_xmz + odd_yz - odd_ymz)

    # The rest weight is 12 times the diagonal weight, and an axial weight twice.
    f[offset] = coefficients.rest_retention * f[offset] + np.float32(12) * p
    _relax_pair(f, offset + stride, stride, coefficients, p + p, u + u)
    _relax_pair(f, offset + 3 * stride, stride, coefficients, p + p, v + v)
    _relax_pair(f, offset + 5 * stride, stride, coefficients, p + p, w + w)
    _relax_pair(f, offset + 7 * stride, stride, coefficients, p, u + v)
    _relax_pair(f, offset + 9 * stride, stride, coefficients, p, u - v)
    _relax_pair(f, offset + 11 * stride, stride, coefficients, p, u + w)
    _relax_pair(f, offset + 13 * stride, stride, coefficients, p, u - w)
    _relax_pair(f, offset + 15 * stride, stride, coefficients, p, v + w)
    _relax_pair(f, offset + 17 * stride, stride, coefficients, p, v - w)


@register_jitable(forceinline=True, fastmath=True)
def _split_even_odd(f: Populations, offset: int, stride: int) -> tuple[float, float]:
    """Return the sum and the difference of two opposite populations."""
    return f[offset] + f[offset + stride], f[offset] - f[offset + stride]


@register_jitable(forceinline=True, fastmath=True)
def _relax_pair(
    f: Populations,
    offset: int,
    stride: int,
    coefficients: CollisionCoefficients,
    even_equilibrium: float,
    odd_equilibrium: float,
) -> None:
    """Relax two opposite populations, and swap their slots."""
    even, odd = _split_even_odd(f, offset, stride)
    relaxed_even = coefficients.even_retention * even + even_equilibrium
    relaxed_odd = coefficients.odd_retention * odd + odd_equilibrium
    f[offset] = relaxed_even - relaxed_odd
    f[offset + stride] = relaxed_even + relaxed_odd
