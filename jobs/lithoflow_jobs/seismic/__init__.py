"""The seismic commands, recipes and workflow."""
