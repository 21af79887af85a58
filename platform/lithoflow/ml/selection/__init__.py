"""Data splits and hyperparameter search."""
