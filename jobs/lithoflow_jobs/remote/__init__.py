"""Submission and execution of commands as Ray jobs."""
