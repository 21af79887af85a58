"""The predictor with its schemas, and batches of solver runs."""
