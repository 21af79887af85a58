"""Machine-learning code that all fields share. It imports neither Ray nor MLflow."""
