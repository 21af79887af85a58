"""Commands that run locally or as a Ray job."""
