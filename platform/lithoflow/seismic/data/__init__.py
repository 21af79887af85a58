"""Surveys, labels and horizon picks: in-memory types, readers and writers."""
