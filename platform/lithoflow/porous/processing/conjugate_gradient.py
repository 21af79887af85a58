"""Preconditioned conjugate gradients, for the pressure in a network of pores.

SciPy's solver does not fit either caller. It wakes the BLAS threads, whose busy-waiting slows the
lattice kernels, and it can stop only on the residual, which does not detect an error across a
narrow throat between wide pores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from lithoflow.array_types import Float64Array


class StoppingCriteria(NamedTuple):
    """When to stop. Either tolerance is sufficient, and 0 disables one.

    Attributes:
        max_iterations: The iteration limit.
        residual_tolerance: Bound on the preconditioned residual norm, relative to its initial
            value.
        energy_tolerance: Bound on the square of that norm, relative to the current energy.
    """

    max_iterations: int
    residual_tolerance: float = 0.0
    energy_tolerance: float = 0.0


@register_jitable(error_model="numpy")
def solve_conjugate_gradient[System](
    system: System,
    multiply: Callable[[System, Float64Array, Float64Array], float],
    precondition: Callable[[System, Float64Array], tuple[Float64Array, float]],
    add_scaled: Callable[[Float64Array, float, Float64Array], None],
    solution: Float64Array,
    residual: Float64Array,
    energy: float,
    criteria: StoppingCriteria,
) -> bool:
    """Improve the solution of a symmetric positive definite system ``A x = b`` in place.

    The function runs in the interpreter, or compiled as part of a kernel. In a kernel, the three
    operations must be ``register_jitable`` functions, so that numba can cache it. All vector
    arithmetic is in those operations, so the caller determines its rounding.

    Args:
        system: The data that ``multiply`` and ``precondition`` receive.
        multiply: ``multiply(system, x, out)`` writes ``A x`` to ``out`` and returns ``x . A x``.
        precondition: ``precondition(system, r)`` returns a new array ``z`` that approximates the
            solution of ``A z = r``, and ``r . z``.
        add_scaled: ``add_scaled(y, factor, x)`` adds ``factor * x`` to ``y``.
        solution: The initial guess, which is overwritten.
        residual: ``b - A x`` for that guess, which is overwritten.
        energy: ``x . A x - 2 b . x`` for that guess, plus any constant. Each iteration lowers it.
        criteria: When to stop.

    Returns:
        Whether a tolerance was reached within ``criteria.max_iterations``.
    """
    product = np.empty_like(residual)
    direction, squared_norm = precondition(system, residual)
    max_squared_norm = criteria.residual_tolerance**2 * squared_norm

    for _ in range(criteria.max_iterations):
        if squared_norm <= max_squared_norm or squared_norm < criteria.energy_tolerance * energy:
            return True

        step = squared_norm / multiply(system, direction, product)
        add_scaled(solution, step, direction)
        add_scaled(residual, -step, product)
        energy -= step * squared_norm

        next_direction, next_squared_norm = precondition(system, residual)
        add_scaled(next_direction, next_squared_norm / squared_norm, direction)
        direction = next_direction
        squared_norm = next_squared_norm
    return False
