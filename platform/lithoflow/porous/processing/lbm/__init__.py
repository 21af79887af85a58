"""Lattice Boltzmann solver for Stokes flow through a pore image.

The entry point is ``solver.permeability``. docs/validation/solver.md describes the method.
"""
