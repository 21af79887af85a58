"""The conjugate-gradient loop, on a small dense system."""

import numpy as np
import pytest

from lithoflow.porous.processing.conjugate_gradient import (
    StoppingCriteria,
    solve_conjugate_gradient,
)

SIZE = 30
MATRIX = np.diag(np.linspace(2, 3, SIZE)) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1)
RIGHT_HAND_SIDE = np.random.default_rng(0).normal(size=SIZE)
EXACT_SOLUTION = np.linalg.solve(MATRIX, RIGHT_HAND_SIDE)


def multiply(matrix, vector, product):
    product[:] = matrix @ vector
    return vector @ product


def apply_jacobi(matrix, residual):
    correction = residual / matrix.diagonal()
    return correction, residual @ correction


def add_scaled(target, factor, vector):
    target += factor * vector


def solve_from_zero(criteria, energy=0.0):
    solution = np.zeros(SIZE)
    residual = RIGHT_HAND_SIDE.copy()
    has_converged = solve_conjugate_gradient(
        MATRIX, multiply, apply_jacobi, add_scaled, solution, residual, energy, criteria
    )
    return solution, has_converged


def test_conjugate_gradient_stops_on_residual_tolerance():
    solution, has_converged = solve_from_zero(StoppingCriteria(100, residual_tolerance=1e-10))
    assert has_converged
    assert solution == pytest.approx(EXACT_SOLUTION, abs=1e-8)


def test_conjugate_gradient_stops_on_energy_tolerance():
    # With this constant, the energy is 1 at the solution.
    initial_energy = 1 + RIGHT_HAND_SIDE @ EXACT_SOLUTION
    criteria = StoppingCriteria(100, energy_tolerance=1e-4)
    solution, has_converged = solve_from_zero(criteria, initial_energy)

    error = solution - EXACT_SOLUTION
    assert has_converged
    assert 1e-8 < error @ MATRIX @ error < 1e-2


def test_conjugate_gradient_reports_iteration_limit():
    _, has_converged = solve_from_zero(StoppingCriteria(2, residual_tolerance=1e-10))
    assert not has_converged
