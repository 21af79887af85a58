"""Metrics, calibration and evaluation plots."""
