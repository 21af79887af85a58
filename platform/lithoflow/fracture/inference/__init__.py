"""The predictor, and the schemas of its requests and responses."""
