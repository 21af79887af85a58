"""The commands, recipes and workflow of the fracture field."""
