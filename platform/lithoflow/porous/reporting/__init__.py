"""Plots, previews, reports and result files."""
