"""The 3-D ground model of a site."""
