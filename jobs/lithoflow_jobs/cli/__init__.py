"""Argument parsing and output of the command line."""
