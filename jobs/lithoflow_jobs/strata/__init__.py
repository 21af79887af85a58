"""The strata commands and workflow."""
