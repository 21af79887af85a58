"""Numerical methods without learned parameters."""
