"""Routes, schemas, authentication and metrics."""
