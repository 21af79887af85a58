"""Image processing that several fields use."""
