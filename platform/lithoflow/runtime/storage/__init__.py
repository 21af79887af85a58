"""Local and object storage: paths, and staging of input files."""
