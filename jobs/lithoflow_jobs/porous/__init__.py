"""The commands, recipes and workflow of permeability from pore images."""
