"""The commands, recipes and workflow of the micrograph field."""
