"""Permeability estimation on a pore network."""
