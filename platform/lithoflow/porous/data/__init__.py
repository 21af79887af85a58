"""Pore images, their readers, and the sources of training samples."""
